import { isRetryable, turnError, type ErrorKind, type TurnError } from '../protocol/errors.ts';
import type { ApiError } from './errors.ts';

const FIRST_DELAY_MS = 200;
const LONGEST_BACKOFF_MS = 60_000;
const LONGEST_DELAY_ASKED_MS = 5 * 60_000;
const A_YEAR_MS = 365 * 86_400_000;

/** `delayMs` is set when, and only when, there is to be a transport retry. */
interface Verdict {
  error: TurnError;
  delayMs?: number;
}

const LATER = 'Resume the turn later.';

const advice: Partial<Record<ErrorKind, string>> = {
  ConnectionFailed: "Check the provider's base_url and the network, then resume the turn.",
  UsageLimitReached: 'Resume the turn once the limit resets, or use another provider.',
  QuotaExceeded: "Check the account's credit and spend limits, then resume the turn.",
  UsageNotIncluded: 'Use an account or a model whose plan includes this usage.',
  CyberPolicy: 'Reword the task.',
  MisalignmentPolicyViolation: 'Reword the task.',
  ContentPolicy: 'Reword the task.',
  Unauthorized: 'Check the API key, and that it may use this model.',
  InvalidRequest: "Check the model's name and the provider's settings.",
  InvalidImageRequest: "Check the model's name and the provider's settings.",
  ContextWindowExceeded:
    'Compaction cannot help. Start a new thread with less input, or use a model with a larger window.',
};

export const adviceFor = (api: ApiError): string | undefined => api.advice ?? advice[api.kind];

/** The recovery policy of sampling: whether failed attempt number `attempt` gets another, and when. */
export function judgeFailure(api: ApiError, attempt: number, maxRetries: number): Verdict {
  const end = (kind: ErrorKind, aside = '', details = api.details) => ({
    error: turnError(
      kind,
      `${api.message.replace(/[.\s]+$/, '')}${aside}. ${adviceFor({ ...api, kind }) ?? LATER}`,
      details,
    ),
  });
  if (!isRetryable(api.kind)) return end(api.kind);

  const retryAt = api.delayMs && new Date(Date.now() + Math.min(api.delayMs, A_YEAR_MS)).toISOString();
  const withRetryAt = { ...api.details, retryAt: retryAt || undefined };
  if ((api.delayMs ?? 0) > LONGEST_DELAY_ASKED_MS)
    return end('RetryLimit', ` (asked to wait until ${retryAt})`, withRetryAt);
  if (attempt > maxRetries) {
    const kind = api.kind === 'UnexpectedStatus' && api.details.httpStatus === 429 ? 'RetryLimit' : api.kind;
    return end(kind, ` (after ${attempt} ${attempt === 1 ? 'attempt' : 'attempts'})`, withRetryAt);
  }
  const delayMs = api.delayMs === undefined ? backoff(attempt) : Math.max(FIRST_DELAY_MS, api.delayMs);
  return { error: turnError(api.kind, api.message, api.details), delayMs: Math.round(delayMs) };
}

/** Whether a WebSocket failure moves the turn to HTTP: its budget is spent, or the endpoint does not speak it. */
export function needsFallback(
  { kind, codes, details, delayMs: askedMs = 0 }: ApiError,
  retryDelayMs: number | undefined,
): boolean {
  const noSuchEndpoint = codes.includes('upgrade_refused') && [400, 404, 405, 501].includes(details.httpStatus ?? 0);
  if (details.httpStatus === 426 || noSuchEndpoint) return true;
  return isRetryable(kind) && retryDelayMs === undefined && askedMs <= LONGEST_DELAY_ASKED_MS;
}

function backoff(attempt: number): number {
  return Math.min(FIRST_DELAY_MS * 2 ** (attempt - 1), LONGEST_BACKOFF_MS) * (0.9 + Math.random() * 0.2);
}
