import path from 'node:path';
import which from 'which';
import { UsageError } from '../protocol/errors.ts';
import { tryLock, waitForLock } from '../sandbox/index.ts';
import { xdgFolder } from '../store/index.ts';
import type { Program } from './install.ts';

export interface FindOptions {
  env?: NodeJS.ProcessEnv;
  /** Told what is being installed, and how far it is. */
  progress?: (message: string) => void;
}

/** The path of a program that pawl needs: the one the user named, one on PATH, or one that pawl installs. */
export async function findProgram(name: Program, { env = process.env, progress }: FindOptions = {}): Promise<string> {
  const named = name === 'temporal' && env.PAWL_TEMPORAL_BIN;
  if (named) {
    const found = await which(named, { nothrow: true, path: env.PATH });
    if (!found) throw new UsageError(`PAWL_TEMPORAL_BIN is ${named}, which is not an executable file.`);
    return path.resolve(found);
  }

  const cache = cacheFolder(env);
  // A relative entry of PATH would find a program in the workspace.
  const folders = [
    ...(env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder)),
    path.join(cache, 'bin'),
  ];
  const look = () => which(name, { nothrow: true, path: folders.join(path.delimiter) });
  const found = await look();
  if (found) return found;

  const lockFile = path.join(cache, 'install.lock');
  let lock = tryLock(lockFile);
  if (!lock)
    progress?.(`Waiting for another pawl command, which is installing into ${cache}. If it is suspended, resume it.`);
  lock ??= await waitForLock(lockFile);
  try {
    const { install } = await import('./install.ts');
    return (await look()) ?? (await install(name, { cache, env, progress: progress ?? (() => {}) }));
  } finally {
    lock.release();
  }
}

export const cacheFolder = (env: NodeJS.ProcessEnv) => xdgFolder(env.XDG_CACHE_HOME, '.cache');
