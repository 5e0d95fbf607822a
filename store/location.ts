import { accessSync, constants, existsSync, lstatSync, mkdirSync, statfsSync } from 'node:fs';
import { homedir, tmpdir, userInfo } from 'node:os';
import path from 'node:path';
import { unescape } from 'node:querystring';
import { UsageError } from '../protocol/errors.ts';

type Env = NodeJS.ProcessEnv;

function unlessThrown<Value>(get: () => Value): Value | undefined {
  try {
    return get();
  } catch {
    return undefined;
  }
}

/** Undefined for a user with neither HOME nor an entry in passwd. */
export const homeFolder = (): string | undefined => unlessThrown(homedir) || undefined;

const nearestExisting = (file: string): string => (existsSync(file) ? file : nearestExisting(path.dirname(file)));

const canCreate = (folder: string) => unlessThrown(() => (accessSync(nearestExisting(folder), constants.W_OK), true));

export function xdgFolder(base: string | undefined, fallback: string): string {
  if (base && path.isAbsolute(base)) return path.join(base, 'pawl');
  const home = homeFolder();
  const usual = home && path.resolve(home, fallback, 'pawl');
  // A container gives a user that is not in passwd no HOME, or `/`.
  if (usual && (existsSync(usual) || canCreate(usual) || unlessThrown(userInfo))) return usual;
  return path.join(temporaryHome(), fallback, 'pawl');
}

/** Its name can be guessed, and pawl runs programs from it, so it must be this user's alone. */
function temporaryHome(): string {
  const uid = process.getuid?.();
  const folder = path.join(tmpdir(), `pawl-${uid}`);
  const found = unlessThrown(() => (mkdirSync(folder, { recursive: true, mode: 0o700 }), lstatSync(folder)));
  if (found?.isDirectory() && found.uid === uid && !(found.mode & 0o077)) return folder;
  throw new UsageError(
    `This user has no home, and ${folder} is not a private folder. Set HOME to one that it can write to.`,
  );
}

/** Less than a few transactions need. */
const LEAST_ROOM = 256 * 1024;

/** A sentence that names the disk which holds `file`, if that is full. */
export function fullDiskAt(file: string): string | undefined {
  const disk = unlessThrown(() => statfsSync(nearestExisting(path.resolve(file))));
  // Some file systems report no size at all.
  if (!disk?.blocks) return undefined;
  const room = (process.getuid?.() === 0 ? disk.bfree : disk.bavail) * disk.bsize;
  if (room < LEAST_ROOM) return `The disk that holds ${file} is full.`;
  return disk.files && !disk.ffree ? `The disk that holds ${file} is full: it has no inode left.` : undefined;
}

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
  return [password, unescape(password), ...searchParams.getAll('password'), ...searchParams.getAll('sslpassword')];
}

/** For messages: without a password. */
export function describeLocation(location: string): string {
  if (!isPostgres(location)) return location;
  const { protocol, host, pathname } = new URL(location);
  return `${protocol}//${host}${pathname}`;
}
