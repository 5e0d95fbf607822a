import { createHash } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { describeFiles, fileListOf } from '../protocol/diffs.ts';
import { describeError, failure, TurnFailure } from '../protocol/errors.ts';
import type { Host } from '../protocol/hosts.ts';
import { refSchema, repositoryUrlSchema } from '../protocol/repository.ts';
import { tryLock } from '../sandbox/index.ts';
import { CloneCache, isCommitId, type Revision, type Target } from './clone-cache.ts';
import { addLfsFiles } from './lfs.ts';
import { checkLinkedUrl, serverOf } from './linked-urls.ts';
import { Remote, type RemoteOptions } from './remote.ts';
import { addSubmodules, type Checkout, type LeftOut } from './submodules.ts';

interface ClonesOptions extends RemoteOptions {
  /** Its limits apply to the URLs that a repository names. */
  host: Host;
  cacheFolder: string;
}

interface Fetching {
  remote: RemoteOptions;
  signal: AbortSignal;
  isDetached?: boolean;
}

interface CloneSource extends Revision {
  /** For a restore: the submodules to give it, no more and no fewer. */
  submodules?: string[];
}

interface Cloned {
  submodules: string[];
  /** The submodules and LFS files that it lacks, in sentences. */
  leftOut: string[];
}

export interface Fetched {
  url: string;
  gitDir: string;
  remote: Remote;
  defaultBranch: string | undefined;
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
  async clone(source: CloneSource, folder: string, signal: AbortSignal): Promise<Cloned> {
    validate(source);
    const destination = path.resolve(folder);
    await fs.mkdir(path.dirname(destination), { recursive: true, mode: 0o700 });
    await this.#cloneOne(source, destination, { remote: this.#options, signal });
    try {
      const real = await fs.realpath(destination);
      return await this.#complete({ url: source.url, folder: real, gitDir: path.join(real, '.git') }, source, signal);
    } catch (error) {
      await remove(destination);
      throw this.#failure(source, error, signal);
    }
  }

  remoteOf(url: string, signal: AbortSignal): Promise<Remote> {
    return Remote.open(url, this.#options, signal);
  }

  /** Runs `work` on the cache of a repository, freshly fetched and under its lock. */
  async withFetched<T>(source: Revision, signal: AbortSignal, work: (fetched: Fetched) => Promise<T>): Promise<T> {
    validate(source);
    await fs.mkdir(this.#options.cacheFolder, { recursive: true, mode: 0o700 });
    return withLock(this.#cacheOf(source.url), signal, async (gitDir) => {
      const remote = await this.remoteOf(source.url, signal);
      const update = () => new CloneCache(gitDir, this.#options.env, signal).update(remote, source);
      const { defaultBranch } = await update().catch(async (error: unknown) => {
        if (signal.aborted || error instanceof TurnFailure) throw error;
        await remove(gitDir);
        return update();
      });
      await fs.utimes(gitDir, new Date(), new Date());
      return work({ url: source.url, gitDir, remote, defaultBranch });
    });
  }

  /** Adds the submodules and LFS files. */
  async #complete(top: Checkout, source: CloneSource, signal: AbortSignal): Promise<Cloned> {
    const { host, secrets } = this.#options;
    // Without `allow_repos`, any commit could name a server of its own, and be sent the token.
    const remoteFor = (url: string): RemoteOptions =>
      host.limits.allowRepos || serverOf(url) === serverOf(top.url)
        ? this.#options
        : { ...this.#options, credentialCommand: undefined, forgeCredentials: undefined };

    const { added, leftOut } = await addSubmodules(top, {
      exactly: source.submodules,
      signal,
      clone: async ({ url, folder }, commit, parent) => {
        await checkLinkedUrl(host, url, parent.url);
        const attempt = () =>
          this.#cloneOne({ url, commit }, folder, { remote: remoteFor(url), signal, isDetached: true });
        await throughHiccups(attempt, signal);
      },
    });
    const pointers: LeftOut[][] = [];
    for (const checkout of [top, ...added]) {
      const lacking = await addLfsFiles(checkout, {
        host,
        signal,
        withCache: (work) => withLock(this.#cacheOf(checkout.url), signal, work),
        openRemote: (url) => Remote.open(url, remoteFor(url), signal),
      });
      pointers.push(lacking.map((file) => ({ ...file, path: path.relative(top.folder, file.path) })));
    }
    const sentences = [
      ...describeLeftOut('The clone leaves out these submodules', leftOut),
      ...describeLeftOut('The clone has only pointers for these LFS files', pointers.flat()),
    ];
    return {
      submodules: added.map(({ folder }) => path.relative(top.folder, folder)),
      leftOut: sentences.map((sentence) => secrets.redact(sentence)),
    };
  }

  /** One repository, without what it links to. */
  async #cloneOne(source: Revision, destination: string, fetching: Fetching): Promise<void> {
    const { signal, isDetached } = fetching;
    const asked = ++this.#clock;
    const gitDir = this.#cacheOf(source.url);
    const cache = new CloneCache(gitDir, this.#options.env, signal);
    await fs.mkdir(destination);

    const fill = async (since: number) => {
      const target = await this.#fetch(cache, source, since, fetching);
      await cache.copyTo(destination, target);
      await fs.utimes(gitDir, new Date(), new Date());
      return target;
    };
    const retryWithoutCache = async (error: unknown) => {
      if (signal.aborted || error instanceof TurnFailure) throw error;
      // Not the server's doing, so the cache may be damaged, or hold the locks of a killed git.
      await Promise.all([gitDir, destination].map(remove));
      return fill(Infinity);
    };
    try {
      const target = await withLock(gitDir, signal, () => fill(asked).catch(retryWithoutCache));
      await cache.checkOut(destination, source.url, isDetached ? { ...target, branch: undefined } : target);
    } catch (error) {
      await remove(destination);
      throw this.#failure(source, error, signal);
    }
  }

  #failure({ url }: Revision, error: unknown, signal: AbortSignal): unknown {
    if (signal.aborted) return signal.reason;
    if (error instanceof TurnFailure) return error;
    const advice = "Check the git server and the worker's disk, and try again.";
    const message = `Cannot clone ${url}. ${advice} ${describeError(error)}`;
    return failure('WorkspaceUnavailable', this.#options.secrets.redact(message));
  }

  #cacheOf(url: string): string {
    return path.join(this.#options.cacheFolder, `${createHash('sha256').update(url).digest('hex')}.git`);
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

  async #fetch(cache: CloneCache, source: Revision, since: number, { remote, signal }: Fetching): Promise<Target> {
    const key = JSON.stringify([source.url, source.ref, source.commit]);
    const last = this.#fetches.get(key);
    if (last && last.began > since) return last.target;
    const began = ++this.#clock;
    const target = await cache.update(await Remote.open(source.url, remote, signal), source);
    this.#fetches.set(key, { began, target });
    return target;
  }
}

const LOCK_POLL_MS = 50;
const HICCUP_DELAYS_MS = [200, 800];
const LONGEST_HICCUP_MS = 10_000;
const MOST_REASONS = 10;

const remove = (folder: string) => fs.rm(folder, { recursive: true, force: true, maxRetries: 3 });

/** The lock's file is empty and stays: removing it would let two processes lock different files of one name. */
const tryLockCache = (gitDir: string) => tryLock(`${gitDir}.lock`);

async function withLock<T>(gitDir: string, signal: AbortSignal, work: (gitDir: string) => Promise<T>): Promise<T> {
  for (;;) {
    signal.throwIfAborted();
    const lock = tryLockCache(gitDir);
    if (lock) return work(gitDir).finally(() => lock.release());
    await sleep(LOCK_POLL_MS);
  }
}

/** A submodule that is left out stays out for the whole thread, which one dropped connection should not decide. */
async function throughHiccups(attempt: () => Promise<void>, signal: AbortSignal): Promise<void> {
  const deadline = performance.now() + LONGEST_HICCUP_MS;
  for (const delayMs of HICCUP_DELAYS_MS) {
    try {
      return await attempt();
    } catch (error) {
      const mayPass = error instanceof TurnFailure && error.error.kind === 'WorkspaceUnavailable';
      if (!mayPass || performance.now() > deadline) throw error;
    }
    await sleep(delayMs, undefined, { signal });
  }
  return attempt();
}

/** One message for each reason. */
function describeLeftOut(opening: string, all: LeftOut[]): string[] {
  const reasons = [...new Set(all.map(({ reason }) => reason))];
  const describe = (chosen: string[], reason: string) => {
    const files = fileListOf(all.filter((each) => chosen.includes(each.reason)).map((each) => each.path));
    return files ? [`${opening}: ${describeFiles(files)}. ${reason}`] : [];
  };
  return [
    ...reasons.slice(0, MOST_REASONS).flatMap((reason) => describe([reason], reason)),
    ...describe(reasons.slice(MOST_REASONS), 'Their reasons vary.'),
  ];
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
