import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import path from 'node:path';
import type { Host } from '../activities/runtime.ts';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import { pawlHome, storeLocation } from './paths.ts';

/** This machine as a host. Its id is kept in PAWL_HOME, so that a restarted worker finds its workspaces again. */
export function openHost(env: NodeJS.ProcessEnv, configFile: string | undefined): Omit<Host, 'queue'> {
  try {
    mkdirSync(pawlHome(env), { recursive: true, mode: 0o700 });
    const home = realpathSync(pawlHome(env));
    const id = readOrCreateId(path.join(home, 'host-id'));
    const store = path.resolve(storeLocation(env));
    const privatePaths = [home, store, `${store}-wal`, `${store}-shm`, ...(configFile ? [configFile] : [])];
    return { id, name: `${hostname()} (${id})`, home, privatePaths };
  } catch (error) {
    throw new UsageError(`Cannot use ${pawlHome(env)} as PAWL_HOME: ${describeError(error)}`);
  }
}

function readOrCreateId(file: string): string {
  if (!existsSync(file)) {
    // Linked into place, so that commands that start together agree on one id and never read half of it.
    const id = randomBytes(6).toString('hex');
    const draft = `${file}.${id}`;
    writeFileSync(draft, `${id}\n`, { mode: 0o600 });
    try {
      linkSync(draft, file);
    } catch (error) {
      if (errorCodeOf(error) !== 'EEXIST') throw error;
    } finally {
      rmSync(draft);
    }
  }
  return readFileSync(file, 'utf8').trim();
}
