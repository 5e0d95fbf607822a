import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { BoundedDiff } from '../protocol/hosts.ts';
import { isWithin, realPathOr } from '../sandbox/index.ts';
import { convertTrees } from './conversion.ts';
import { boundedDiff, nameOf } from './diff.ts';
import { bytesOf, git, GitError, gitPaths, joinPaths, toBytePath, type BytePath, type GitOptions } from './git.ts';
import { STUB_MODE, stubsFor } from './large-files.ts';
import { asPointers, findLfsFiles, lfsEntriesFor, withOldPointers } from './lfs-snapshots.ts';
import { gitFoldersOf, headCommit, readMetadata, repositoryRoot } from './repository.ts';
import {
  copyExcludes,
  groupByState,
  openShadowRepository,
  trackedIgnoredFiles,
  unignoredFiles,
  versionOf,
  type ShadowRepository,
} from './shadow-repository.ts';
import { submoduleFiles } from './submodule-files.ts';
import { changesBetween, listEntries, scratchIndex, setEntries, writeTree, type Entry } from './trees.ts';

interface SnapshotOptions {
  /** A git directory of pawl's own, created on first use. One instance may use it at a time. */
  gitDir: string;
  workspace: string;
  /** Absolute paths to leave out. One that holds the whole workspace has no effect. */
  exclude?: string[];
  /** The workspace is a clone of pawl's own, which no command has touched before the first snapshot. */
  isClone?: boolean;
}

/** Records a workspace's files as git trees, without the user's index, configuration or attributes. */
export class Snapshots {
  readonly #options: SnapshotOptions;
  #shadow: ShadowRepository | undefined;
  /** The files that the latest snapshot did not copy. */
  #stubs: BytePath[] = [];
  #queue: Promise<unknown> = Promise.resolve();

  constructor(options: SnapshotOptions) {
    this.#options = options;
  }

  /** The repository's HEAD, or null without a repository or a commit. Shares no state, so it waits for no other call. */
  async baseCommit(): Promise<string | null> {
    const root = await repositoryRoot(await realPathOr(this.#options.workspace));
    const folders = root && (await gitFoldersOf(root));
    return folders ? headCommit(folders) : null;
  }

  /** The id of a tree that holds the working files as they are now. */
  take(): Promise<string> {
    return this.#enqueue(async (shadow) => {
      const { tree, stubs } = await writeSnapshot(shadow, await this.#excludedFrom(shadow));
      this.#stubs = stubs;
      return tree;
    });
  }

  /** The change of the working bytes between two results of `take`, without the files that are too large. `tree` is what it leads to. */
  rawDiff(from: string, to: string, maxBytes: number): Promise<BoundedDiff & { tree: string }> {
    return this.#enqueue((shadow) => boundedDiff(shadow, from, to, maxBytes));
  }

  /** The change as git would give it in a checkout of `baseCommit`, without the files that are too large. */
  gitDiff(
    from: string,
    to: string,
    baseCommit: string | null,
    maxBytes: number,
  ): Promise<BoundedDiff & { tree: string; isRaw: boolean }> {
    return this.#enqueue(async (shadow) => {
      const converted = await convertTrees(shadow, from, to, baseCommit);
      const before = await withOldPointers(shadow, converted.from, converted.to);
      const diff = await boundedDiff(shadow, before, converted.to, maxBytes);
      const isRaw = before === from && converted.to === to;
      const changedFiles = isRaw
        ? diff.changedFiles
        : (await changesBetween(shadow, from, to)).map(({ file }) => nameOf(shadow, file));
      const omitted = [...new Set([...diff.omitted, ...this.#stubs.map((file) => nameOf(shadow, file))])];
      return { ...diff, changedFiles, omitted, isRaw };
    });
  }

  /** The tree that `patches` make of `tree`. No working file is touched. */
  treeAfter(tree: string, patches: Buffer[]): Promise<string> {
    return this.#enqueue(async (shadow) => {
      const options = await scratchIndex(shadow, tree);
      for (const input of patches.filter(({ length }) => length > 0))
        await git(['apply', '--cached', '--whitespace=nowarn'], { ...options, input });
      return writeTree(options);
    });
  }

  /** Stores the versions of each file as deltas of one another. It drops nothing, and other work may go on meanwhile. */
  async compact(): Promise<void> {
    const { gitDir } = this.#options;
    // No ref leads to a snapshot, and git packs such objects only where there is a pack already. An empty one will do.
    await git(['pack-objects', '-q', 'objects/pack/pack'], { gitDir, input: Buffer.alloc(0) });
    await git(['repack', '-a', '-d', '-l', '-n', '-q', '--keep-unreachable', '--threads=1'], { gitDir });
  }

  /** Applies a whole result of `rawDiff` to the working files, or throws and leaves them as they were. */
  async apply(patch: Buffer): Promise<void> {
    if (patch.length === 0) return;
    await this.#enqueue(async (shadow) => applyDiff(shadow, patch, await this.#excludedFrom(shadow)));
  }

  async #excludedFrom({ gitDir, workspace }: ShadowRepository): Promise<string[]> {
    const excluded = await Promise.all([gitDir, ...(this.#options.exclude ?? [])].map(realPathOr));
    return excluded.filter((target) => target !== workspace && isWithin(workspace, target));
  }

  #enqueue<T>(work: (shadow: ShadowRepository) => Promise<T>): Promise<T> {
    const result = this.#queue.then(async () => {
      const { gitDir, workspace, isClone } = this.#options;
      this.#shadow ??= await openShadowRepository(await realPathOr(gitDir), await realPathOr(workspace), isClone);
      return work(this.#shadow);
    });
    this.#queue = result.catch(() => undefined);
    return result;
  }
}

const optionsOf = ({ gitDir, workspace }: ShadowRepository): GitOptions => ({ gitDir, workTree: workspace });
const firstTreeFile = ({ gitDir }: ShadowRepository) => path.join(gitDir, 'first-tree');
const mayPassNextTime = (error: unknown) => error instanceof GitError && !error.timedOut;

/** Stores the working files and returns their tree. `excluded` are real paths inside the workspace. */
async function writeSnapshot(
  shadow: ShadowRepository,
  excluded: string[],
): Promise<{ tree: string; stubs: BytePath[] }> {
  const attempt = async (...discarded: string[]) => {
    await Promise.all(discarded.map((name) => fs.rm(path.join(shadow.gitDir, name), { force: true })));
    const stubs = await updateIndex(shadow, excluded);
    return { tree: await writeTree(optionsOf(shadow)), stubs };
  };
  // The directory has one user at a time, so a lock is a dead process's.
  const locks = ['index.lock', 'nested-index.lock'];
  const snapshot = await attempt(...locks).catch((error: unknown) => {
    if (!mayPassNextTime(error)) throw error;
    // The indexes are only caches. They may be damaged, or name objects that the user's repository has dropped.
    return attempt(...locks, 'index', 'nested-index');
  });
  if ((await readMetadata(firstTreeFile(shadow))).length === 0)
    await fs.writeFile(firstTreeFile(shadow), snapshot.tree);
  return snapshot;
}

/** Returns the files that it has only a stub of. */
async function updateIndex(shadow: ShadowRepository, excluded: string[]): Promise<BytePath[]> {
  const options = optionsOf(shadow);
  const hasIndex = await fs.stat(path.join(shadow.gitDir, 'index')).catch(() => undefined);
  await copyExcludes(shadow);
  const listings = [
    unignoredFiles(shadow, excluded),
    trackedIgnoredFiles(shadow),
    submoduleFiles(shadow),
    hasIndex ? listEntries(['ls-files', '-z', '--stage'], options) : Promise.resolve(new Map<BytePath, Entry>()),
    hasIndex ? gitPaths(['diff-files', '-z', '--name-only', '--ignore-submodules'], options) : Promise.resolve([]),
  ] as const;
  // No git may still be running when a failure leads to the next attempt.
  await Promise.allSettled(listings);
  const [unignored, trackedIgnored, submodules, indexed, modified] = await Promise.all(listings);

  const covered = new Set(unignored);
  const unlisted = [...indexed.keys()].filter((file) => !covered.has(file));
  // A file of the first snapshot stays covered when a new rule ignores it, or it would show as deleted.
  const original = unlisted.length > 0 || !hasIndex ? await firstFiles(shadow) : [];
  const excludedPaths = excluded.map((target) => toBytePath(path.relative(shadow.workspace, target)));
  const exempt = [...new Set([...trackedIgnored, ...submodules.tracked, ...submodules.untracked, ...original])].filter(
    (file) => !covered.has(file) && !excludedPaths.some((folder) => isWithin(folder, file)),
  );
  for (const file of (await groupByState(shadow.workspace, exempt)).storable) covered.add(file);

  // What can no longer be read keeps its last known content.
  const left = await groupByState(
    shadow.workspace,
    unlisted.filter((file) => !covered.has(file)),
  );
  const removed = [...left.absent, ...left.storable];
  if (removed.length > 0) {
    await git(['update-index', '--force-remove', '-z', '--stdin'], { ...options, input: joinPaths(removed) });
  }
  const changed = new Set(modified);
  const wasStub = (file: BytePath) => indexed.get(file)?.mode === STUB_MODE;
  const due = [...covered].filter((file) => !indexed.has(file) || changed.has(file) || wasStub(file));
  if (!existsSync(firstTreeFile(shadow))) await findLfsFiles(shadow, due);
  const inLfs = await lfsEntriesFor(shadow, due);
  const stubs = await stubsFor(
    shadow,
    due.filter((file) => !inLfs.has(file)),
    indexed,
    submodules.tracked,
  );
  const uncopied = new Map([...inLfs, ...stubs]);
  await setEntries(
    [...uncopied].filter(([file, entry]) => !isDeepStrictEqual(indexed.get(file), entry)),
    options,
  );
  // In the index's order, so that git appends each entry instead of shifting all the others.
  await storeFiles(shadow, due.filter((file) => !uncopied.has(file)).sort());
  return [...uncopied].filter(([, { mode }]) => mode === STUB_MODE).map(([file]) => file);
}

async function firstFiles(shadow: ShadowRepository): Promise<BytePath[]> {
  const tree = (await readMetadata(firstTreeFile(shadow))).toString();
  return tree ? gitPaths(['ls-tree', '-z', '-r', '--name-only', tree], optionsOf(shadow)).catch(() => []) : [];
}

/** Git gives up on all files if one cannot be read, or changes under it. Narrow down to that one and leave it be. */
async function storeFiles(shadow: ShadowRepository, files: BytePath[]): Promise<void> {
  if (files.length === 0) return;
  const only = files.length === 1 ? files[0] : undefined;
  const version = only && (await versionOf(shadow.workspace, only));
  try {
    const options = { ...optionsOf(shadow), input: joinPaths(files) };
    await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], options);
  } catch (error) {
    if (!mayPassNextTime(error)) throw error;
    // A file that shrinks under git's memory map kills it with the lock held.
    await fs.rm(path.join(shadow.gitDir, 'index.lock'), { force: true });
    const { storable } = await groupByState(shadow.workspace, files);
    if (storable.length < files.length) return storeFiles(shadow, storable);
    if (only) {
      if (version && version === (await versionOf(shadow.workspace, only))) throw error;
      return;
    }
    await storeFiles(shadow, files.slice(0, files.length >> 1));
    await storeFiles(shadow, files.slice(files.length >> 1));
  }
}

const addToIndex = (files: BytePath[], options: GitOptions) =>
  git(['update-index', '--add', '--replace', '-z', '--stdin'], { ...options, input: joinPaths(files) });

/** Applies a patch to the working files. `excluded` are real paths inside the workspace. */
async function applyDiff(shadow: ShadowRepository, patch: Buffer, excluded: string[]): Promise<void> {
  const { gitDir, root, workspace } = shadow;
  const apply = ['apply', '--whitespace=nowarn'];
  const withPatch = { gitDir, workTree: root, input: patch };
  const counts = await gitPaths([...apply, '--numstat', '-z'], withPatch);
  const named = counts.map((line) => path.join(toBytePath(root), line.replace(/^\S+\t\S+\t/, '')));
  const isIn = (file: BytePath) => (folder: string) => isWithin(toBytePath(folder), file);
  if (named.some((file) => !isIn(file)(workspace) || excluded.some(isIn(file))))
    throw new Error('The patch names a file that is not part of the workspace.');

  const files = [...new Set(named)].map((file) => path.relative(toBytePath(workspace), file));
  const present = async () => (await groupByState(workspace, files)).storable;
  const options = optionsOf(shadow);
  const scratch = { ...options, indexFile: path.join(gitDir, 'apply-index') };
  await writeSnapshot(shadow, excluded);
  await Promise.all(['', '.lock'].map((suffix) => fs.rm(scratch.indexFile + suffix, { force: true })));
  await asPointers(shadow, files, async () => {
    await git([...apply, '--check'], withPatch);
    await addToIndex(await present(), scratch);
    // A file can take the place of a submodule only once that folder is empty.
    for (const submodule of (await submoduleFiles(shadow)).roots) {
      if (named.some((file) => isWithin(file, toBytePath(submodule)))) await fs.rm(path.join(submodule, '.git'));
    }
    try {
      await git(apply, withPatch);
    } catch (error) {
      // The check does not foresee a write that fails, such as that of a file over a folder with ignored files.
      for (const file of await present()) await fs.rm(bytesOf(path.join(toBytePath(workspace), file)), { force: true });
      await git(['checkout-index', '--all', '--force'], scratch);
      throw error;
    }

    // Snapshots keep covering the files of the first tree, ignored or not. The patch's files join them.
    const written = await present();
    await git(['read-tree', await fs.readFile(firstTreeFile(shadow), 'utf8')], scratch);
    await addToIndex(written, scratch);
    await fs.writeFile(firstTreeFile(shadow), await writeTree(scratch));
    await addToIndex(written, options);
  });
}
