import { LRUCache } from 'lru-cache';
import { failure } from '../protocol/errors.ts';
import type { Token } from './api.ts';
import type { Env } from './http.ts';

const COMMAND_TOKEN_MS = 60_000;

export type RunCommand = (
  command: string,
  repositoryUrl: string,
  signal: AbortSignal,
) => Promise<{ stdout: string; problem?: string }>;

export interface IssuedToken {
  value: string;
  keepForMs: number;
}

const fitsHeader = (token: string) => /^[!-~]+$/.test(token);

export function requireVariable(env: Env, name: string, forgeUrl: string): string {
  const value = env[name]?.trim();
  if (!value) throw failure('EnvVar', `${name} is not set where the worker runs. The forge ${forgeUrl} needs it.`);
  return value;
}

export const variableToken = (env: Env, name: string, forgeUrl: string): Token => ({
  async get() {
    const token = requireVariable(env, name, forgeUrl);
    if (!fitsHeader(token)) throw failure('EnvVar', `${name} must hold a token alone: ASCII, with no spaces.`);
    return token;
  },
  forget: () => false,
});

export function tokenOfCommand({ stdout, problem }: Awaited<ReturnType<RunCommand>>, forgeUrl: string): IssuedToken {
  const value = stdout.trim();
  const why = problem ?? (fitsHeader(value) ? undefined : 'it must print a token and nothing else');
  if (why !== undefined) throw failure('DeliveryRefused', `The token_command of the forge ${forgeUrl} failed: ${why}`);
  return { value, keepForMs: COMMAND_TOKEN_MS };
}

/** Keeps the tokens that are issued for one repository and expire. */
export class TokenCache {
  readonly #tokens = new LRUCache<string, { value: string; until: number }>({ max: 1000 });

  of(key: string, issue: (signal: AbortSignal) => Promise<IssuedToken>): Token {
    return {
      get: async (signal) => {
        const kept = this.#tokens.get(key);
        if (kept && kept.until > Date.now()) return kept.value;
        const { value, keepForMs } = await issue(signal);
        this.#tokens.set(key, { value, until: Date.now() + keepForMs });
        return value;
      },
      forget: () => {
        this.#tokens.delete(key);
        return true;
      },
    };
  }
}
