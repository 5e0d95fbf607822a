import { homedir } from 'node:os';
import path from 'node:path';

type Env = NodeJS.ProcessEnv;

const xdg = (value: string | undefined, fallback: string) =>
  path.join(value && path.isAbsolute(value) ? value : path.join(homedir(), fallback), 'pawl');

export const pawlHome = (env: Env) => path.resolve(env.PAWL_HOME || xdg(env.XDG_STATE_HOME, '.local/state'));
export const storeLocation = (env: Env) => env.PAWL_STORE || path.join(pawlHome(env), 'store.db');
export const defaultConfigFile = (env: Env) => path.join(xdg(env.XDG_CONFIG_HOME, '.config'), 'config.toml');
export const cacheFolder = (env: Env) => xdg(env.XDG_CACHE_HOME, '.cache');
