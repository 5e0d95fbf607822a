import { HTTPException } from 'hono/http-exception';
import { statusOfCode, type ApiErrorCode } from '../client/http-protocol.ts';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';

/** An error as the API reports it. The code decides the HTTP status. */
export class ApiError extends Error {
  readonly code: ApiErrorCode;
  readonly retryAfterSeconds: number | undefined;

  constructor(code: ApiErrorCode, message: string, retryAfterSeconds?: number) {
    super(message);
    this.retryAfterSeconds = retryAfterSeconds;
    this.code = code;
  }
}

/** A driver's own message would read as the caller's failure, and may hold an internal address. */
function describeOutage(error: unknown): string {
  const code = errorCodeOf(error);
  return code
    ? `The server could not use its store or Temporal (${code}). Its log has the cause.`
    : `The server reports: ${describeError(error)}`;
}

export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof UsageError) return new ApiError(error.reason, error.message);
  if (!(error instanceof HTTPException)) return new ApiError('unavailable', describeOutage(error));
  return error.status === 415
    ? new ApiError('notJson', 'Send the body with Content-Type: application/json.')
    : new ApiError('invalid', error.message);
}

export function errorResponse({ code, message, retryAfterSeconds }: ApiError, secrets: Secrets): Response {
  return new Response(secrets.stringify({ error: { code, message } }), {
    status: statusOfCode[code],
    headers: {
      'content-type': 'application/json',
      ...(code === 'unauthorized' && { 'www-authenticate': 'Bearer' }),
      ...(retryAfterSeconds && { 'retry-after': String(retryAfterSeconds) }),
    },
  });
}
