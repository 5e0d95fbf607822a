import { homedir } from 'node:os';
import path from 'node:path';
import { UsageError } from '../protocol/errors.ts';

type Env = NodeJS.ProcessEnv;

const xdg = (value: string | undefined, fallback: string) =>
  path.join(value && path.isAbsolute(value) ? value : path.join(homedir(), fallback), 'pawl');

export const pawlHome = (env: Env) => path.resolve(env.PAWL_HOME || xdg(env.XDG_STATE_HOME, '.local/state'));
export const defaultConfigFile = (env: Env) => path.join(xdg(env.XDG_CONFIG_HOME, '.config'), 'config.toml');
export const cacheFolder = (env: Env) => xdg(env.XDG_CACHE_HOME, '.cache');

export function storeLocation(env: Env): string {
  // Taken for a path, a URL would become folders named after its password.
  if (/^\w+:\/\//.test(env.PAWL_STORE ?? ''))
    throw new UsageError('PAWL_STORE: must be the path of a SQLite file, not a URL.');
  return env.PAWL_STORE || path.join(pawlHome(env), 'store.db');
}
