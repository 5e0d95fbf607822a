import { baseUrlSchema, type Config, type ProviderConfig } from '../../protocol/config.ts';
import { failure, UsageError } from '../../protocol/errors.ts';
import type { TurnOptions } from '../../protocol/request.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';

const defaults = { api: 'responses', max_retries: 5, idle_timeout_ms: 300_000, context_window: 200_000 } as const;

export type Provider = ProviderConfig &
  Required<Pick<ProviderConfig, keyof typeof defaults | 'base_url'>> & { name: string };

type Env = NodeJS.ProcessEnv;

const builtIn: Record<string, ProviderConfig & { baseUrlEnv?: string }> = {
  openai: {
    base_url: 'https://api.openai.com/v1',
    baseUrlEnv: 'OPENAI_BASE_URL',
    api_key_env: 'OPENAI_API_KEY',
    model: 'gpt-5.5',
    context_window: 272_000,
  },
};

/** The providers that a worker offers. A request picks among them, and can never set a URL or a key. */
export class Providers {
  readonly #config: Config;
  readonly #env: Env;

  constructor(config: Config, env: Env, secrets: Secrets) {
    this.#config = config;
    this.#env = env;
    for (const { api_key_env } of [...Object.values(builtIn), ...Object.values(config.providers)]) {
      if (!api_key_env) continue;
      secrets.add(env[api_key_env]?.trim());
      if (config.sandbox.pass_env.includes(api_key_env)) {
        throw new UsageError(`sandbox.pass_env: ${api_key_env} holds a provider's key, which no command may see.`);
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
    const fromEnv = this.#env[baseUrlEnv];
    const base_url = own?.base_url ?? (fromEnv ? parseOrRefuse(baseUrlSchema, fromEnv, baseUrlEnv) : base.base_url);
    if (!base_url) throw new UsageError(`providers.${name}.base_url: is required`);
    return { ...defaults, ...base, ...own, base_url, name };
  }

  /** The provider and model of a turn: its own, else the file's, else the provider's. */
  choose(options: TurnOptions): { provider: Provider; model: string } {
    const usual = this.#config.provider ?? 'openai';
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

  keyOf({ name, api_key_env: variable }: Provider): string | undefined {
    if (!variable) return undefined;
    const key = this.#env[variable]?.trim();
    if (!key) {
      throw failure(
        'EnvVar',
        `${variable} is not set. Give it the API key of provider "${name}": export ${variable}=...`,
      );
    }
    if (/[^ -~]/.test(key)) throw failure('EnvVar', `${variable} holds a character that no API key has. Set it again.`);
    return key;
  }
}
