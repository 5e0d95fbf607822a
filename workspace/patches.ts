import fs from 'node:fs/promises';
import path from 'node:path';
import { isWithin } from '../sandbox/index.ts';
import { bytesOf, git, gitPaths, joinPaths, toBytePath, type BytePath, type GitOptions } from './git.ts';
import { groupByState, type ShadowRepository } from './shadow-repository.ts';
import { writeSnapshot } from './snapshots.ts';

export interface TreeDiff {
  /** For `git apply`. */
  patch: Buffer;
  truncated: boolean;
  /** All of them, also when the patch is truncated. */
  changedFiles: string[];
}

const FILE_HEADER = '\ndiff --git ';
/** Enough to read past the limit the whole of a header that starts on it. */
const LOOKAHEAD_BYTES = 64 * 1024;

export async function diffTrees(
  shadow: ShadowRepository,
  from: string,
  to: string,
  maxBytes: number,
): Promise<TreeDiff> {
  if (from === to) return { patch: Buffer.alloc(0), truncated: false, changedFiles: [] };
  const folder = path.relative(shadow.root, shadow.workspace);
  const prefix = folder && `${folder}/`;
  const diff = (...format: string[]) => ['diff-tree', '-r', '--no-renames', ...format, '--end-of-options', from, to];
  const options = { gitDir: shadow.gitDir };
  const [names, patch] = await Promise.all([
    gitPaths(diff('-z', '--name-only'), options),
    git(
      diff('--patch', '--binary', `--src-prefix=a/${prefix}`, `--dst-prefix=b/${prefix}`),
      options,
      maxBytes + LOOKAHEAD_BYTES,
    ),
  ]);
  const truncated = patch.length > maxBytes;
  return {
    patch: truncated ? patch.subarray(0, cutPoint(patch, maxBytes)) : patch,
    truncated,
    changedFiles: names.map((name) => prefix + bytesOf(name).toString()),
  };
}

/** After the last whole file that fits, or else after the last whole line. */
function cutPoint(patch: Buffer, maxBytes: number): number {
  const startBefore = (marker: string, limit: number) => (limit > 0 ? patch.lastIndexOf(marker, limit - 1) + 1 : 0);
  const headerAt = (start: number) => patch.subarray(start, patch.indexOf('\n', start));
  const last = startBefore(FILE_HEADER, maxBytes);
  const previous = startBefore(FILE_HEADER, last - 1);
  // A file that became a link has two sections, and the first alone would delete it.
  if (last > 0) return headerAt(previous).equals(headerAt(last)) ? previous : last;
  return startBefore('\n', maxBytes);
}

const store = (files: BytePath[], options: GitOptions) =>
  git(['update-index', '--add', '--replace', '-z', '--stdin'], { ...options, input: joinPaths(files) });

/** Applies a result of `diffTrees` to the working files. `excluded` are real paths inside the workspace. */
export async function applyDiff(shadow: ShadowRepository, patch: Buffer, excluded: string[]): Promise<void> {
  const { gitDir, root, workspace } = shadow;
  const apply = ['apply', '--whitespace=nowarn'];
  const withPatch = { gitDir, workTree: root, input: patch };
  const counts = await gitPaths([...apply, '--numstat', '-z'], withPatch);
  const named = counts.map((line) => path.join(toBytePath(root), line.replace(/^\S+\t\S+\t/, '')));
  const isIn = (file: BytePath) => (folder: string) => isWithin(toBytePath(folder), file);
  if (named.some((file) => !isIn(file)(workspace) || excluded.some(isIn(file))))
    throw new Error('The patch names a file that is not part of the workspace.');
  await git([...apply, '--check'], withPatch);

  const files = [...new Set(named)].map((file) => path.relative(toBytePath(workspace), file));
  const present = async () => (await groupByState(workspace, files)).storable;
  const options = { gitDir, workTree: workspace };
  const scratch = { ...options, indexFile: path.join(gitDir, 'apply-index') };
  const firstTreeFile = path.join(gitDir, 'first-tree');
  await writeSnapshot(shadow, excluded);
  await Promise.all(['', '.lock'].map((suffix) => fs.rm(scratch.indexFile + suffix, { force: true })));
  await store(await present(), scratch);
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
  await git(['read-tree', await fs.readFile(firstTreeFile, 'utf8')], scratch);
  await store(written, scratch);
  await fs.writeFile(firstTreeFile, (await git(['write-tree'], scratch)).toString().trim());
  await store(written, options);
}
