import { failure, TurnFailure } from '../protocol/errors.ts';
import { parseJsonObject } from '../protocol/items.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { withoutQuery, type Answer, type Request } from './http.ts';

/** GitHub asks for at least this where it names no time. */
const DEFAULT_WAIT_MS = 60_000;
const LONGEST_WAIT_MS = 86_400_000;

const advice: Record<number, string> = {
  401: 'The token is wrong or has expired. Give the worker a new one.',
  403: 'Give the token the rights that docs/running/forges.md lists.',
  404: "Check the repository's URL and the branches, and that the token may see the repository.",
};

function wordsOf({ text }: Answer): string {
  const { message, error, errors } = parseJsonObject(text) ?? {};
  const parts = [message ?? error, errors].flat().filter(Boolean) as { message?: unknown }[];
  return parts
    .map((part) => part.message ?? part)
    .map((part) => (typeof part === 'string' ? part : JSON.stringify(part)))
    .join(': ');
}

function isRateLimit({ status, headers }: Answer, words: string): boolean {
  if (status === 429) return true;
  // GitHub says that content is made too fast with a 422.
  if (status === 422) return /submitted too quickly/i.test(words);
  const hasSaidSo = headers['x-ratelimit-remaining'] === '0' || /rate limit|abuse detection/i.test(words);
  return status === 403 && (hasSaidSo || headers['retry-after'] !== undefined);
}

function retryAtOf({ headers }: Answer): string {
  const now = Date.now();
  const after = headers['retry-after'] ?? '';
  // Every answer of GitHub names the reset of the hourly limit, also when another limit was hit.
  const reset = headers['x-ratelimit-remaining'] === '0' ? headers['x-ratelimit-reset'] : headers['ratelimit-reset'];
  const named = [/^\d+$/.test(after) ? now + Number(after) * 1000 : Date.parse(after), Number(reset) * 1000];
  const time = named.find((candidate) => candidate >= now) ?? now + DEFAULT_WAIT_MS;
  return new Date(Math.min(time, now + LONGEST_WAIT_MS)).toISOString();
}

/** What an answer other than a success means. */
export function failureOf(request: Request, answer: Answer, secrets: Secrets): TurnFailure {
  const { status } = answer;
  const words = secrets.redact(wordsOf(answer)).slice(0, 500);
  const details = { httpStatus: status, url: withoutQuery(request.url) };
  const what = `${request.method} ${details.url} gave ${status}${words && ` (${words})`}.`;

  if (isRateLimit(answer, words))
    return failure('ForgeUnavailable', `The forge limits the rate: ${what}`, {
      ...details,
      retryAt: retryAtOf(answer),
    });
  if (status >= 500 || status === 408) {
    const retryAt = answer.headers['retry-after'] ? { retryAt: retryAtOf(answer) } : {};
    return failure('ForgeUnavailable', `The forge failed: ${what}`, { ...details, ...retryAt });
  }
  if ([409, 422].includes(status) && /(pull|merge) request already exists/i.test(words))
    return failure('ForgeUnavailable', `The branch has a pull request already: ${what}`, details);
  const remedy =
    status < 400
      ? "pawl does not follow this redirect with a token. Correct the forge's url or the repository's."
      : (advice[status] ?? 'Correct what the forge names, and deliver again.');
  return failure('DeliveryRefused', `The forge refused: ${what} ${remedy}`, details);
}

/** For `catch`: turns a refusal with one of these statuses into undefined. A rate limit is no refusal. */
export const ignoring =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    const isRefusal = error instanceof TurnFailure && error.error.kind === 'DeliveryRefused';
    if (isRefusal && statuses.includes(error.error.httpStatus ?? 0)) return undefined;
    throw error;
  };
