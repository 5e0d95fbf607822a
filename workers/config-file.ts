import path from 'node:path';
import { xdgFolder } from '../store/index.ts';

/** The file that was named, else the user's own. Never one that is found in the workspace. */
export const configFileOf = (env: NodeJS.ProcessEnv, named = env.PAWL_CONFIG): string =>
  path.resolve(named || path.join(xdgFolder(env.XDG_CONFIG_HOME, '.config'), 'config.toml'));
