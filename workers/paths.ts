import path from 'node:path';
import { xdgFolder } from '../store/index.ts';

export const defaultConfigFile = (env: NodeJS.ProcessEnv) =>
  path.join(xdgFolder(env.XDG_CONFIG_HOME, '.config'), 'config.toml');
export const cacheFolder = (env: NodeJS.ProcessEnv) => xdgFolder(env.XDG_CACHE_HOME, '.cache');
