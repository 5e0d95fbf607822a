import { z } from 'zod';
import { parseDuration } from './duration.ts';
import { durationSchema } from './request.ts';
import { httpUrlSchema, variableSchema } from './validation.ts';

const text = z.string().trim().min(1, 'must not be empty');

const webUrl = httpUrlSchema('must not hold credentials; use token_env')
  .refine((url) => !/[?#]/.test(url), 'must not have a query or a fragment')
  .transform((url) => url.replace(/\/+$/, ''));

/** One `[forges.NAME]` table. */
export const forgeSchema = z
  .strictObject({
    kind: z.enum(['github', 'gitlab', 'gitea']),
    /** The forge serves the repositories below this. */
    url: webUrl,
    api_url: webUrl.optional(),
    token_env: variableSchema.optional(),
    token_command: text.optional(),
    /** A GitHub App's number, or its client ID. */
    app_id: z.union([z.int().min(1), text]).optional(),
    private_key_env: variableSchema.optional(),
    protected_paths: z.array(text).optional(),
    poll_interval: durationSchema
      .transform((duration) => parseDuration(duration) ?? 0)
      .refine((ms) => ms >= 100, 'must be at least 100ms')
      .prefault('1m'),
    writes_per_minute: z.number().positive().default(8),
  })
  .superRefine(({ kind, token_env, token_command, app_id, private_key_env }, context) => {
    const refuse = (message: string) => context.addIssue({ code: 'custom', message });
    if ([token_env, token_command, app_id].filter((source) => source !== undefined).length !== 1)
      refuse('must have exactly one of token_env, token_command and app_id');
    if ((app_id === undefined) !== (private_key_env === undefined))
      refuse('must have both app_id and private_key_env, or neither');
    if (app_id !== undefined && kind !== 'github') refuse('may have app_id only where kind is "github"');
  });

export type ForgeConfig = z.infer<typeof forgeSchema>;
