import { cutMiddle } from './text.ts';

/** The process exit code of each stable error class. */
const exitCodes = {
  ResponseStreamDisconnected: 75,
  ResponseStreamConnectionFailed: 75,
  HttpConnectionFailed: 75,
  InternalServerError: 75,
  WorkerUnavailable: 75,
  WorkspaceUnavailable: 75,
  ResponseTooManyFailedAttempts: 75,
  ServerOverloaded: 75,
  ForgeUnavailable: 75,
  UsageLimitExceeded: 1,
  PolicyViolation: 1,
  Unauthorized: 1,
  BadRequest: 1,
  SandboxError: 1,
  WorkspaceInvalid: 1,
  EmptyResponse: 1,
  DeliveryRefused: 1,
  Fatal: 3,
  ContextWindowExceeded: 4,
  SessionBudgetExceeded: 4,
  CheckFailed: 5,
} as const;

/** The coarse, stable class of an error: what clients switch on. */
export type ErrorCode = keyof typeof exitCodes;

export const errorCodes = Object.keys(exitCodes) as ErrorCode[];

const retried = (code: ErrorCode) => ({ code, retryable: true });
const final = (code: ErrorCode) => ({ code, retryable: false });

const taxonomy = {
  Stream: retried('ResponseStreamDisconnected'),
  RequestTimeout: retried('HttpConnectionFailed'),
  ConnectionFailed: retried('HttpConnectionFailed'),
  ResponseStreamFailed: retried('ResponseStreamConnectionFailed'),
  InternalServerError: retried('InternalServerError'),
  UnexpectedStatus: retried('HttpConnectionFailed'),
  WorkerLost: retried('WorkerUnavailable'),
  Io: retried('WorkerUnavailable'),
  Json: retried('WorkerUnavailable'),
  WorkspaceUnavailable: retried('WorkspaceUnavailable'),
  ForgeUnavailable: retried('ForgeUnavailable'),
  RetryLimit: final('ResponseTooManyFailedAttempts'),
  ServerOverloaded: final('ServerOverloaded'),
  UsageLimitReached: final('UsageLimitExceeded'),
  QuotaExceeded: final('UsageLimitExceeded'),
  UsageNotIncluded: final('UsageLimitExceeded'),
  CyberPolicy: final('PolicyViolation'),
  MisalignmentPolicyViolation: final('PolicyViolation'),
  ContentPolicy: final('PolicyViolation'),
  GuardianDenied: final('PolicyViolation'),
  Unauthorized: final('Unauthorized'),
  RefreshTokenFailed: final('Unauthorized'),
  EnvVar: final('Unauthorized'),
  InvalidRequest: final('BadRequest'),
  InvalidImageRequest: final('BadRequest'),
  ThreadNotFound: final('BadRequest'),
  AgentLimitReached: final('BadRequest'),
  ToolCollision: final('BadRequest'),
  Sandbox: final('SandboxError'),
  WorkspaceInvalid: final('WorkspaceInvalid'),
  SetupFailed: final('WorkspaceInvalid'),
  EmptyResponse: final('EmptyResponse'),
  DeliveryRefused: final('DeliveryRefused'),
  CheckFailed: final('CheckFailed'),
  ContextWindowExceeded: final('ContextWindowExceeded'),
  SessionBudgetExceeded: final('SessionBudgetExceeded'),
  Fatal: final('Fatal'),
};

/** The diagnosis behind a code. The set may grow. */
export type ErrorKind = keyof typeof taxonomy;

export const errorKinds = Object.keys(taxonomy) as ErrorKind[];

/** What an operator needs to know about a call whose end nobody saw. */
export interface LostCall {
  callId: string;
  tool: string;
  summary: string;
  host: string;
  output: string;
}

export interface ErrorDetails {
  httpStatus?: number;
  requestId?: string;
  url?: string;
  cfRay?: string;
  /** The start of the provider's response body. */
  body?: string;
  /** When the provider or the forge expects to serve again, in ISO 8601. */
  retryAt?: string;
  /** The rate-limit headers that came with a usage limit, by name. */
  rateLimits?: Record<string, string>;
  budget?: 'steps' | 'tokens' | 'time' | 'cost' | 'repeats';
  lost?: LostCall;
}

export interface TurnError extends ErrorDetails {
  code: ErrorCode;
  kind: ErrorKind;
  message: string;
}

const MESSAGE_BYTES = 2048;

export function turnError(kind: ErrorKind, message: string, details: ErrorDetails = {}): TurnError {
  return { code: taxonomy[kind].code, kind, message: cutMiddle(message, MESSAGE_BYTES), ...details };
}

/** A label only. A retry also needs budget, and a boundary that can replay safely. */
export function isRetryable(kind: ErrorKind): boolean {
  return taxonomy[kind].retryable;
}

const providerOutages = new Set<ErrorKind>([
  'Stream',
  'RequestTimeout',
  'ConnectionFailed',
  'ResponseStreamFailed',
  'InternalServerError',
  'UnexpectedStatus',
  'RetryLimit',
  'ServerOverloaded',
]);

/** Whether the provider is to blame, and the same request may succeed later. */
export function isProviderOutage({ kind, retryAt }: TurnError): boolean {
  return providerOutages.has(kind) || (kind === 'UsageLimitReached' && Boolean(retryAt));
}

export function exitCodeOf(error: Pick<TurnError, 'code' | 'kind' | 'retryAt'>): number {
  if (error.kind === 'UsageLimitReached' && error.retryAt) return 75;
  // A newer worker may report a code that this version has never heard of.
  return exitCodes[error.code] ?? 1;
}

/** Carries a `TurnError` up the stack to the boundary that reports it. */
export class TurnFailure extends Error {
  override name = 'TurnFailure';
  readonly error: TurnError;

  constructor(error: TurnError) {
    super(error.message);
    this.error = error;
  }
}

export function failure(kind: ErrorKind, message: string, details?: ErrorDetails): TurnFailure {
  return new TurnFailure(turnError(kind, message, details));
}

/** The turn was stopped, or is already over, so nothing more may start. */
export class TurnStopped extends Error {
  override name = 'TurnStopped';
}

/** Bad usage, configuration or set-up: the request was refused and no turn was started. */
export class UsageError extends Error {
  override name = 'UsageError';
  readonly reason: 'invalid' | 'notFound' | 'conflict';

  constructor(message: string, reason: UsageError['reason'] = 'invalid') {
    super(message);
    this.reason = reason;
  }
}

/** An error's message followed by those of its causes. */
export function describeError(error: unknown): string {
  if (typeof error !== 'object' || error === null) return String(error);
  const { message, cause, errors } = error as Partial<AggregateError>;
  const inner = cause ?? errors?.[0];
  const because = inner === undefined ? '' : describeError(inner);
  if (!message) return because || 'unknown error';
  return message.includes(because) ? message : `${message}: ${because}`;
}

/** The `code` of a system error, such as ENOENT. */
export function errorCodeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

export const noSuchTurn = (id: string) => new UsageError(`There is no turn ${id}.`, 'notFound');

export const noSuchBatch = (id: string) => new UsageError(`There is no batch ${id}.`, 'notFound');

/** What the loss of an activity's worker comes to, if it was the last attempt. */
export const workerLost = () =>
  turnError('WorkerLost', 'The worker died or fell silent, and no retry is left. Resume the turn.');
