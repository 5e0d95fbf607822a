import type { TurnError } from './errors.ts';
import type { AbortReason, ToolOutcome } from './events.ts';
import type { TurnRequest } from './request.ts';

/** Stands in for a request that the store already has, and that is too large to repeat in history. */
export interface StoredRequest {
  storedRequest: string;
  /** Set by a long turn that has continued as a new run. */
  carried?: Progress;
}

/** How far the workflow has come. */
export interface Progress {
  /** The latest step whose response is recorded. */
  step: number;
  tokens?: number;
  /** What is carried over while no response has completed. */
  unfinished?: Sampled['unfinished'];
  /** The error that ends the turn once the latest step's calls have run. */
  error?: TurnError;
  fellBack?: true;
  /** Of the waits for the provider. */
  waitedMs?: number;
  waitsInARow?: number;
  hostQueue?: string;
}

export type TurnInput = TurnRequest | StoredRequest;

export type WaitingOn = 'worker' | 'host' | 'model' | 'provider' | 'tool' | 'approval';

export const DEFAULT_TASK_QUEUE = 'pawl';

/** Workers poll this queue only while they have room for another turn. */
export const intakeQueueOf = (taskQueue: string) => `${taskQueue}/intake`;

export const hostQueueOf = (hostId: string) => `pawl-host-${hostId}`;

export const LOCAL_QUEUE_PREFIX = 'pawl-local-';

/** Only a command in local mode ever serves such a queue. */
export const isLocalQueue = (taskQueue: string) => taskQueue.startsWith(LOCAL_QUEUE_PREFIX);

/** The type of the failure by which an activity says that its turn was stopped or is already over. */
export const TURN_STOPPED = 'TurnStopped';

/** Where to ask for a turn's workspace. */
export interface Route {
  queue: string;
  /** The queue is one host's, which may go away. Otherwise any host with room takes the turn. */
  isPinned?: true;
}

/** What the workflow needs to know of a turn's settings. */
export interface Plan {
  fingerprint: string;
  title: string;
  model: string;
  maxRetries: number;
  waitForProviderMs?: number;
  route?: Route;
  /** A success is pushed before the turn ends. */
  delivers?: true;
}

export type Opening =
  | { type: 'planned'; plan: Plan }
  /** An earlier turn of the thread is still running. */
  | { type: 'queued' }
  /** The turn exists, and cannot run. */
  | { type: 'failed'; error: TurnError };

/** An `Opening` as histories hold it. `searchableThread` is set if the workflow may use search attributes. */
export interface OpeningPayload {
  plan?: Plan;
  isQueued?: true;
  error?: TurnError;
  searchableThread?: string;
}

export function decodeOpening({ plan, error }: OpeningPayload): Opening {
  if (plan) return { type: 'planned', plan };
  return error ? { type: 'failed', error } : { type: 'queued' };
}

/** Where a call is in its turn. The provider's id is never a key: providers repeat them. */
export interface CallKey {
  step: number;
  position: number;
}

/** All that the workflow knows of a call. */
export interface CallPreview {
  summary: string;
  /** Set unless it may overlap its neighbours. */
  alone?: true;
}

/** All that the workflow knows of a model response. */
export interface Sampled {
  step: number;
  calls: CallPreview[];
  /** The turn's so far, input and output. */
  tokens?: number;
  /** The model has given its final answer. */
  answered?: true;
  /** No response has completed: the attempts used up so far, and how long to wait before the next. */
  unfinished?: { spent: number; delayMs: number };
  /** The rest of the turn uses HTTP in place of a WebSocket. */
  fellBack?: true;
  /** No retry or repair is left. The calls still run, and then the turn ends with this. */
  error?: TurnError;
}

export interface CallEnded {
  outcome: ToolOutcome;
  /** Ends the turn. */
  fatal?: TurnError;
}

export interface PendingApproval {
  id: string;
  reviewer: 'user' | 'guardian';
  leftMs: number;
}

export interface RunningAgent {
  turnId: string;
  fingerprint: string;
}

export type CallStatus =
  | { type: 'unclaimed' }
  /** A handler has claimed it, and its lease is alive. */
  | { type: 'running' }
  | { type: 'awaitingApproval'; approval: PendingApproval }
  | { type: 'awaitingAgent'; agent: RunningAgent }
  | ({ type: 'ended' } & CallEnded);

/** A call's status as histories hold it. That form is released, and has no tag. */
export type CallStatusPayload = CallEnded | { approval: PendingApproval } | { agent: RunningAgent } | null;

export function encodeCallStatus(status: CallStatus): CallStatusPayload {
  switch (status.type) {
    case 'unclaimed':
    case 'running':
      return null;
    case 'awaitingApproval':
      return { approval: status.approval };
    case 'awaitingAgent':
      return { agent: status.agent };
    case 'ended':
      return { outcome: status.outcome, fatal: status.fatal };
  }
}

/** A running call is `unclaimed` here too. Only `settleCall`, which waits while it runs, tells the two apart. */
export function decodeCallStatus(payload: CallStatusPayload) {
  if (!payload) return { type: 'unclaimed' } as const;
  if ('approval' in payload) return { type: 'awaitingApproval', ...payload } as const;
  return 'agent' in payload
    ? ({ type: 'awaitingAgent', ...payload } as const)
    : ({ type: 'ended', ...payload } as const);
}

/** Tells a workflow that the store has an answer to one of its approval requests. */
export const DECIDED_SIGNAL = 'approvalDecided';

export type Ending =
  | { type: 'answered' }
  | { type: 'failed'; error: TurnError }
  | { type: 'aborted'; reason: AbortReason };

const MAX_STEERING_CHARACTERS = 64_000;

/** Checked by hand, because an update's validator runs in the workflow, where zod is not loaded. */
export function flawOfSteering(text: unknown): string | undefined {
  if (typeof text !== 'string' || !text.trim()) return 'text: must be a message that is not empty';
  return text.length > MAX_STEERING_CHARACTERS
    ? `text: must be at most ${MAX_STEERING_CHARACTERS} characters`
    : undefined;
}

/** What a turn can be found by in Temporal, with each attribute's type. */
export const searchAttributes = {
  PawlThread: 'KEYWORD',
  PawlStatus: 'KEYWORD',
  PawlErrorCode: 'KEYWORD',
  PawlModel: 'KEYWORD',
  PawlApprovalPending: 'BOOL',
} as const;

export type SearchValues = {
  [Name in keyof typeof searchAttributes]?: (typeof searchAttributes)[Name] extends 'BOOL' ? boolean : string;
};
