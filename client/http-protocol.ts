import { z } from 'zod';
import { UsageError } from '../protocol/errors.ts';

export const statusOfCode = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  notFound: 404,
  noRoute: 404,
  conflict: 409,
  tooLarge: 413,
  notJson: 415,
  tooManyStreams: 429,
  rateLimited: 429,
  unavailable: 503,
} as const;

export type ApiErrorCode = keyof typeof statusOfCode;

/** The body of every answer that is not a success. */
export const apiErrorSchema = z
  .object({
    error: z.object({
      code: z.string().describe(`One of ${Object.keys(statusOfCode).join(', ')}. Later versions may add more.`),
      message: z.string(),
    }),
  })
  .meta({ id: 'Error' });

export const MAX_BODY_BYTES = 32 * 1024 * 1024;

export const tooLarge = (limit: number) => `The body is over the API's limit of ${limit.toLocaleString('en')} bytes.`;

export const isLastEvent = ({ type }: { type: string }) =>
  ['TurnComplete', 'TurnAborted', 'BatchComplete'].includes(type);

/** An event stream is never silent for longer than this. */
export const KEEP_ALIVE_MS = 15_000;

/** Shorter values are not redacted. */
const SHORTEST_TOKEN = 8;

export function apiToken(env: NodeJS.ProcessEnv): string | undefined {
  const token = env.PAWL_API_TOKEN?.trim();
  if (!token) return undefined;
  if (token.length < SHORTEST_TOKEN || /[^!-~]/.test(token)) {
    throw new UsageError(`PAWL_API_TOKEN: must be at least ${SHORTEST_TOKEN} ASCII characters, without spaces.`);
  }
  return token;
}
