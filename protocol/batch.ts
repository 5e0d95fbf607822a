import { z } from 'zod';
import { deliverSchema, deliverySchema, followUpSchema, pullStateSchema, type Delivery } from './delivery.ts';
import { UsageError, type TurnError } from './errors.ts';
import { turnStatuses, type TurnStatus } from './operations.ts';
import { refSchema, repositoryUrlSchema } from './repository.ts';
import { dollarsSchema, optionsSchema, turnRequestSchema, type TurnRequest } from './request.ts';
import { describeIssues, errorSchema, parseOrRefuse } from './validation.ts';

export const MOST_ITEMS = 10_000;
export const DEFAULT_CONCURRENCY = 8;

export const guardsSchema = z
  .object({
    concurrency: z.int().min(1).max(1000),
    /** The first so many must succeed before any other starts. */
    canary: z.int().min(0),
    maxFailures: z.int().min(1),
    /** US dollars. */
    totalCost: dollarsSchema,
    maxOpenPrs: z.int().min(1),
  })
  .partial();

export type Guards = z.infer<typeof guardsSchema>;

const repositorySchema = z.strictObject({ url: repositoryUrlSchema, ref: refSchema.optional() });
const itemName = z.string().trim().min(1, 'must not be empty').max(2048);
const tooMany = `must have at most ${MOST_ITEMS} items`;

/** The items are checked by `itemsOf`, after their number. */
export const batchRequestSchema = z.strictObject({
  repos: z.array(z.unknown()).max(MOST_ITEMS, tooMany).optional().describe('Each is a URL, or `{ url, ref }`.'),
  tasks: z
    .array(z.unknown())
    .max(MOST_ITEMS, tooMany)
    .optional()
    .describe("Each is a turn's input, with an optional `name`."),
  ...z.object(turnRequestSchema.shape).pick({ prompt: true, workspace: true, images: true, labels: true }).shape,
  ...optionsSchema.shape,
  ...followUpSchema.shape,
  ...guardsSchema.shape,
});

/** Beside the items and the guards, it has the defaults of every turn. */
export type BatchRequest = Omit<z.infer<typeof batchRequestSchema>, 'repos' | 'tasks'> & {
  repos?: (string | z.infer<typeof repositorySchema>)[];
  tasks?: (TurnRequest & { name?: string })[];
};

export const parseBatch = (given: unknown, what = 'batch') =>
  parseOrRefuse(batchRequestSchema, given, what) as BatchRequest;

interface BatchItem {
  name: string;
  /** What it has of its own. */
  input: TurnRequest;
}

export function defaultsOf(request: z.infer<typeof batchRequestSchema>): TurnRequest {
  const { repos, tasks, concurrency, canary, maxFailures, totalCost, maxOpenPrs, ...defaults } = request;
  return defaults;
}

/** An item's own fields win, but its labels join the batch's. */
export function withDefaults(defaults: TurnRequest, input: TurnRequest): TurnRequest {
  const labels = (defaults.labels ?? input.labels) && { ...defaults.labels, ...input.labels };
  return { ...defaults, ...(input.resume && { workspace: undefined }), ...input, labels };
}

/** Throws for the first item that is wrong or repeated, and calls it what `placeOf` says. */
export function itemsOf(
  request: z.infer<typeof batchRequestSchema>,
  placeOf = (index: number) => `item ${index + 1}`,
): BatchItem[] {
  const { repos, tasks } = request;
  const list = repos ?? tasks;
  if (!list || (repos && tasks)) throw new UsageError('A batch needs either repos or tasks.');
  if (list.length === 0) throw new UsageError('The batch has no items.');
  // These can be large, and the request's own schema has checked them.
  const { prompt, images, outputSchema, ...small } = defaultsOf(request);
  const defaults = { ...small, prompt: prompt && 'given' };
  const seen = new Map<string, number>();

  return list.map((given, index) => {
    const parse = <Output>(schema: z.ZodType<Output>, value: unknown) => {
      const { data, error } = schema.safeParse(value);
      if (error) throw new UsageError(`${placeOf(index)}: ${describeIssues(error)}`);
      return data;
    };
    const git = repos && parse(repositorySchema, typeof given === 'string' ? { url: given } : given);
    const { name = `task ${index + 1}`, ...input } = git
      ? { name: git.url, workspace: { git } }
      : parse(z.looseObject({ name: itemName.optional() }), given);
    const { resume } = parse(turnRequestSchema, withDefaults(defaults, input));

    const keys = git
      ? [`${git.url.replace(/(\.git)?\/*$/, '')} ${git.ref ?? ''}`]
      : [`name ${name}`, ...(resume ? [resume] : [])];
    const earlier = keys.map((key) => seen.get(key)).find((at) => at !== undefined);
    if (earlier !== undefined) throw new UsageError(`${placeOf(index)}: it repeats ${placeOf(earlier)}.`);
    for (const key of keys) seen.set(key, index);
    return { name, input };
  });
}

/** The options replace those of every turn that starts from now on. */
export const retrySchema = z.strictObject({
  /** Also resume the items that were Fatal. */
  fatal: z.boolean().optional(),
  ...optionsSchema.shape,
  ...guardsSchema.shape,
});
export type RetryOptions = z.infer<typeof retrySchema>;

export const batchDeliverSchema = z.strictObject({
  items: z
    .array(z.string())
    .max(MOST_ITEMS)
    .optional()
    .describe('Names or turn ids. Default: all that succeeded with a change.'),
  ...deliverSchema.shape,
  ...guardsSchema.pick({ concurrency: true, maxFailures: true, maxOpenPrs: true }).shape,
});
export type BatchDeliverOptions = z.infer<typeof batchDeliverSchema>;

const itemStatuses = ['waiting', ...turnStatuses, 'skipped'] as const;
type ItemStatus = (typeof itemStatuses)[number];
export type Counts = Record<ItemStatus, number>;

export const noCounts: Counts = { waiting: 0, running: 0, completed: 0, failed: 0, aborted: 0, skipped: 0 };

export const batchSummarySchema = z.object({
  batchId: z.string(),
  title: z.string(),
  status: z.enum(turnStatuses).describe('`completed` if every item succeeded.'),
  counts: z.record(z.enum(itemStatuses), z.int()),
  costUsd: z.number().nullable().describe('Null if no model has prices.'),
  guards: guardsSchema,
  tripped: z.string().nullable().describe('The guard that skipped the rest, in a sentence.'),
  createdAt: z.iso.datetime(),
  taskQueue: z.string(),
  team: z.string().nullable(),
  firstSeq: z.int().describe('Of the first event of the latest run, retry or delivery.'),
});
export type BatchSummary = z.infer<typeof batchSummarySchema>;

const itemSchema = z.object({
  name: z.string(),
  turnId: z.string().nullable().describe("The thread's latest turn."),
  status: z.enum(itemStatuses),
  error: errorSchema.nullable(),
  changedFiles: z.array(z.string()).describe('By all of its turns.'),
  costUsd: z.number().nullable(),
  delivery: deliverySchema.nullable(),
  deliveryError: errorSchema.optional(),
  pullRequest: pullStateSchema.nullable().describe('As last seen.'),
  diffId: z.string().nullable().describe('The same for items that add and remove the same lines in the same files.'),
});

export interface ItemReport extends z.infer<typeof itemSchema> {
  error: TurnError | null;
}

export const batchReportSchema = batchSummarySchema.extend({
  pullRequests: z.record(pullStateSchema, z.int()),
  items: z.array(itemSchema),
});

export interface BatchReport extends z.infer<typeof batchReportSchema> {
  items: ItemReport[];
}

/** `counts` are those of the items in hand: all of them, or in a delivery those that are to be delivered. */
export type BatchEventBody = { counts: Counts; costUsd: number | null } & (
  | { type: 'BatchStarted'; task: 'run' | 'retry' | 'deliver'; by?: string }
  | { type: 'BatchItemStarted'; name: string; turnId: string }
  | {
      type: 'BatchItemEnded';
      name: string;
      turnId: string;
      status: TurnStatus;
      error: TurnError | null;
      delivery: Delivery | null;
    }
  | { type: 'Warning'; message: string }
  | { type: 'BatchComplete'; status: Exclude<TurnStatus, 'running'>; by?: string }
);

export type BatchEvent = BatchEventBody & { batchId: string; seq: number; at: string };

/** A worker's answer to the batch's workflow. */
export type BatchStep = { type: 'going'; delayMs: number } | { type: 'ended'; batch: BatchSummary };

/** What a dry run found wrong with one item. */
export const problemSchema = z.object({ name: z.string(), problem: z.string() });
export type ItemProblem = z.infer<typeof problemSchema>;
