import { z } from 'zod';
import type { ApprovalRequest } from './approvals.ts';
import { parseDuration } from './duration.ts';
import type { TurnError } from './errors.ts';
import type { TurnEvent, Usage, Workspace } from './events.ts';
import type { TurnOptions } from './request.ts';
import type { WaitingOn } from './workflow.ts';

export const turnStatuses = ['running', 'completed', 'failed', 'aborted'] as const;

export type TurnStatus = (typeof turnStatuses)[number];

/** Where a turn stands. */
export interface TurnSummary {
  turnId: string;
  threadId: string;
  /** The prompt, in one line. */
  title: string;
  status: TurnStatus;
  error: TurnError | null;
  host: string | null;
  waitingOn: WaitingOn | null;
  /** When it began to wait for that, or ended. ISO 8601. */
  since: string;
  /** When a wait for the provider ends. */
  retryAt: string | null;
  /** The requests that wait for an answer, a sub-agent's included. */
  approvals: Omit<ApprovalRequest, 'input'>[];
  /** Set for a sub-agent's turn. */
  parentTurnId: string | null;
  createdAt: string;
  step: number;
  usage: Usage;
  workspace: Workspace;
  taskQueue: string;
  options: TurnOptions;
  labels: Record<string, string>;
  /** Of its latest event. */
  lastSeq: number;
}

export interface TurnFilter {
  status?: TurnStatus;
  threadId?: string;
  /** All of these must match. */
  labels?: Record<string, string>;
  /** The `turnId` of the last turn of the page before. */
  before?: string;
  /** At most 1,000. Default 100. */
  limit?: number;
}

/** All that the store has of a turn so far, less the deltas. */
export interface TurnRecord {
  turn: TurnSummary;
  /** Null for a resume without one. */
  prompt: string | null;
  events: TurnEvent[];
}

export interface Patch {
  /** For `git apply`. Not always UTF-8. */
  bytes: Uint8Array;
  /** It was over the store's limit, and is cut. */
  truncated: boolean;
  /** The files may have changed since it was taken. */
  stale: boolean;
}

export const pruneSchema = z.strictObject({
  /** How long ago a thread's last turn must have ended. */
  olderThan: z.string().refine((text) => parseDuration(text) !== undefined, 'must be a duration, such as 12h or 30d'),
  dryRun: z.boolean().optional(),
});

export type PruneOptions = z.infer<typeof pruneSchema>;

export interface Pruned {
  /** How many threads were removed, or would be. */
  count: number;
  /** The ids of the first 1,000 of them. */
  threadIds: string[];
}

/** One finding of `pawl doctor`. It has a remedy if, and only if, it failed. */
export interface Check {
  name: string;
  detail: string;
  remedy?: string;
}

/** A pino-style logger. */
export type Log = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;
