import type { ErrorDetails, ErrorKind } from '../protocol/errors.ts';
import { parseJsonObject } from '../protocol/items.ts';
import { headOf } from '../protocol/text.ts';
import { kindByWording } from './wordings.ts';

export type ResponseHeaders = Record<string, string | string[] | undefined>;

export const headerOf = (headers: ResponseHeaders | undefined, name: string): string | undefined =>
  [headers?.[name]].flat()[0];

/** What the socket saw. */
export type TransportError =
  | { type: 'connect'; cause: string }
  | { type: 'noHeaders'; waitedMs: number }
  | { type: 'status'; status: number; headers: ResponseHeaders; body: string; refusesUpgrade?: true }
  | { type: 'idle'; waitedMs: number }
  | { type: 'reset'; cause: string }
  /** The bytes came, but are not a whole response. `problem` is uncut, so that a key in it can be redacted. */
  | { type: 'unreadable'; problem: string }
  /** The provider reported an error inside a successful response. */
  | { type: 'reported'; body: unknown };

export class TransportFailure extends Error {
  override name = 'TransportFailure';
  readonly error: TransportError;

  constructor(error: TransportError) {
    super(error.type);
    this.error = error;
  }
}

export const unreadable = (problem: string) => new TransportFailure({ type: 'unreadable', problem });
export const reported = (body: unknown) => new TransportFailure({ type: 'reported', body });

/** What the wire meant. */
export interface ApiError {
  kind: ErrorKind;
  message: string;
  /** The provider's own names for the error. */
  codes: string[];
  /** The field of the request that the provider names. */
  param?: string;
  /** How long the provider asked us to wait. */
  delayMs?: number;
  /** What to do, where the usual words for the kind would be wrong. */
  advice?: string;
  details: ErrorDetails;
}

const BODY_BYTES = 500;
const MOST_RATE_LIMITS = 32;
const RATE_LIMIT_BYTES = 100;

const kindsByCode: [ErrorKind, RegExp][] = [
  ['ContextWindowExceeded', /^(context_length_exceeded|context_window_exceeded|exceed_context_size_error)$/],
  ['ServerOverloaded', /^(server_is_overloaded|slow_down)$/],
  ['UsageLimitReached', /^usage_limit_reached$/],
  ['UsageNotIncluded', /^usage_not_included$/],
  [
    'QuotaExceeded',
    /^insufficient_(quota|credits?)$|^billing_|credit_(balance|limit)|(spend|usage)_limit_(reached|exceeded)$/,
  ],
  ['CyberPolicy', /^cyber_policy$/],
  ['MisalignmentPolicyViolation', /^misalignment_policy_violation$/],
  ['ContentPolicy', /_policy(_violation)?$|^(policy_violation|content_filter|refusal)$/],
  ['InvalidImageRequest', /^(invalid|unsupported|empty|failed_to_download)_(base64_)?image|^image_/],
  ['InvalidRequest', /^invalid_(prompt|encrypted_content)$/],
  ['UnexpectedStatus', /^overloaded_error$/],
];

const kindsByStatus: Record<number, ErrorKind> = {
  400: 'InvalidRequest',
  401: 'Unauthorized',
  402: 'QuotaExceeded',
  403: 'Unauthorized',
  404: 'InvalidRequest',
  413: 'InvalidRequest',
  422: 'InvalidRequest',
  500: 'InternalServerError',
};

/** Inside a stream, Anthropic gives only the type that goes with a status. */
const statusesByType = new Map([
  ['invalid_request_error', 400],
  ['authentication_error', 401],
  ['permission_error', 403],
  ['not_found_error', 404],
  ['request_too_large', 413],
  ['api_error', 500],
]);

/** The request that failed, and the headers of its response if any came. */
export interface Exchange {
  url: string;
  headers?: ResponseHeaders;
}

export function classify(error: TransportError, exchange: Exchange): ApiError {
  const headers = error.type === 'status' ? error.headers : exchange.headers;
  const details: ErrorDetails = {
    url: exchange.url,
    requestId: headerOf(headers, 'x-request-id') ?? headerOf(headers, 'request-id'),
    cfRay: headerOf(headers, 'cf-ray'),
  };
  const plain = (kind: ErrorKind, message: string) => ({ kind, message, codes: [], details });
  switch (error.type) {
    case 'connect':
      return plain('ConnectionFailed', `Could not connect to ${exchange.url}: ${error.cause}`);
    case 'noHeaders':
      return plain('RequestTimeout', `${exchange.url} did not answer within ${error.waitedMs} ms`);
    case 'idle':
      return plain('Stream', `The stream was silent for ${error.waitedMs} ms`);
    case 'reset':
      return plain('ResponseStreamFailed', `The connection broke during the response: ${error.cause}`);
    case 'unreadable':
      return plain('Stream', `The response is unusable: ${headOf(error.problem, BODY_BYTES)}`);
    case 'reported':
      return fromBody(error.body, undefined, headers, details);
    case 'status':
      return fromBody(error.body, error.status, headers, details);
  }
}

function fromBody(raw: unknown, status: number | undefined, headers: ResponseHeaders | undefined, known: ErrorDetails) {
  const body = readErrorBody(raw);
  const kind = kindOf(body, status);
  const resetsAt = new Date((body.resetsAt ?? NaN) * 1000);
  const details: ErrorDetails = {
    ...known,
    httpStatus: status ?? body.status,
    body: headOf(typeof raw === 'string' ? raw : JSON.stringify(raw), BODY_BYTES) || undefined,
    retryAt: kind === 'UsageLimitReached' && resetsAt.getTime() ? resetsAt.toISOString() : undefined,
    rateLimits: kind === 'UsageLimitReached' ? rateLimitsIn(headers) : undefined,
  };
  const lead = status ? `The provider answered ${status}` : 'The provider ended the response with an error';
  const message = body.message ? `${lead}: ${body.message}` : lead;
  // The headers of a 200 were sent before anything went wrong.
  const delayMs = delayAskedFor(status ? headers : undefined, body.message);
  return { kind, message, codes: body.codes, param: body.param, delayMs, details };
}

export function rateLimitsIn(headers: ResponseHeaders = {}): Record<string, string> | undefined {
  const limits = Object.keys(headers)
    .filter((name) => /rate-?limit|-(primary|secondary)-(used|window|reset)/.test(name))
    .slice(0, MOST_RATE_LIMITS)
    .map((name) => [name, headOf(headerOf(headers, name) ?? '', RATE_LIMIT_BYTES)] as const);
  return limits.length ? Object.fromEntries(limits) : undefined;
}

/** The body's code first, then its wording, then the status. */
function kindOf({ codes, message, status: inBody }: ErrorBody, httpStatus: number | undefined): ErrorKind {
  for (const code of codes) {
    const [kind] = kindsByCode.find(([, pattern]) => pattern.test(code)) ?? [];
    if (kind) return kind;
  }
  const status = httpStatus ?? inBody ?? statusesByType.get(codes[0] ?? '');
  // A limit on tokens a minute can be worded much like an overflow.
  const isRateLimit = status === 429 || /rate.?limit/i.test(`${codes.join()} ${message}`);
  const worded = !isRateLimit && kindByWording(message);
  if (worded) return worded;
  const byStatus = status === undefined ? undefined : kindsByStatus[status];
  return byStatus ?? (httpStatus ? 'UnexpectedStatus' : 'Stream');
}

function delayAskedFor(headers: ResponseHeaders | undefined, message: string): number | undefined {
  const after = headerOf(headers, 'retry-after')?.trim() || undefined;
  const candidates = [
    Number(headerOf(headers, 'retry-after-ms')?.trim() || undefined),
    Number(after) * 1000,
    after && /[a-z]/i.test(after) ? Math.max(0, Date.parse(after) - Date.now()) : NaN,
    delayInMessage(message),
  ];
  return candidates.find((ms) => Number.isFinite(ms) && ms >= 0);
}

/** "try again in 1.2s", "try again in 6m30s", "retry after 20 seconds". */
function delayInMessage(message: string): number {
  const phrase = /(?:try again|retry) (?:in|after) (.{1,40})/i.exec(message)?.[1] ?? '';
  const parts = [...phrase.matchAll(/(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)[a-z]* ?/giy)];
  const unitMs: Record<string, number> = { ms: 1, milli: 1, s: 1000, m: 60_000, h: 3_600_000 };
  const total = parts.reduce((ms, [, count, unit = '']) => ms + Number(count) * (unitMs[unit.toLowerCase()] ?? 0), 0);
  return parts.length ? total : NaN;
}

/** An error body in one shape, however the provider or its gateway spelled it. */
interface ErrorBody {
  /** Every field that may name the error, the most specific first. */
  codes: string[];
  message: string;
  param?: string;
  /** An HTTP status given inside the body, as OpenRouter's numeric `code` is. */
  status?: number;
  /** Unix seconds. */
  resetsAt?: number;
}

type Fields = Record<string, unknown>;

const fieldsOf = (value: unknown): Fields => (typeof value === 'object' && value !== null ? (value as Fields) : {});
const isText = (value: unknown): value is string => typeof value === 'string' && value.trim() !== '';

/** `body` is a parsed event, or the text of an HTTP response: JSON, an array of it, HTML or nothing. */
export function readErrorBody(body: unknown): ErrorBody {
  const parsed = typeof body === 'string' ? parseJsonObject(`{"body":${body}}`)?.body : body;
  const outer = fieldsOf(Array.isArray(parsed) ? parsed[0] : parsed);
  const error = { ...outer, ...fieldsOf(outer.error) };
  const details = fieldsOf(error.details);
  const codes = [details.error_code, details.code, error.code, error.type, error.status, outer.error];
  const text =
    typeof body === 'string' ? body.replace(/<(style|script)[^]*?<\/\1>|<[^<>]*>/gi, ' ') : JSON.stringify(body);
  // OpenRouter's own message says only that the provider behind it failed.
  const message = [[error.message, outer.error, error.detail, text].find(isText), fieldsOf(error.metadata).raw];
  return {
    codes: codes.filter(isText).map((code) => code.toLowerCase()),
    message: message.filter(isText).join(': ').replace(/\s+/g, ' ').trim(),
    param: [error.param].find(isText),
    status: [error.code, error.status].map(Number).find((status) => status >= 400 && status < 600),
    resetsAt: Number(error.resets_at) || undefined,
  };
}
