import { HTTPException } from 'hono/http-exception';
import { statusOfCode, type ApiErrorCode } from '../client/http-protocol.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';

/** A refusal that is HTTP's own, where a `UsageError` is the gateway's. */
export class Refusal extends Error {
  readonly code: ApiErrorCode;

  constructor(code: ApiErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function refusalOf(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof UsageError) return new Refusal(error.reason, error.message);
  if (!(error instanceof HTTPException)) return new Refusal('unavailable', describeError(error));
  return error.status === 415
    ? new Refusal('notJson', 'Send the body with Content-Type: application/json.')
    : new Refusal('invalid', error.message);
}

export function responseOf({ code, message }: Refusal, secrets: Secrets): Response {
  return new Response(secrets.stringify({ error: { code, message } }), {
    status: statusOfCode[code],
    headers: {
      'content-type': 'application/json',
      ...(code === 'unauthorized' && { 'www-authenticate': 'Bearer' }),
      ...(code === 'tooManyStreams' && { 'retry-after': '5' }),
    },
  });
}
