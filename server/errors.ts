import { HTTPException } from 'hono/http-exception';
import { statusOfCode, type ApiErrorCode } from '../client/http-protocol.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';

/** An error as the API reports it. The code decides the HTTP status. */
export class ApiError extends Error {
  readonly code: ApiErrorCode;

  constructor(code: ApiErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof UsageError) return new ApiError(error.reason, error.message);
  if (!(error instanceof HTTPException)) return new ApiError('unavailable', describeError(error));
  return error.status === 415
    ? new ApiError('notJson', 'Send the body with Content-Type: application/json.')
    : new ApiError('invalid', error.message);
}

export function errorResponse({ code, message }: ApiError, secrets: Secrets): Response {
  return new Response(secrets.stringify({ error: { code, message } }), {
    status: statusOfCode[code],
    headers: {
      'content-type': 'application/json',
      ...(code === 'unauthorized' && { 'www-authenticate': 'Bearer' }),
      ...(code === 'rateLimited' && { 'retry-after': '1' }),
      ...(code === 'tooManyStreams' && { 'retry-after': '5' }),
    },
  });
}
