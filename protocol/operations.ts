import { z } from 'zod';
import type { ApprovalRequest } from './approvals.ts';
import { deliverySchema } from './delivery.ts';
import type { DiffGaps } from './diffs.ts';
import { parseDuration } from './duration.ts';
import type { TurnError } from './errors.ts';
import type { TurnEvent, Usage } from './events.ts';
import { labelsSchema, turnReference, type TurnOptions } from './request.ts';
import { errorSchema } from './validation.ts';

export const turnStatuses = ['running', 'completed', 'failed', 'aborted'] as const;

export type TurnStatus = (typeof turnStatuses)[number];

const waitingOnSchema = z.enum(['worker', 'host', 'model', 'provider', 'tool', 'approval']);
const time = z.iso.datetime();
/** The API documents the options' fields with the request. */
const optionsObject: z.ZodType<TurnOptions> = z.object({});

export const turnSummarySchema = z.object({
  turnId: z.string(),
  threadId: z.string(),
  /** The prompt, in one line. */
  title: z.string(),
  status: z.enum(turnStatuses),
  error: errorSchema.nullable(),
  host: z.string().nullable(),
  waitingOn: waitingOnSchema.nullable(),
  /** When it began to wait for that, or ended. ISO 8601. */
  since: time,
  /** When a wait for the provider ends. */
  retryAt: time.nullable(),
  approvals: z.array(
    z.object({
      approvalId: z.string(),
      callId: z.string(),
      tool: z.string(),
      summary: z.string(),
      reason: z.string(),
      expiresAt: time,
    }),
  ),
  /** Set for a sub-agent's turn. */
  parentTurnId: z.string().nullable(),
  by: z.string().nullable().describe('Who started it.'),
  team: z.string().nullable(),
  createdAt: time,
  step: z.int(),
  usage: z.object({
    inputTokens: z.int(),
    cachedInputTokens: z.int(),
    outputTokens: z.int(),
    reasoningTokens: z.int(),
    costUsd: z.number().optional(),
  }),
  workspace: z.union([
    z.object({ path: z.string() }),
    z.object({ git: z.object({ url: z.string(), ref: z.string().optional() }) }),
  ]),
  taskQueue: z.string(),
  options: optionsObject.describe(
    "The turn's settings once a worker has opened it, and until then the options that the request gave.",
  ),
  labels: z.record(z.string(), z.string()),
  delivery: deliverySchema.nullable().describe('Null if nothing was pushed.'),
  /** Of its latest event. */
  lastSeq: z.int(),
  // A list leaves these out, since they can be large.
  baseCommit: z.string().nullable().optional(),
  changedFiles: z.array(z.string()).nullable().optional().describe('Null while the turn runs. Not in a list.'),
  lastAgentMessage: z.string().nullable().optional().describe('The answer, once there is one. Not in a list.'),
  output: z.unknown().optional().describe('The answer as a value, with an output schema. Not in a list.'),
});

/**
 * Where a turn stands. The schema has what the HTTP API promises. The fields below have more exact types than that,
 * and the compiler checks that they keep the promise.
 */
export interface TurnSummary extends z.infer<typeof turnSummarySchema> {
  error: TurnError | null;
  /** The requests that wait for an answer, a sub-agent's included. */
  approvals: Omit<ApprovalRequest, 'input'>[];
  usage: Usage;
}

export const turnFilterSchema = z.strictObject({
  status: z.enum(turnStatuses).optional(),
  threadId: turnReference.optional(),
  waitingOn: waitingOnSchema.optional(),
  errorCode: z
    .string()
    .regex(/^[A-Za-z]{1,64}$/, 'must be the code of an error')
    .optional(),
  team: z
    .string()
    .max(64)
    .regex(/^[ -~]+$/)
    .optional(),
  /** All of these must match. */
  labels: labelsSchema.optional(),
  /** Only each thread's latest turn. The other conditions then apply to that one. */
  latest: z.boolean().optional(),
  /** The `turnId` of the last turn of the page before. */
  before: turnReference.optional(),
  /** At most 1,000. Default 100. */
  limit: z.int().min(1).max(1000).optional(),
});

export type TurnFilter = z.infer<typeof turnFilterSchema>;

/** The fields that every event has. */
export const eventSchema = z.object({
  type: z.string(),
  threadId: z.string(),
  turnId: z.string(),
  at: time,
  seq: z.int().optional(),
});

export const turnRecordSchema = z.object({
  turn: turnSummarySchema,
  /** Null for a resume without one. */
  prompt: z.string().nullable(),
  events: z.array(eventSchema),
});

/** All that the store has of a turn so far, less the deltas. */
export interface TurnRecord extends z.infer<typeof turnRecordSchema> {
  turn: TurnSummary;
  events: TurnEvent[];
}

export interface Patch extends DiffGaps {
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

export const prunedSchema = z.object({
  /** How many threads were removed, or would be. */
  count: z.int(),
  /** The ids of the first 1,000 of them. */
  threadIds: z.array(z.string()),
});

export type Pruned = z.infer<typeof prunedSchema>;

export const checkSchema = z.object({
  name: z.string(),
  detail: z.string(),
  remedy: z.string().optional(),
  warning: z.string().optional(),
});

/** One finding of `pawl doctor`. It has a remedy if, and only if, it failed. A warning is no failure. */
export type Check = z.infer<typeof checkSchema>;

/** A pino-style logger. */
export type Log = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

export interface FollowOptions {
  /** Yields only events after this `seq`. */
  after?: number;
  /** Stops following. The turn goes on. */
  signal?: AbortSignal;
  /** Told, in a sentence, when the turn is stuck on something that no event will report. */
  onStalled?: (message: string) => void;
}
