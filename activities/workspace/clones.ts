import { createHash } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { describeError, failure, TurnFailure } from '../../protocol/errors.ts';
import { refSchema, repositoryUrlSchema } from '../../protocol/repository.ts';
import { type Lock, tryLock } from '../../store/lock.ts';
import { CloneCache, type CloneSource, isCommitId, type Target } from './clone-cache.ts';
import { Remote, type RemoteOptions } from './git-remote.ts';

interface ClonesOptions extends RemoteOptions {
  cacheFolder: string;
}

const LOCK_POLL_MS = 50;

const remove = (folder: string) => fs.rm(folder, { recursive: true, force: true, maxRetries: 3 });

/** The lock's file is empty and stays: removing it would let two processes lock different files of one name. */
const tryLockCache = (gitDir: string) => tryLock(`${gitDir}.lock`);

async function lockCache(gitDir: string, signal: AbortSignal): Promise<Lock> {
  for (;;) {
    signal.throwIfAborted();
    const lock = tryLockCache(gitDir);
    if (lock) return lock;
    await sleep(LOCK_POLL_MS);
  }
}

function validate({ url, ref, commit }: CloneSource): void {
  const problems = {
    'repository URL': repositoryUrlSchema.safeParse(url).error?.issues[0]?.message,
    ref: refSchema.optional().safeParse(ref).error?.issues[0]?.message,
    commit: commit === undefined || isCommitId(commit) ? undefined : 'must be a full commit id',
  };
  for (const [field, problem] of Object.entries(problems)) {
    if (problem) throw failure('WorkspaceInvalid', `The ${field} ${problem}.`);
  }
}

/** Makes self-contained clones from this host's cache of bare repositories. */
export class Clones {
  readonly #options: ClonesOptions;
  /** The last fetch of each source. It also serves the clones that were already waiting when it began. */
  readonly #fetches = new LRUCache<string, { began: number; target: Target }>({ max: 1000 });
  #clock = 0;

  constructor(options: ClonesOptions) {
    this.#options = { ...options, cacheFolder: path.resolve(options.cacheFolder) };
  }

  /** `folder` must not exist, and does not after a failure. An abort throws the signal's reason. */
  async clone(source: CloneSource, folder: string, signal: AbortSignal): Promise<void> {
    validate(source);
    const asked = ++this.#clock;
    const { cacheFolder, env, secrets } = this.#options;
    const gitDir = path.join(cacheFolder, `${createHash('sha256').update(source.url).digest('hex')}.git`);
    const cache = new CloneCache(gitDir, env, signal);
    const destination = path.resolve(folder);
    await fs.mkdir(path.dirname(destination), { recursive: true, mode: 0o700 });
    await fs.mkdir(destination);

    const fill = async (since: number) => {
      const target = await this.#fetch(cache, source, since, signal);
      await cache.copyTo(destination, target);
      await fs.utimes(gitDir, new Date(), new Date());
      return target;
    };
    const heal = async (error: unknown) => {
      if (signal.aborted || error instanceof TurnFailure) throw error;
      // Not the server's doing, so the cache may be damaged, or hold the locks of a killed git.
      await Promise.all([gitDir, destination].map(remove));
      return fill(Infinity);
    };
    try {
      const lock = await lockCache(gitDir, signal);
      const target = await fill(asked)
        .catch(heal)
        .finally(() => lock.release());
      await cache.checkOut(destination, source.url, target);
    } catch (error) {
      await remove(destination);
      signal.throwIfAborted();
      if (error instanceof TurnFailure) throw error;
      const advice = "Check the git server and the worker's disk, and try again.";
      throw failure(
        'WorkspaceUnavailable',
        secrets.redact(`Cannot clone ${source.url}. ${advice} ${describeError(error)}`),
      );
    }
  }

  /** Removes the caches that no clone has used for `idleMs`. No clone depends on one. */
  async removeIdle(idleMs: number): Promise<void> {
    const { cacheFolder } = this.#options;
    const names = await fs.readdir(cacheFolder).catch(() => []);
    for (const name of names.filter((entry) => /^[\da-f]{64}\.git$/.test(entry))) {
      const gitDir = path.join(cacheFolder, name);
      const lock = tryLockCache(gitDir);
      if (!lock) continue;
      try {
        const stats = await fs.stat(gitDir).catch(() => undefined);
        if (stats && Date.now() - stats.mtime.getTime() >= idleMs) await remove(gitDir);
      } finally {
        lock.release();
      }
    }
  }

  async #fetch(cache: CloneCache, source: CloneSource, since: number, signal: AbortSignal): Promise<Target> {
    const key = JSON.stringify([source.url, source.ref, source.commit]);
    const last = this.#fetches.get(key);
    if (last && last.began > since) return last.target;
    const began = ++this.#clock;
    const target = await cache.update(await Remote.open(source.url, this.#options, signal), source);
    this.#fetches.set(key, { began, target });
    return target;
  }
}
