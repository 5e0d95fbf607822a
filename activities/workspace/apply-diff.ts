import fs from 'node:fs/promises';
import path from 'node:path';
import { isWithin } from '../sandbox/host-paths.ts';
import { groupByState } from './file-state.ts';
import { type BytePath, bytesOf, git, type GitOptions, gitPaths, joinPaths, toBytePath } from './git.ts';
import type { ShadowRepository } from './shadow-repository.ts';
import { writeSnapshot } from './write-snapshot.ts';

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
