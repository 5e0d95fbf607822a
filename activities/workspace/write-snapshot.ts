import fs from 'node:fs/promises';
import path from 'node:path';
import { isWithin } from '../sandbox/host-paths.ts';
import { groupByState, versionOf } from './file-state.ts';
import { type BytePath, git, GitError, type GitOptions, gitPaths, joinPaths, toBytePath } from './git.ts';
import { readMetadata } from './repository.ts';
import type { ShadowRepository } from './shadow-repository.ts';
import { copyExcludes, trackedIgnoredFiles, unignoredFiles } from './workspace-files.ts';

const optionsOf = ({ gitDir, workspace }: ShadowRepository): GitOptions => ({ gitDir, workTree: workspace });
const firstTreeFile = ({ gitDir }: ShadowRepository) => path.join(gitDir, 'first-tree');
const mayPassNextTime = (error: unknown) => error instanceof GitError && !error.timedOut;

/** Stores the working files and returns their tree. `excluded` are real paths inside the workspace. */
export async function writeSnapshot(shadow: ShadowRepository, excluded: string[]): Promise<string> {
  const attempt = async (...discarded: string[]) => {
    await Promise.all(discarded.map((name) => fs.rm(path.join(shadow.gitDir, name), { force: true })));
    await updateIndex(shadow, excluded);
    return (await git(['write-tree'], optionsOf(shadow))).toString().trim();
  };
  // The directory has one user at a time, so a lock is a dead process's.
  const locks = ['index.lock', 'nested-index.lock'];
  const tree = await attempt(...locks).catch((error: unknown) => {
    if (!mayPassNextTime(error)) throw error;
    // The indexes are only caches. They may be damaged, or name objects that the user's repository has dropped.
    return attempt(...locks, 'index', 'nested-index');
  });
  if ((await readMetadata(firstTreeFile(shadow))).length === 0) await fs.writeFile(firstTreeFile(shadow), tree);
  return tree;
}

async function updateIndex(shadow: ShadowRepository, excluded: string[]): Promise<void> {
  const options = optionsOf(shadow);
  const hasIndex = await fs.stat(path.join(shadow.gitDir, 'index')).catch(() => undefined);
  await copyExcludes(shadow);
  const listings = [
    unignoredFiles(shadow, excluded),
    trackedIgnoredFiles(shadow),
    hasIndex ? gitPaths(['ls-files', '-z'], options) : Promise.resolve([]),
    hasIndex ? gitPaths(['diff-files', '-z', '--name-only', '--ignore-submodules'], options) : Promise.resolve([]),
  ] as const;
  // No git may still be running when a failure leads to the next attempt.
  await Promise.allSettled(listings);
  const [unignored, trackedIgnored, indexed, modified] = await Promise.all(listings);

  const covered = new Set(unignored);
  const unlisted = indexed.filter((file) => !covered.has(file));
  // A file of the first snapshot stays covered when a new rule ignores it, or it would show as deleted.
  const original = unlisted.length > 0 || !hasIndex ? await firstFiles(shadow) : [];
  const excludedPaths = excluded.map((target) => toBytePath(path.relative(shadow.workspace, target)));
  const exempt = [...new Set([...trackedIgnored, ...original])].filter(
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
  const upToDate = new Set(indexed);
  for (const file of modified) upToDate.delete(file);
  // In the index's order, so that git appends each entry instead of shifting all the others.
  await storeFiles(shadow, [...covered].filter((file) => !upToDate.has(file)).sort());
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
