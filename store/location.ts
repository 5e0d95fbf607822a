import { homedir } from 'node:os';
import path from 'node:path';
import { unescape } from 'node:querystring';
import { UsageError } from '../protocol/errors.ts';

type Env = NodeJS.ProcessEnv;

export const xdgFolder = (base: string | undefined, fallback: string) =>
  path.join(base && path.isAbsolute(base) ? base : path.join(homedir(), fallback), 'pawl');

export const pawlHome = (env: Env) => path.resolve(env.PAWL_HOME || xdgFolder(env.XDG_STATE_HOME, '.local/state'));

export const isPostgres = (location: string) => /^postgres(ql)?:\/\//.test(location);

export function storeLocation(env: Env): string {
  const location = env.PAWL_STORE || path.join(pawlHome(env), 'store.db');
  // Taken for a path, any other URL would become folders named after its password.
  if (isPostgres(location) ? !URL.canParse(location) : /^\w+:\/\//.test(location)) {
    throw new UsageError(
      'PAWL_STORE: must be a postgres:// URL, with its password percent-encoded, or the path of a SQLite file.',
    );
  }
  return location;
}

export function passwordsIn(location: string): string[] {
  if (!isPostgres(location)) return [];
  const { password, searchParams } = new URL(location);
  return [password, unescape(password), ...searchParams.getAll('password')];
}

/** For messages: without a password. */
export function describeLocation(location: string): string {
  if (!isPostgres(location)) return location;
  const { protocol, host, pathname } = new URL(location);
  return `${protocol}//${host}${pathname}`;
}
