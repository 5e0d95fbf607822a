import { Forges } from '../../forge/index.ts';
import { configSchema } from '../../protocol/config.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { afterTest } from '../support/scratch.ts';

export const { signal } = new AbortController();

export function forgesOf(tables, env = {}, { secrets = new Secrets(), runCommand } = {}) {
  const forges = new Forges(configSchema.parse({ forges: tables }).forges, env, secrets, runCommand);
  afterTest(() => forges.close());
  return forges;
}

/** The `TurnError` that a call fails with. */
export const errorOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`It succeeded, with ${JSON.stringify(value)}.`)),
    (thrown) => thrown.error ?? Promise.reject(thrown),
  );
