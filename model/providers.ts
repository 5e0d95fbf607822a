import { baseUrlSchema, type Config, type ProviderConfig } from '../protocol/config.ts';
import { failure, UsageError } from '../protocol/errors.ts';
import type { TurnOptions } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { Clouds } from './cloud/index.ts';
import { Credentials, type RunKeyCommand } from './credentials.ts';

const defaults = { api: 'responses', max_retries: 5, idle_timeout_ms: 300_000 } as const;

/** Only a cloud may have no `base_url`, and its region then gives one. */
export type Provider = ProviderConfig &
  Required<Pick<ProviderConfig, keyof typeof defaults | 'websocket'>> & { name: string };

type Env = NodeJS.ProcessEnv;

const builtIn: Record<string, ProviderConfig & { baseUrlEnv?: string }> = {
  openai: {
    base_url: 'https://api.openai.com/v1',
    baseUrlEnv: 'OPENAI_BASE_URL',
    api_key_env: 'OPENAI_API_KEY',
    model: 'gpt-6.2-sol',
  },
  anthropic: {
    api: 'anthropic',
    base_url: 'https://api.anthropic.com/v1',
    baseUrlEnv: 'ANTHROPIC_BASE_URL',
    api_key_env: 'ANTHROPIC_API_KEY',
    model: 'claude-opus-5-6',
  },
  bedrock: { cloud: 'bedrock', baseUrlEnv: 'ANTHROPIC_BEDROCK_BASE_URL', model: 'global.anthropic.claude-sonnet-5-6' },
  vertex: { cloud: 'vertex', baseUrlEnv: 'ANTHROPIC_VERTEX_BASE_URL', model: 'claude-sonnet-5-6' },
  ollama: { api: 'chat', base_url: 'http://127.0.0.1:11434/v1', context_window: 32_768 },
};

const CONNECTION_HEADERS =
  /^(connection|content-length|expect|keep-alive|transfer-encoding|upgrade|sec-websocket-.*)$/i;

/** The providers that a worker offers. A request picks among them, and can never set a URL or a key. */
export class Providers {
  readonly credentials: Credentials;
  readonly #config: Config;
  readonly #env: Env;

  constructor(config: Config, env: Env, secrets: Secrets, runKeyCommand: RunKeyCommand) {
    this.#config = config;
    this.#env = env;
    const variables = [...Object.values(builtIn), ...Object.values(config.providers)].flatMap(
      ({ api_key_env, env_headers = {} }) => Object.values(env_headers).concat(api_key_env ?? []),
    );
    const environments = Object.entries(config.environments).map(
      ([name, table]) => [`environments.${name}`, table] as const,
    );
    const passing = [['sandbox', config.sandbox] as const, ...environments];
    const passed = passing.flatMap(([, { pass_env = [] }]) => pass_env);
    this.credentials = new Credentials(env, secrets, runKeyCommand, new Clouds(env, secrets, passed));
    for (const variable of variables) {
      const value = env[variable]?.trim();
      secrets.add(value);
      // A provider that quotes a token leaves out its scheme.
      secrets.add(value?.replace(/^(bearer|basic) +/i, ''));
      const [table] = passing.find(([, { pass_env }]) => pass_env?.includes(variable)) ?? [];
      if (table) {
        throw new UsageError(`${table}.pass_env: ${variable} holds a provider's key, which no command may see.`);
      }
    }
    for (const name of Object.keys(config.providers)) this.get(name);
  }

  get #names(): string[] {
    return [...new Set([...Object.keys(builtIn), ...Object.keys(this.#config.providers)])];
  }

  get(name: string): Provider {
    if (!this.#names.includes(name)) {
      throw failure('InvalidRequest', `provider: there is no "${name}". Choose one of: ${this.#names.join(', ')}.`);
    }
    const { baseUrlEnv = '', ...base } = builtIn[name] ?? {};
    const own = this.#config.providers[name];
    const base_url = own?.base_url ?? this.#urlIn(baseUrlEnv) ?? base.base_url;
    const cloud = own?.cloud ?? base.cloud;
    if (!base_url && !cloud) throw new UsageError(`providers.${name}.base_url: is required`);
    if (own?.api_key_command) delete base.api_key_env;
    const merged = { ...defaults, ...(cloud && { api: 'anthropic' as const }), ...base, ...own, base_url, name };
    const isOpenAi = name === 'openai' && merged.api === 'responses' && base_url?.replace(/\/+$/, '') === base.base_url;
    return checked({ ...merged, websocket: own?.websocket ?? isOpenAi });
  }

  #urlIn(variable: string): string | undefined {
    const given = this.#env[variable];
    if (!given) return undefined;
    const url = new URL(parseOrRefuse(baseUrlSchema, given, variable));
    // Anthropic's SDK adds the version itself, so its users leave it out.
    if (variable === 'ANTHROPIC_BASE_URL') url.pathname = url.pathname.replace(/(\/v1)?\/*$/, '/v1');
    return url.href;
  }

  /** `openai`, unless nothing points to it and Anthropic's key is set. */
  get #usual(): string {
    const { provider, model, providers } = this.#config;
    const isSet = (variable: string) => Boolean(this.#env[variable]?.trim());
    const meansOpenAi = model || providers.openai || isSet('OPENAI_API_KEY') || isSet('OPENAI_BASE_URL');
    return provider ?? (!meansOpenAi && isSet('ANTHROPIC_API_KEY') ? 'anthropic' : 'openai');
  }

  /** The provider and model of a turn: its own, else the file's, else the provider's. */
  choose(options: TurnOptions): { provider: Provider; model: string } {
    const usual = this.#usual;
    const provider = this.get(options.provider ?? usual);
    const preferences =
      provider.name === usual ? [this.#config.model, provider.model] : [provider.model, this.#config.model];
    const model = options.model ?? preferences.find(Boolean);
    if (!model) {
      throw failure(
        'InvalidRequest',
        `model: none is set for provider "${provider.name}". Pass --model, or set it in the configuration.`,
      );
    }
    return { provider, model };
  }
}

function checked(provider: Provider): Provider {
  const { name, api, websocket, api_key_env, api_key_command, api_key_header, headers, env_headers } = provider;
  const refusal = (key: string, why: string) => new UsageError(`providers.${name}.${key}: ${why}`);
  const { cloud, region, project, profile } = provider;
  if (cloud && api !== 'anthropic') throw refusal('api', `must be "anthropic" with cloud, not "${api}"`);
  if (cloud && (api_key_env ?? api_key_command)) throw refusal('cloud', 'cannot be set together with a key');
  if (region && !cloud) throw refusal('region', 'needs cloud');
  if (project && cloud !== 'vertex') throw refusal('project', 'needs cloud = "vertex"');
  if (profile && cloud !== 'bedrock') throw refusal('profile', 'needs cloud = "bedrock"');
  if (websocket && api !== 'responses') throw refusal('websocket', `needs api = "responses", not "${api}"`);
  if (api_key_env && api_key_command) throw refusal('api_key_command', 'cannot be set together with api_key_env');
  if (api_key_header && !api_key_env && !api_key_command) {
    throw refusal('api_key_header', 'needs api_key_env or api_key_command');
  }
  for (const [key, table] of Object.entries({ headers, env_headers })) {
    const header = Object.keys(table ?? {}).find((given) => CONNECTION_HEADERS.test(given));
    if (header) throw refusal(`${key}.${header}`, 'belongs to the connection and cannot be set');
  }
  return provider;
}
