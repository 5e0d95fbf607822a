import type { Config } from '../protocol/config.ts';
import { forgeSchema, type ForgeConfig } from '../protocol/forges.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { Api, Connection, type Token } from './api.ts';
import type { Forge } from './forge.ts';
import { GiteaRepository } from './gitea.ts';
import { installationToken, pemOf } from './github-app.ts';
import { GitHubRepository } from './github.ts';
import { GitLabRepository } from './gitlab.ts';
import type { Env } from './http.ts';
import { locate, type Location } from './location.ts';
import { requireVariable, TokenCache, tokenOfCommand, variableToken, type RunCommand } from './tokens.ts';

const kinds = {
  github: { Repository: GitHubRepository, username: 'x-access-token', pageSizeKey: 'per_page' },
  gitlab: { Repository: GitLabRepository, username: 'oauth2', pageSizeKey: 'per_page' },
  gitea: { Repository: GiteaRepository, username: 'oauth2', pageSizeKey: 'limit' },
} as const;

/** In an Action the token belongs to the server that runs it, and must not go to github.com. */
function forgeOfGitHubToken(env: Env): ForgeConfig[] {
  if (!env.GITHUB_TOKEN) return [];
  const kind = env.GITEA_ACTIONS || env.FORGEJO_ACTIONS ? 'gitea' : 'github';
  const url = env.GITHUB_SERVER_URL || 'https://github.com';
  const { data } = forgeSchema.safeParse({ kind, url, token_env: 'GITHUB_TOKEN' });
  return data ? [data] : [];
}

/** The configured forges, and which of them serves a repository. */
export class Forges {
  readonly #configs: ForgeConfig[];
  readonly #env: Env;
  readonly #runCommand: RunCommand;
  readonly #connection: Connection;
  readonly #tokens = new TokenCache();

  constructor(config: Config['forges'], env: Env, secrets: Secrets, runCommand: RunCommand) {
    // The sort is stable, so a table wins over GITHUB_TOKEN for the same URL.
    this.#configs = [...Object.values(config), ...forgeOfGitHubToken(env)].sort((a, b) => b.url.length - a.url.length);
    this.#env = env;
    this.#runCommand = runCommand;
    this.#connection = new Connection(env, secrets);

    secrets.add(env.GITHUB_TOKEN?.trim());
    for (const { kind, token_env, private_key_env } of this.#configs) {
      const token = token_env && env[token_env]?.trim();
      if (token) this.#hide(kind, token);
      const key = private_key_env && env[private_key_env]?.trim();
      // Each full line too, since a key is often printed indented or cut short.
      if (key) for (const part of [key, pemOf(key), ...(pemOf(key).match(/[\w+/]{64}/g) ?? [])]) secrets.add(part);
    }
  }

  of(repositoryUrl: string): Forge | undefined {
    for (const config of this.#configs) {
      const location = locate(config, repositoryUrl);
      if (location) return this.#forgeAt(config, location);
    }
    return undefined;
  }

  close(): Promise<void> {
    return this.#connection.http.close();
  }

  #forgeAt(config: ForgeConfig, location: Location): Forge {
    const { Repository, username, pageSizeKey } = kinds[config.kind];
    const token = this.#tokenFor(config, location);
    return {
      url: config.url,
      cloneUrl: location.cloneUrl,
      protectedPaths: config.protected_paths,
      pollIntervalMs: config.poll_interval,
      writesPerMinute: config.writes_per_minute,
      credentials: async (signal) => ({ username, password: await token.get(signal) }),
      open: (signal) =>
        new Repository(new Api(this.#connection, { url: location.apiUrl, token, signal, pageSizeKey }), location),
    };
  }

  #tokenFor(config: ForgeConfig, location: Location): Token {
    const { kind, url, token_env, token_command, app_id: id = '', private_key_env: keyVariable = '' } = config;
    if (token_env) return variableToken(this.#env, token_env, url);
    const issue = async (signal: AbortSignal) => {
      if (token_command) return tokenOfCommand(await this.#runCommand(token_command, location.cloneUrl, signal), url);
      const privateKey = requireVariable(this.#env, keyVariable, url);
      return installationToken(this.#connection, { id, privateKey, keyVariable }, location, signal);
    };
    return this.#tokens.of(location.cloneUrl, async (signal) => {
      const issued = await issue(signal);
      this.#hide(kind, issued.value);
      return issued;
    });
  }

  /** git sends a token in base64, and its traces show that form. */
  #hide(kind: ForgeConfig['kind'], token: string): void {
    this.#connection.secrets.add(token);
    this.#connection.secrets.add(Buffer.from(`${kinds[kind].username}:${token}`).toString('base64'));
  }
}
