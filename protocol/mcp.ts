import { z } from 'zod';

// The message never quotes the value: people paste the key itself here.
export const variable = z.string().regex(/^[A-Za-z_]\w*$/, 'must be the name of an environment variable');
const timeout = z.int().min(1).max(3_600_000);

export const mcpServerSchema = z
  .strictObject({
    command: z.string().min(1).optional(),
    args: z.array(z.string()).default([]),
    env: z.record(variable, z.string()).default({}),
    /** Variables of the worker that the server gets. Their values are treated as keys. */
    secret_env: z.array(variable).default([]),
    url: z
      .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
      .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), 'must not hold credentials; use bearer_token_env')
      .optional(),
    bearer_token_env: variable.optional(),
    start_timeout_ms: timeout.default(30_000),
    call_timeout_ms: timeout.default(600_000),
    read_only_tools: z.array(z.string()).default([]),
  })
  .refine(({ command, url }) => (command === undefined) !== (url === undefined), 'must have either command or url');

export type McpServerConfig = z.infer<typeof mcpServerSchema>;
