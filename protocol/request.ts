import { z } from 'zod';
import { sandboxModes, type SandboxMode } from './sandbox.ts';

export const MAX_PROMPT_CHARACTERS = 4_000_000;

const name = z.string().trim().min(1, 'must not be empty').max(200);

export const turnIdSchema = z
  .string()
  .max(200)
  .regex(/^[A-Za-z0-9][\w.:@+=/-]*$/, 'must start with a letter or digit, and hold only those and _ . : @ + = / -');

const workspaceSchema = z.strictObject({
  path: z
    .string()
    .max(4096)
    .regex(/^\/[^\0]*$/, 'must be an absolute path'),
});

/** What a later turn of the thread inherits unless it says otherwise. */
const optionsSchema = z.object({
  model: name.optional(),
  provider: name.optional(),
  sandbox: z.enum(sandboxModes).optional(),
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
    resume: z.string().min(1).max(1000).optional(),
    ...optionsSchema.shape,
  })
  .superRefine((request, context) => {
    const refuse = (field: string, message: string) => context.addIssue({ code: 'custom', path: [field], message });
    if (request.resume) {
      if (request.workspace) refuse('workspace', "a resumed turn uses its thread's");
    } else {
      if (request.prompt === undefined) refuse('prompt', 'is required');
      if (!request.workspace) refuse('workspace', 'is required');
    }
  });

/** A caller's own fields, before any default. */
export type TurnRequest = z.infer<typeof turnRequestSchema>;
export type TurnOptions = z.infer<typeof optionsSchema>;

export const optionsOf = (request: TurnRequest): TurnOptions => optionsSchema.parse(request);

/** The options of a turn, with those that a worker has to choose filled in. Fixed when the turn opens. */
export interface TurnSettings extends TurnOptions {
  model: string;
  provider: string;
  sandbox: SandboxMode;
}

/** A model name means nothing to another provider, so it is inherited only with its own. */
export function inheritOptions(earlier: TurnOptions, own: TurnOptions): TurnOptions {
  const { model, ...rest } = earlier;
  const keepsProvider = own.provider === undefined || own.provider === earlier.provider;
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  return { ...rest, ...(keepsProvider && model && { model }), ...given };
}
