import { z } from 'zod';
import type { TurnError } from './errors.ts';
import { refSchema } from './repository.ts';
import { errorSchema } from './validation.ts';

const branchSchema = refSchema
  .max(200)
  .refine((name) => !/^(refs\/|HEAD$)/.test(name), 'must be the name of a branch, without refs/');

/** Later turns of a thread inherit these. */
export const deliveryOptionsSchema = z.object({
  push: z.boolean().optional(),
  /** Implies `push`. */
  pr: z.boolean().optional(),
  branch: branchSchema.optional(),
  base: branchSchema.optional(),
  title: z
    .string()
    .trim()
    .min(1, 'must not be empty')
    .max(240)
    .refine((title) => !/\p{Cc}/u.test(title), 'must be one line')
    .optional(),
  draft: z.boolean().optional(),
});

export const DEFAULT_MAX_ROUNDS = 5;

export const watchOptionsSchema = z.strictObject({ maxRounds: z.int().min(0).max(100).optional() });
export type WatchOptions = z.infer<typeof watchOptionsSchema>;

/** `watch` implies `pr`. */
export const followUpSchema = z.object({ watch: z.boolean().optional(), ...watchOptionsSchema.shape });

/** What a finished turn is delivered with. Its own options fill in what this leaves out. */
export const deliverSchema = z.strictObject({
  ...deliveryOptionsSchema.omit({ push: true }).shape,
  ...followUpSchema.shape,
});
export type DeliverOptions = z.infer<typeof deliverSchema>;

export const deliverySchema = z.object({
  branch: z.string(),
  commit: z.string(),
  url: z.string().nullable().describe('Of the pull request.'),
  number: z.int().nullable(),
  checked: z.boolean().describe('Whether the check passed on exactly the pushed files.'),
  by: z.string().optional().describe('Who asked for it.'),
});
export type Delivery = z.infer<typeof deliverySchema>;

export const pullStateSchema = z.enum(['open', 'merged', 'closed']);
export type PullState = z.infer<typeof pullStateSchema>;

export const deliveryStatusSchema = z.object({
  turnId: z.string(),
  pending: z.boolean().describe('A worker has yet to finish it.'),
  workflowId: z.string().nullable().describe('Of the workflow that does, while it is pending.'),
  taskQueue: z.string(),
  delivery: deliverySchema.nullable().describe('Null if nothing was pushed.'),
  error: errorSchema.nullable(),
});

export interface DeliveryStatus extends z.infer<typeof deliveryStatusSchema> {
  error: TurnError | null;
}

export const watchSummarySchema = z.object({
  threadId: z.string(),
  status: z.enum(['watching', 'merged', 'closed', 'outOfRounds', 'stopped']),
  url: z.string(),
  taskQueue: z.string(),
  maxRounds: z.int(),
  rounds: z.array(z.object({ turnId: z.string(), causes: z.array(z.string()), outcome: z.string().nullable() })),
  error: errorSchema.nullable().describe('Why it stopped, or why the forge could not be read last time.'),
});

export interface WatchSummary extends z.infer<typeof watchSummarySchema> {
  error: TurnError | null;
}

/** What any Temporal client can start the workflow `watch` with. */
export interface WatchInput extends WatchOptions {
  /** Any turn of the thread. */
  turnId: string;
}

/** A worker's answer to the watch's workflow. */
export type WatchStep = { type: 'waiting'; delayMs: number } | { type: 'ended'; watch: WatchSummary };

/** Where a folder's work goes: its `origin` and what was checked out, when its thread began. */
export interface Origin {
  url: string;
  branch?: string;
  /** The folder's path in its repository, unless it is the root. */
  subfolder?: string;
}

/** Fixed before a turn's first push, so that every attempt makes the same commit. */
export interface PushPlan {
  branch: string;
  base: string;
  /** The commit that the thread's first change was put on. */
  fork: string;
  /** `Name <email>`. */
  author: string;
  at: number;
  /** All that were offered to the remote. There is another only if the branch moved between attempts. */
  commits: string[];
}

/** A thread's files at the end of one turn. */
export interface ThreadChange {
  /** What `patch` applies to. Null for a folder, whose own commits may never have been pushed. */
  baseCommit: string | null;
  patch: Buffer;
  /** The snapshot that it leads to. */
  tree: string;
  /** Files that the patch leaves out for their size. */
  omitted: string[];
}

/** What the thread's files and its branch last had in common. One that is not `isCertain` holds if one of `commits` is on the branch. */
export type SharedState =
  | { type: 'merged'; commit: string }
  | { type: 'pushed'; commits: string[]; isCertain: boolean; change: () => Promise<ThreadChange> };

/** A thread and its branch, as the ledger knows them. */
export interface ThreadBranch {
  threadId: string;
  url: string;
  /** What was cloned, or checked out in the folder. */
  ref?: string;
  subfolder?: string;
  firstCommit: string;
  /** Of the latest push to the branch, if there was one. */
  plan?: PushPlan;
  /** Newest first. */
  shared: SharedState[];
}

/** Ids that pawl derives have a `~`, which no caller's id may have. */
export const watchIdOf = (threadId: string) => `${threadId}~watch`;
