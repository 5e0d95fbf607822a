// Gives a fresh clone its submodules. `git submodule` never runs: it would fetch from wherever `.gitmodules` says.
import fs from 'node:fs/promises';
import path from 'node:path';
import { describeError, failure, TurnFailure } from '../protocol/errors.ts';
import { isWithin, realPath } from '../sandbox/index.ts';
import { bytesOf, git, GitError, type GitOptions } from './git.ts';
import { readSettings, refusal, resolveUrl } from './linked-urls.ts';
import { GITLINK_MODE, listEntries } from './trees.ts';

const DEEPEST_NESTING = 10;
const MOST_SUBMODULES = 1000;
const CONCURRENT_CLONES = 4;

/** A repository of a fresh clone, which no command has touched yet. All paths are real. */
export interface Checkout {
  url: string;
  folder: string;
  gitDir: string;
}

export const optionsIn = ({ gitDir, folder }: Checkout): GitOptions => ({ gitDir, workTree: folder });

/** Something that a clone lacks, with a sentence that says why. */
export interface LeftOut {
  path: string;
  reason: string;
}

interface SubmoduleOptions {
  /** Clones `commit` into the checkout's folder, or throws if it may not or cannot. */
  clone: (checkout: Checkout, commit: string, parent: Checkout) => Promise<void>;
  /** For a restore, whose checkpoint fits only the same files: the paths of the submodules that the thread has had. */
  exactly: string[] | undefined;
  signal: AbortSignal;
}

interface Gitlink {
  folder: string;
  commit: string;
  /** Undefined if `.gitmodules` does not list it. */
  name: string | undefined;
  url: string | undefined;
  update: string | undefined;
}

export async function addSubmodules(
  top: Checkout,
  { clone, exactly, signal }: SubmoduleOptions,
): Promise<{ added: Checkout[]; leftOut: LeftOut[] }> {
  const added: Checkout[] = [];
  const leftOut: LeftOut[] = [];
  const pathOf = (folder: string) => path.relative(top.folder, folder);
  let count = 0;

  async function add(link: Gitlink, parent: Checkout, siblings: Gitlink[], depth: number) {
    if (exactly && !exactly.includes(pathOf(link.folder))) throw refusal('The thread began without it.');
    if (depth > DEEPEST_NESTING) throw refusal(`It is nested more than ${DEEPEST_NESTING} deep.`);
    if (++count > MOST_SUBMODULES) throw refusal(`A clone has at most ${MOST_SUBMODULES} submodules.`);
    const { name, url } = vet(link, siblings);
    const gitDir = path.join(parent.gitDir, 'modules', name);
    const checkout = { url: resolveUrl(url, parent.url), folder: link.folder, gitDir };
    await fs.rmdir(link.folder);
    try {
      await clone(checkout, link.commit, parent);
    } finally {
      // Without its empty folder, git would report a submodule as deleted.
      await fs.mkdir(link.folder, { recursive: true });
    }
    await absorb(checkout);
    return { name, checkout };
  }

  async function addAllOf(parent: Checkout, depth: number): Promise<void> {
    const links = await gitlinksOf(parent);
    for (let start = 0; start < links.length; start += CONCURRENT_CLONES) {
      const batch = links.slice(start, start + CONCURRENT_CLONES);
      const results = await Promise.allSettled(batch.map((link) => add(link, parent, links, depth)));
      signal.throwIfAborted();
      for (const [index, result] of results.entries()) {
        if (result.status === 'rejected') {
          leaveOut(pathOf(batch[index]?.folder ?? ''), result.reason);
          continue;
        }
        const { name, checkout } = result.value;
        await git(['config', `submodule.${name}.url`, checkout.url], optionsIn(parent));
        await git(['config', `submodule.${name}.active`, 'true'], optionsIn(parent));
        added.push(checkout);
        await addAllOf(checkout, depth + 1);
      }
    }
  }

  function leaveOut(submodule: string, error: unknown): void {
    if (!(error instanceof TurnFailure)) throw error;
    const reason = describeError(error);
    if (!exactly?.includes(submodule)) return void leftOut.push({ path: submodule, reason });
    const kind = error.error.kind === 'WorkspaceInvalid' ? 'WorkspaceInvalid' : 'WorkspaceUnavailable';
    throw failure(kind, `Cannot restore the workspace without its submodule ${JSON.stringify(submodule)}. ${reason}`);
  }

  await addAllOf(top, 1);
  return { added, leftOut };
}

/** The paths come from the index, where git has checked them, and not from `.gitmodules`. */
async function gitlinksOf(parent: Checkout): Promise<Gitlink[]> {
  const entries = [...(await listEntries(['ls-files', '-z', '--stage'], optionsIn(parent)))];
  const links = entries.filter(([, { mode }]) => mode === GITLINK_MODE);
  if (links.length === 0) return [];
  const settings = await readSettings('.gitmodules', optionsIn(parent)).catch((error: unknown) => {
    if (error instanceof GitError && error.exitCode !== undefined) return new Map<string, string>();
    throw error;
  });
  const names = new Map([...settings].map(([key, value]) => [/^submodule\.(.+)\.path$/.exec(key)?.[1], value]));
  return links.map(([bytes, { id: commit }]) => {
    const file = bytesOf(bytes).toString();
    const name = [...names].findLast(([each, value]) => each !== undefined && value === file)?.[0];
    const [url, update] = ['url', 'update'].map((key) => name && settings.get(`submodule.${name}.${key}`));
    return { folder: path.join(parent.folder, file), commit, name, url, update };
  });
}

function vet(link: Gitlink, siblings: Gitlink[]): { name: string; url: string } {
  const { name, url, update, folder } = link;
  if (!name || !url) throw refusal('No valid .gitmodules gives its URL.');
  if (update === 'none') throw refusal('.gitmodules says update = none.');
  // The name becomes a path below `.git/modules`. One inside another's could plant hooks there.
  const isPlain = (segment: string) => !/^\.{0,2}$|[\\\p{Cc}]/u.test(segment) && Buffer.byteLength(segment) <= 255;
  const folded = (text: string) => text.normalize().toLowerCase();
  const isInside = (other: Gitlink) => other !== link && other.name && isWithin(folded(other.name), folded(name));
  if (name.length > 1024 || !name.split('/').every(isPlain) || siblings.some(isInside))
    throw refusal('Its name in .gitmodules is not safe as a path.');
  if (realPath(folder) !== folder) throw refusal('Its path is not a plain folder.');
  return { name, url };
}

/**
 * Moves `.git` into the parent's, where git keeps a submodule's, and where the sandbox makes its configuration read-only.
 * It gets no `core.worktree`, which `git submodule update` would then fail to write again.
 */
async function absorb({ folder, gitDir }: Checkout): Promise<void> {
  const dotGit = path.join(folder, '.git');
  await fs.mkdir(path.dirname(gitDir), { recursive: true });
  await fs.rename(dotGit, gitDir);
  await fs.writeFile(dotGit, `gitdir: ${path.relative(folder, gitDir)}\n`);
}
