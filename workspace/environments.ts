import { pathToFileURL } from 'node:url';
import type { Config, EnvironmentConfig } from '../protocol/config.ts';
import { failure } from '../protocol/errors.ts';
import { isClone, type Workspace } from '../protocol/events.ts';
import { matchesRepository } from '../protocol/repository.ts';

/** The operator's `[environments.NAME]` tables. A request picks among them, and can never write one. */
export class Environments {
  readonly #sandbox: Config['sandbox'];
  readonly #tables: Map<string, EnvironmentConfig>;
  readonly #env: NodeJS.ProcessEnv;

  constructor({ sandbox, environments }: Config, env: NodeJS.ProcessEnv) {
    this.#sandbox = sandbox;
    this.#tables = new Map(Object.entries(environments));
    this.#env = env;
  }

  get(name: string | undefined): EnvironmentConfig | undefined {
    return name === undefined ? undefined : this.#tables.get(name);
  }

  /** The first whose `repos` has the workspace. */
  defaultFor(workspace: Workspace): string | undefined {
    return [...this.#tables].find(([, { repos }]) => repos && covers(repos, workspace))?.[0];
  }

  /** Whether a turn may work there under this name, or under none. */
  allows(name: string | undefined, workspace: Workspace): boolean {
    const table = this.get(name);
    return table ? !table.repos || covers(table.repos, workspace) : name === undefined;
  }

  /** Throws, naming the choices, unless `allows`. */
  check(name: string | undefined, workspace: Workspace): void {
    if (this.allows(name, workspace)) return;
    const choices = [...this.#tables.keys()].filter((other) => this.allows(other, workspace));
    const problem = this.get(name)
      ? `the repos of "${name}" do not include ${urlOf(workspace)}`
      : `there is no "${name}"`;
    const advice = choices.length
      ? `Choose one of: ${choices.join(', ')}.`
      : "The worker's configuration has no [environments.NAME] for this workspace.";
    throw failure('InvalidRequest', `environment: ${problem}. ${advice}`);
  }

  /** `[sandbox]`, with the environment's keys in place of its own. What it hides stays hidden. */
  sandboxOf(name: string | undefined): Config['sandbox'] {
    const { hidden_paths = [], ...table } = this.get(name) ?? {};
    const own = Object.fromEntries(Object.entries(table).filter(([, value]) => value !== undefined));
    return { ...this.#sandbox, ...own, hidden_paths: [...this.#sandbox.hidden_paths, ...hidden_paths] };
  }

  /** The variables of `setup_env`. Throws if the worker lacks one. */
  setupVariables(name: string): Record<string, string> {
    const entries = (this.get(name)?.setup_env ?? []).map((variable) => {
      const value = this.#env[variable];
      if (value?.trim()) return [variable, value] as const;
      const advice = `Set it where the worker runs, or take it out of environments.${name}.setup_env.`;
      throw failure('EnvVar', `The setup of the environment "${name}" needs ${variable}, which is not set. ${advice}`);
    });
    return Object.fromEntries(entries);
  }

  /** What must not be seen of `setup_env`: of one environment, or of all. */
  secrets(names = [...this.#tables.keys()]): string[] {
    const variables = names.flatMap((name) => this.get(name)?.setup_env ?? []);
    return variables.flatMap((variable) => {
      const value = this.#env[variable]?.trim();
      if (!value) return [];
      // A tool may keep a token without its scheme, and the password of a registry's URL on its own.
      const password = /^\w+:\/\/[^/:]*:([^/]+)@/.exec(value)?.[1];
      return [...new Set([value, value.replace(/^(bearer|basic) +/i, ''), password ?? value])];
    });
  }
}

/** A folder's remotes are no proof of anything, since whoever works in it can change them. */
const urlOf = (workspace: Workspace) => (isClone(workspace) ? workspace.git.url : pathToFileURL(workspace.path).href);

const covers = (repos: string[], workspace: Workspace) =>
  repos.some((pattern) => matchesRepository(pattern, urlOf(workspace)));
