import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { describeError, failure, TurnFailure } from '../protocol/errors.ts';
import { refSchema, repositoryUrlSchema } from '../protocol/repository.ts';
import { runProgram, tryLock, type Lock } from '../sandbox/index.ts';
import { isolatedEnvironment } from './git-environment.ts';
import { Remote, type Listing, type RemoteOptions } from './remote.ts';

interface ClonesOptions extends RemoteOptions {
  cacheFolder: string;
}

interface CloneSource {
  url: string;
  ref?: string;
  /** For a restore: checked out wherever `ref` points now. */
  commit?: string;
}

/** What to check out. */
interface Target {
  commit: string;
  branch: string | undefined;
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
    const retryWithoutCache = async (error: unknown) => {
      if (signal.aborted || error instanceof TurnFailure) throw error;
      // Not the server's doing, so the cache may be damaged, or hold the locks of a killed git.
      await Promise.all([gitDir, destination].map(remove));
      return fill(Infinity);
    };
    try {
      const lock = await lockCache(gitDir, signal);
      const target = await fill(asked)
        .catch(retryWithoutCache)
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

const BRANCHES = 'refs/heads/';
const TAGS = '+refs/tags/*:refs/tags/*';
/** Holds a ref that is neither branch nor tag. */
const OTHER = 'refs/pawl/other';

const isCommitId = (text: string): boolean => /^([\da-f]{40}|[\da-f]{64})$/i.test(text);

const formatOf = (id: string) => `--object-format=${id.length === 64 ? 'sha256' : 'sha1'}`;

/** A branch wins over a tag of its name, as in `git clone --branch`. */
function findRef({ refs, defaultBranch }: Listing, ref = 'HEAD'): string | undefined {
  if (isCommitId(ref)) return undefined;
  if (ref === 'HEAD' && defaultBranch && refs.has(ref)) return BRANCHES + defaultBranch;
  return [ref, BRANCHES + ref, `refs/tags/${ref}`, `refs/${ref}`].find((name) => refs.has(name));
}

/** The bare copy of one repository, for one clone. The caller holds its lock. */
class CloneCache {
  readonly #gitDir: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #signal: AbortSignal;

  constructor(gitDir: string, env: NodeJS.ProcessEnv, signal: AbortSignal) {
    this.#gitDir = gitDir;
    this.#env = isolatedEnvironment(env);
    this.#signal = signal;
  }

  async update(remote: Remote, { url, ref, commit }: CloneSource): Promise<Target> {
    const listing = await remote.list(ref ? [ref] : commit ? ['refs/heads/*'] : []);
    const name = findRef(listing, ref);
    const wanted = commit ?? (name ? undefined : ref);
    const missing = () => {
      const what = commit
        ? `commit ${commit}`
        : ref
          ? `branch, tag or commit "${ref}"`
          : 'default branch with a commit';
      return failure('WorkspaceInvalid', `${url} has no ${what}. Push it, or name another with --ref.`);
    };
    if (!name && !/^[\da-f]{4,64}$/i.test(wanted ?? '')) throw missing();

    const anyId = [...listing.refs.values()][0] ?? wanted ?? '';
    if (!existsSync(this.#gitDir)) await this.#git('/', 'init', '--bare', '--template=', formatOf(anyId), this.#gitDir);
    const isOther = name !== undefined && !/^refs\/(heads|tags)\//.test(name);
    await remote.fetch(this.#gitDir, ['+refs/heads/*:refs/heads/*', TAGS, ...(isOther ? [`+${name}:${OTHER}`] : [])]);
    const revision = wanted ?? (isOther ? OTHER : (name ?? ''));
    let found = await this.#commitOf(revision);
    if (!found && isCommitId(revision)) {
      await remote.fetch(this.#gitDir, [`+${revision}:${OTHER}`]);
      found = await this.#commitOf(revision);
    }
    if (!found) {
      // Tells a commit that is not there from a damaged cache, for which this throws.
      if (name && !commit) await this.#inCache('cat-file', '-e', `${revision}^{}`);
      throw missing();
    }
    await this.#inCache('gc', '--auto', '--quiet');
    const branch = name?.startsWith(BRANCHES) ? name.slice(BRANCHES.length) : undefined;
    return { commit: found, branch, defaultBranch: listing.refs.has('HEAD') ? listing.defaultBranch : undefined };
  }

  /** Fetches instead of copying files: that checks each object, and leaves out what origin no longer has. */
  async copyTo(folder: string, { commit }: Target): Promise<void> {
    await this.#git('/', 'init', '--template=', '--initial-branch=main', formatOf(commit), folder);
    const refspecs = ['+refs/heads/*:refs/remotes/origin/*', TAGS, commit];
    const flags = ['--quiet', '--update-shallow', '--no-write-fetch-head', '--no-recurse-submodules'];
    // A reflog would name the cache.
    await this.#git(folder, '-c', 'core.logAllRefUpdates=false', 'fetch', ...flags, this.#gitDir, ...refspecs);
  }

  /** Needs no lock. */
  async checkOut(folder: string, url: string, { commit, branch, defaultBranch }: Target): Promise<void> {
    const git = (...args: string[]) => this.#git(folder, ...args);
    await git('remote', 'add', 'origin', url);
    if (defaultBranch) await git('symbolic-ref', 'refs/remotes/origin/HEAD', `refs/remotes/origin/${defaultBranch}`);
    await git('checkout', '--quiet', ...(branch ? ['-B', branch] : ['--detach']), commit, '--');
    if (branch) await git('branch', `--set-upstream-to=refs/remotes/origin/${branch}`);
  }

  async #commitOf(revision: string): Promise<string | undefined> {
    const found = await this.#inCache('rev-parse', '--verify', '--quiet', `${revision}^{commit}`).catch(
      () => undefined,
    );
    this.#signal.throwIfAborted();
    return found;
  }

  #inCache(...args: string[]): Promise<string> {
    return this.#git('/', `--git-dir=${this.#gitDir}`, ...args);
  }

  async #git(cwd: string, ...args: string[]): Promise<string> {
    const { ok, stdout, stderr } = await runProgram(['git', ...args], { cwd, env: this.#env, signal: this.#signal });
    if (!ok) throw new Error(stderr.trim().slice(-1000) || 'git failed');
    return stdout.trim();
  }
}
