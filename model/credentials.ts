import type { ProviderConfig } from '../protocol/config.ts';
import { failure } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { CloudAccess, Clouds } from './cloud/index.ts';

/** Runs an `api_key_command`. `problem` completes the sentence "The command ...", and never quotes the output. */
export type RunKeyCommand = (command: string) => Promise<{ stdout: string; problem?: string }>;

export interface Credential {
  key: string | undefined;
  /** The values of `env_headers`. */
  headers: Record<string, string>;
  cloud?: CloudAccess;
  /** For a command or a cloud: makes the next request ask it again, unless another has already done so. */
  expire?: () => void;
}

/** Where providers' keys come from: a variable, a cloud's identity, or a command whose output is kept until a provider refuses it. */
export class Credentials {
  readonly #env: NodeJS.ProcessEnv;
  readonly #secrets: Secrets;
  readonly #runCommand: RunKeyCommand;
  readonly #clouds: Clouds;
  readonly #printed = new Map<string, Promise<string>>();

  constructor(env: NodeJS.ProcessEnv, secrets: Secrets, runCommand: RunKeyCommand, clouds: Clouds) {
    this.#env = env;
    this.#secrets = secrets;
    this.#runCommand = runCommand;
    this.#clouds = clouds;
  }

  /** `signal` ends the wait but not the command, which other turns may be waiting for. */
  async of(provider: ProviderConfig & { name: string }, signal?: AbortSignal): Promise<Credential> {
    const { name, cloud, api_key_env: variable, api_key_command: command, env_headers = {} } = provider;
    const headers = Object.fromEntries(
      Object.entries(env_headers).map(([header, from]) => [header, this.#read(from, `the ${header} header`, name)]),
    );
    if (cloud) {
      signal?.throwIfAborted();
      return { headers, key: undefined, ...(await unlessAborted(this.#clouds.access(cloud, provider), signal)) };
    }
    if (!command) return { headers, key: variable && this.#read(variable, 'the API key', name) };

    signal?.throwIfAborted();
    const known = this.#printed.get(name);
    const printed = known ?? this.#run(command, name);
    const expire = () => {
      if (this.#printed.get(name) === printed) this.#printed.delete(name);
    };
    if (!known) {
      this.#printed.set(name, printed);
      printed.catch(expire);
    }
    return { headers, expire, key: await unlessAborted(printed, signal) };
  }

  #read(variable: string, what: string, provider: string): string {
    const value = this.#env[variable]?.trim();
    if (!value) {
      throw failure(
        'EnvVar',
        `${variable} is not set. Give it ${what} of provider "${provider}": export ${variable}=...`,
      );
    }
    if (/[^ -~]/.test(value))
      throw failure('EnvVar', `${variable} holds a character that no API key has. Set it again.`);
    return value;
  }

  async #run(command: string, provider: string): Promise<string> {
    const failed = (what: string) =>
      failure(
        'RefreshTokenFailed',
        `providers.${provider}.api_key_command ${what}. Run it by hand on the worker to see why.`,
      );
    const { stdout, problem } = await this.#runCommand(command);
    const key = stdout.trim();
    const isKey = /^[!-~]+$/.test(key);
    if (isKey) this.#secrets.add(key);
    if (problem) throw failed(problem);
    if (!isKey) throw failed(key ? 'must print the key alone, as one word of ASCII' : 'printed nothing');
    return key;
  }
}

function unlessAborted<Value>(promise: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const onAbort = () => reject(signal?.reason);
    signal?.addEventListener('abort', onAbort);
    void promise.then(resolve, reject).finally(() => signal?.removeEventListener('abort', onAbort));
  });
}
