import { existsSync } from 'node:fs';
import { failure } from '../protocol/errors.ts';
import { runProgram } from '../sandbox/index.ts';
import { isolatedEnvironment } from './git-environment.ts';
import type { Listing, Remote } from './remote.ts';

export interface Revision {
  url: string;
  ref?: string;
  /** For a restore or a submodule: checked out wherever `ref` points now. */
  commit?: string;
}

/** What to check out. */
export interface Target {
  commit: string;
  branch: string | undefined;
  defaultBranch: string | undefined;
}

const BRANCHES = 'refs/heads/';
const TAGS = '+refs/tags/*:refs/tags/*';
/** Holds a ref that is neither branch nor tag. */
const OTHER = 'refs/pawl/other';

export const isCommitId = (text: string): boolean => /^([\da-f]{40}|[\da-f]{64})$/i.test(text);

const formatOf = (id: string) => `--object-format=${id.length === 64 ? 'sha256' : 'sha1'}`;

/** A branch wins over a tag of its name, as in `git clone --branch`. */
export function findRef({ refs, defaultBranch }: Listing, ref = 'HEAD'): string | undefined {
  if (isCommitId(ref)) return undefined;
  if (ref === 'HEAD' && defaultBranch && refs.has(ref)) return BRANCHES + defaultBranch;
  return [ref, BRANCHES + ref, `refs/tags/${ref}`, `refs/${ref}`].find((name) => refs.has(name));
}

/** The bare copy of one repository, for one clone. The caller holds its lock. */
export class CloneCache {
  readonly #gitDir: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #signal: AbortSignal;

  constructor(gitDir: string, env: NodeJS.ProcessEnv, signal: AbortSignal) {
    this.#gitDir = gitDir;
    this.#env = isolatedEnvironment(env);
    this.#signal = signal;
  }

  async update(remote: Remote, { url, ref, commit }: Revision): Promise<Target> {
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
    if (!existsSync(this.#gitDir))
      await this.#git('/', 'init', '--bare', '--template=', '--initial-branch=main', formatOf(anyId), this.#gitDir);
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
