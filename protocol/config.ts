import { z } from 'zod';
import { parseDuration } from './duration.ts';
import { forgeSchema } from './forges.ts';
import { hooksSchema } from './hooks.ts';
import { parseHostPattern } from './network.ts';
import { dollarsSchema, durationSchema, reasoningEfforts, sandboxModes } from './request.ts';
import { httpUrlSchema, variableSchema } from './validation.ts';
import { webhookSchema } from './webhooks.ts';

const timeout = z.int().min(1).max(3_600_000);

const mcpServerSchema = z
  .strictObject({
    command: z.string().min(1).optional(),
    args: z.array(z.string()).default([]),
    env: z.record(variableSchema, z.string()).default({}),
    /** Variables of the worker that the server gets. Their values are treated as keys. */
    secret_env: z.array(variableSchema).default([]),
    url: httpUrlSchema('must not hold credentials; use bearer_token_env').optional(),
    bearer_token_env: variableSchema.optional(),
    start_timeout_ms: timeout.default(30_000),
    call_timeout_ms: timeout.default(600_000),
    read_only_tools: z.array(z.string()).default([]),
  })
  .refine(({ command, url }) => (command === undefined) !== (url === undefined), 'must have either command or url');

export type McpServerConfig = z.infer<typeof mcpServerSchema>;

const name = z.string().trim().min(1, 'must not be empty');

const identity = name.regex(/^[^<>\p{Cc}]*$/u, 'must be one line, without < or >');

const absolutePath = z.string().startsWith('/', 'must be an absolute path');
const milliseconds = durationSchema.transform((text) => parseDuration(text) ?? 0);

const hostPattern = name.refine(
  parseHostPattern,
  'must be a host name, *.suffix or an IP address, with an optional :port from 1 to 65535, and no scheme or path',
);
const sandboxPath = name
  .refine((path) => !/^~[^/]/.test(path), 'may start with ~/, but not with ~user')
  .refine((path) => !/[*\0]/.test(path), 'must name one file or folder: patterns are not expanded');

export const baseUrlSchema = httpUrlSchema('must not hold credentials; use api_key_env');

const headerName = z.string().regex(/^[\w-]+$/, 'must be the name of a header');
const price = z.number().min(0);

/** The APIs that pawl speaks. Each has its wire in `model/wires/`. */
const apis = ['responses', 'chat', 'anthropic'] as const;
export type Api = (typeof apis)[number];

/** The clouds that serve Claude. Each has its file in `model/cloud/`. */
const clouds = ['bedrock', 'vertex'] as const;
export type Cloud = (typeof clouds)[number];

const editTools = ['patch', 'replace'] as const;
export type EditTools = (typeof editTools)[number];

/** These override what `model/catalog.ts` knows, for one model or for all of a provider. */
const modelSchema = z
  .strictObject({
    /** The model that a deployment's name or an alias stands for. */
    like: name,
    context_window: z.int().min(1000),
    max_output_tokens: z.int().min(16),
    edit_tools: z.enum(editTools),
    images: z.boolean(),
    efforts: z.array(z.enum(reasoningEfforts)),
  })
  .partial();

/** In US dollars for a million tokens. */
const pricesSchema = z.strictObject({
  input: price,
  output: price,
  cached_input: price.optional(),
  cache_write: price.optional(),
  cache_write_1h: price.optional(),
});

/** A tier prices the whole of a request whose input is `above` so many tokens. */
const tiersSchema = z.array(pricesSchema.extend({ above: z.int().min(1) }));

const OWN_FIELDS = ['model', 'messages', 'input', 'instructions', 'system', 'tools', 'stream'];

const extraBodySchema = z.record(name, z.json()).superRefine((table, context) => {
  for (const field of OWN_FIELDS.filter((own) => own in table))
    context.addIssue({ code: 'custom', path: [field], message: 'is written by pawl, and cannot be set' });
});

const providerSchema = z.strictObject({
  api: z.enum(apis).optional(),
  websocket: z.boolean().optional(),
  base_url: baseUrlSchema.optional(),
  /** Asks under the machine's own identity in that cloud, in place of a key. */
  cloud: z.enum(clouds).optional(),
  region: name.optional(),
  project: name.optional(),
  profile: name.optional(),
  api_key_env: variableSchema.optional(),
  api_key_command: name.optional(),
  /** For a provider that wants the bare key in a header of its own, as Azure does in `api-key`. */
  api_key_header: headerName.optional(),
  headers: z.record(headerName, z.string().regex(/^[ -~]*$/, 'must be printable ASCII')).optional(),
  /** Header names, each with the variable that holds its value. The values are treated as keys. */
  env_headers: z.record(headerName, variableSchema).optional(),
  query: z.record(name, z.string()).optional(),
  /** The model to use where a request picks this provider and names none. */
  model: name.optional(),
  max_retries: z.int().min(0).max(100).optional(),
  idle_timeout_ms: z.int().min(100).max(86_400_000).optional(),
  extra_body: extraBodySchema.optional(),
  /** How long Claude keeps a prompt in its cache. */
  cache_ttl: z.enum(['5m', '1h']).optional(),
  ...modelSchema.shape,
  models: z.record(name, modelSchema).optional(),
  prices: z.record(name, pricesSchema.extend({ tiers: tiersSchema.optional() })).optional(),
});

const SIZE = /^(\d+(?:\.\d+)?) ?([KMGT])i?B$/i;

/** `512MB` or `4GB`, as bytes. The units are powers of 1,024. */
const size = z
  .string()
  .regex(SIZE, 'must be a size, such as 512MB or 4GB')
  .transform((text) => {
    const [, count, unit = ''] = SIZE.exec(text) ?? [];
    return Math.round(Number(count) * 1024 ** ('KMGT'.indexOf(unit.toUpperCase()) + 1));
  })
  .refine((bytes) => bytes >= 1024 ** 2, 'must be at least 1MB');

/** What `[sandbox]` sets for every turn, and an environment for its own. Where one is unset, pawl chooses. */
const sandboxKeys = z
  .strictObject({
    pass_env: z.array(variableSchema),
    allow_hosts: z.array(hostPattern),
    writable_roots: z.array(sandboxPath),
    hidden_paths: z.array(sandboxPath),
    git_write: z.boolean(),
    unix_sockets: z.boolean(),
    memory: size,
    max_processes: z.int().min(8),
    disk: size,
  })
  .partial();

const sandboxSchema = sandboxKeys.extend({
  pass_env: sandboxKeys.shape.pass_env.default([]),
  allow_hosts: sandboxKeys.shape.allow_hosts.default([]),
  writable_roots: sandboxKeys.shape.writable_roots.default([]),
  hidden_paths: sandboxKeys.shape.hidden_paths.default([]),
});

const environmentSchema = sandboxKeys.extend({
  repos: z.array(name).optional(),
  setup: name.optional(),
  setup_hosts: z.array(hostPattern).default([]),
  setup_env: z.array(variableSchema).default([]),
  cache_key: z.array(name).optional(),
  /** Plain values, which the model can read. */
  env: z.record(variableSchema, z.string().regex(/^[^\0]*$/, 'must not hold a NUL')).optional(),
  start: name.optional(),
  check: name.optional(),
});

const tablesSchema = z.strictObject({
  model: name.optional(),
  provider: name.optional(),
  reasoning_effort: z.enum(reasoningEfforts).optional(),
  max_repeats: z.int().min(2).default(10),
  wait_for_provider: durationSchema.optional(),
  providers: z.record(z.string(), providerSchema).default({}),
  sandbox: sandboxSchema.prefault({}),
  environments: z.record(name, environmentSchema).default({}),
  approval: z.strictObject({ allow: z.array(name).default([]), deny: z.array(name).default([]) }).prefault({}),
  hooks: hooksSchema.prefault({}),
  mcp_servers: z.record(name, mcpServerSchema).default({}),
  forges: z.record(name, forgeSchema).default({}),
  webhooks: z
    .array(webhookSchema)
    .refine((all) => new Set(all.map(({ url }) => url)).size === all.length, 'must not name a URL twice')
    .default([]),
  git: z
    .strictObject({
      credential_command: name.optional(),
      author_name: identity.default('pawl'),
      author_email: identity.default('pawl@pawl.invalid'),
    })
    .prefault({}),
  worker: z
    .strictObject({
      workspace_roots: z.array(absolutePath).optional(),
      allow_repos: z.array(name).optional(),
      max_sandbox: z.enum(sandboxModes).optional(),
      max_cost: dollarsSchema.optional(),
      max_active_turns: z.int().min(1).max(1000).default(16),
      lease_ms: z.int().min(1000).max(600_000).default(5000),
      restore_after: milliseconds.prefault('30s'),
      wait_for_host: milliseconds.prefault('10m'),
      workspace_idle: milliseconds.prefault('24h'),
      setup_cache_size: size.prefault('10GB'),
    })
    .prefault({}),
});

/** The configuration file. It belongs to whoever runs the worker. */
export const configSchema = tablesSchema.superRefine(({ sandbox, environments }, context) => {
  const tables = Object.entries(environments);
  const forSetup = tables.flatMap(([, { setup_env }]) => setup_env);
  const refuseIn = (path: string[], passed: string[] = []) => {
    const message = (variable: string) => `${variable} is in an environment's setup_env, which only its setup may see`;
    for (const variable of passed.filter((name) => forSetup.includes(name)))
      context.addIssue({ code: 'custom', path: [...path, 'pass_env'], message: message(variable) });
  };
  refuseIn(['sandbox'], sandbox.pass_env);
  for (const [name, { pass_env }] of tables) refuseIn(['environments', name], pass_env);
});

export type Config = z.infer<typeof configSchema>;
export type EnvironmentConfig = z.infer<typeof environmentSchema>;
export type ProviderConfig = z.infer<typeof providerSchema>;
export type ConfigInput = z.input<typeof configSchema>;
