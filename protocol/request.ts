import { z } from 'zod';
import { deliveryOptionsSchema, followUpSchema } from './delivery.ts';
import { parseDuration } from './duration.ts';
import { failure } from './errors.ts';
import type { Workspace } from './events.ts';
import { imageSchema } from './images.ts';
import { flawOf } from './output-schema.ts';
import { refSchema, repositoryUrlSchema } from './repository.ts';
import { headOf, oneLine } from './text.ts';
import { parseOrRefuse } from './validation.ts';

/** From the fewest rights to the most. */
export const sandboxModes = ['read-only', 'workspace-write', 'danger-full-access'] as const;

export type SandboxMode = (typeof sandboxModes)[number];

/** Throws unless a worker with this `max_sandbox` may run commands in `mode`. */
export function refuseAbove(limit: SandboxMode, mode: SandboxMode): void {
  if (sandboxModes.indexOf(mode) <= sandboxModes.indexOf(limit)) return;
  throw failure('InvalidRequest', `sandbox: this worker allows at most ${limit} ([worker] max_sandbox), not ${mode}.`);
}

export const approvalPolicies = ['never', 'on-request', 'on-failure', 'always'] as const;
export const reviewers = ['user', 'guardian'] as const;

export const durationSchema = z
  .string()
  .refine(
    (text) => (parseDuration(text) ?? Infinity) <= 365 * 86_400_000,
    'must be a duration of up to a year, such as 90s, 10m or 2h',
  );

export const dollarsSchema = z.number().positive().max(1e9);

export const reasoningEfforts = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
export type ReasoningEffort = (typeof reasoningEfforts)[number];

export const MAX_PROMPT_CHARACTERS = 4_000_000;

const name = z
  .string()
  .trim()
  .min(1, 'must not be empty')
  .max(200)
  .refine((text) => !text.includes('\0'), 'must not hold a NUL');

export const turnIdSchema = z
  .string()
  .max(200)
  .regex(/^[A-Za-z0-9][\w.:@+=/-]*$/, 'must start with a letter or digit, and hold only those and _ . : @ + = / -');

/** Looser than a new id: other Temporal clients choose ids by Temporal's rules. */
export const turnReference = z.string().regex(/^[^\0]{1,1000}$/, 'must be the id of a turn');

const workspaceSchema = z
  .strictObject({
    path: z
      .string()
      .max(4096)
      .regex(/^\/[^\0]*$/, 'must be an absolute path')
      .optional(),
    git: z.strictObject({ url: repositoryUrlSchema, ref: refSchema.optional() }).optional(),
  })
  .refine(({ path, git }) => (path === undefined) !== (git === undefined), 'must have either path or git')
  .transform(({ path = '', git }): Workspace => (git ? { git } : { path }));

const labelText = z
  .string()
  .max(200)
  .regex(/^\P{Cc}*$/u, 'must be one line');

export const MOST_LABELS = 32;

export const labelsSchema = z
  .record(labelText.min(1), labelText)
  .refine((labels) => Object.keys(labels).length <= MOST_LABELS, `must be at most ${MOST_LABELS}`);

/** When and in what order a turn is worked on. Temporal acts on these, and they are no part of the request. */
export const schedulingSchema = z.object({
  taskQueue: name.optional(),
  /** 1 goes first. Temporal's default is 3. */
  priority: z.int().min(1).max(5).optional(),
  fairnessKey: z
    .string()
    .min(1)
    .max(64)
    .refine((key) => headOf(key, 64) === key, 'must be at most 64 bytes of UTF-8')
    .optional(),
  fairnessWeight: z.number().min(0.001).max(1000).optional(),
  startDelay: durationSchema.optional(),
});

export type Scheduling = z.infer<typeof schedulingSchema>;

const shellCommand = z
  .string()
  .trim()
  .min(1, 'must not be empty')
  .max(16_000)
  .regex(/^[^\0]*$/, 'must not hold a NUL');

const subdirSchema = z
  .string()
  .min(1, 'must not be empty')
  .max(4096)
  .refine(
    (folder) => !/^\/|\0|(^|\/)\.\.(\/|$)/.test(folder),
    'must be a relative path inside the workspace, without ".."',
  );

/** What a later turn of the thread inherits unless it says otherwise. */
export const optionsSchema = z.object({
  model: name.optional(),
  provider: name.optional(),
  sandbox: z.enum(sandboxModes).optional(),
  reasoningEffort: z.enum(reasoningEfforts).optional(),
  approval: z.enum(approvalPolicies).optional(),
  reviewer: z.enum(reviewers).optional(),
  approvalTimeout: durationSchema.optional(),
  /** One of the worker's `[environments.NAME]`. */
  environment: name.optional(),
  /** The folder of the workspace in which commands and patches start. */
  subdir: subdirSchema.optional(),
  setup: shellCommand.optional(),
  check: shellCommand.optional(),
  maxSteps: z.int().min(1).optional(),
  /** Uncached input plus output. */
  tokenBudget: z.int().min(1).optional(),
  /** US dollars. */
  maxCost: dollarsSchema.optional(),
  timeout: durationSchema.refine((text) => parseDuration(text) !== 0, 'must not be zero').optional(),
  waitForProvider: durationSchema.optional(),
  outputSchema: z
    .record(z.string(), z.unknown(), 'must be a JSON Schema object')
    .superRefine((schema, context) => {
      const message = flawOf(schema);
      if (message) context.addIssue({ code: 'custom', message });
    })
    .optional(),
  ...deliveryOptionsSchema.shape,
});

export const turnRequestSchema = z
  .strictObject({
    prompt: z
      .string()
      .max(MAX_PROMPT_CHARACTERS)
      .refine((prompt) => prompt.trim() !== '', 'must not be empty')
      .optional(),
    workspace: workspaceSchema.optional(),
    /** The id of any turn of the thread to continue. */
    resume: turnReference.optional(),
    /** What to do if a turn of that thread is still running. */
    ifBusy: z.enum(['reject', 'queue', 'replace']).optional(),
    images: z.array(imageSchema).max(10).optional(),
    labels: labelsSchema.optional(),
    /** First merges the base's new commits into the thread's clone. */
    update: z.boolean().optional(),
    ...followUpSchema.shape,
    ...optionsSchema.shape,
  })
  .superRefine((request, context) => {
    const refuse = (field: string, message: string) => context.addIssue({ code: 'custom', path: [field], message });
    if (request.resume) {
      if (request.workspace) refuse('workspace', "a resumed turn uses its thread's");
    } else {
      if (request.prompt === undefined) refuse('prompt', 'is required');
      if (!request.workspace) refuse('workspace', 'is required');
      if (request.update) refuse('update', 'is for a resumed turn');
    }
    if (request.branch && request.branch === request.base) refuse('branch', 'must not be the base');
    if (request.maxRounds !== undefined && !request.watch) refuse('maxRounds', 'needs watch');
  });

/** A caller's own fields, before any default. */
export type TurnRequest = z.infer<typeof turnRequestSchema>;
export type TurnOptions = z.infer<typeof optionsSchema>;

export const optionsOf = (request: TurnRequest): TurnOptions =>
  optionsSchema.parse(request.watch ? { ...request, pr: true } : request);

export const delivers = ({ push, pr }: TurnOptions) => Boolean(push || pr);

export const titleOf = ({ prompt, resume }: TurnRequest): string => oneLine(prompt ?? `Continue ${resume}`, 180);

/** The options of a turn, with those that a worker has to choose filled in. Fixed when the turn opens. */
export interface TurnSettings extends TurnOptions {
  model: string;
  provider: string;
  sandbox: SandboxMode;
}

/** A model name means nothing to another provider, and an output schema belongs to one prompt. */
export function inheritOptions(earlier: TurnOptions, own: TurnOptions): TurnOptions {
  const { model, outputSchema, ...rest } = earlier;
  const keepsProvider = own.provider === undefined || own.provider === earlier.provider;
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  return { ...rest, ...(keepsProvider && model && { model }), ...given };
}

/** What a caller gives to start a turn, taken apart. */
export interface Start {
  id?: string;
  request: TurnRequest;
  scheduling: Scheduling;
}

/** Takes the id and the scheduling out of what a caller gives. */
export function splitStart(given: unknown): Omit<Start, 'request'> & { rest: Record<string, unknown> } {
  const frame = schedulingSchema.extend({ id: turnIdSchema.optional() }).loose();
  const { id, taskQueue, priority, fairnessKey, fairnessWeight, startDelay, ...rest } = parseOrRefuse(
    frame,
    given,
    'request',
  );
  return { id, scheduling: { taskQueue, priority, fairnessKey, fairnessWeight, startDelay }, rest };
}

export function parseStart(given: unknown): Start {
  const { rest, ...start } = splitStart(given);
  return { ...start, request: parseOrRefuse(turnRequestSchema, rest, 'request') };
}
