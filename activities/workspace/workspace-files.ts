import fs from 'node:fs/promises';
import path from 'node:path';
import { type BytePath, git, GitError, gitPaths, joinPaths, toBytePath } from './git.ts';
import { gitFoldersOf, headCommit, readMetadata } from './repository.ts';

/** What a listing needs to know of a shadow repository. */
interface Scope {
  gitDir: string;
  workspace: string;
  root: string;
  ignoreRoot: string;
}

/** A name that no ignore rule singles out and no project uses. */
const PLACEHOLDER = 'pawl-placeholder-7c1e';

/** Brings the repository's `info/exclude` into our git directory, where git reads it. */
export async function copyExcludes({ gitDir, root, ignoreRoot }: Scope): Promise<void> {
  const folders = await gitFoldersOf(root);
  const rules = folders && ignoreRoot === root ? await readMetadata(path.join(folders.common, 'info/exclude')) : '';
  await fs.writeFile(path.join(gitDir, 'info/exclude'), rules);
}

/** Whether the repository ignores the workspace itself, or tracks nothing in it and ignores whatever is added. */
export async function ignoresWorkspace(scope: Scope): Promise<boolean> {
  const folder = toBytePath(`./${path.relative(scope.root, scope.workspace)}`);
  const options = {
    gitDir: scope.gitDir,
    workTree: scope.root,
    input: joinPaths([folder, `${folder}/${PLACEHOLDER}`]),
  };
  const ignored = await gitPaths(['check-ignore', '--no-index', '-z', '--stdin'], options).catch((error: unknown) => {
    if (error instanceof GitError && error.exitCode === 1) return [] as BytePath[];
    throw error;
  });
  return ignored.includes(folder) || (ignored.length > 0 && (await trackedFiles(scope, [])).length === 0);
}

/** Includes the tracked files that ignore rules match. They may no longer exist. */
export const trackedIgnoredFiles = (scope: Scope): Promise<BytePath[]> =>
  trackedFiles(scope, ['--ignored', '--exclude-standard']);

/** Reads the user's index as data, under our own configuration. */
async function trackedFiles({ gitDir, workspace, root }: Scope, filter: string[]): Promise<BytePath[]> {
  const folders = await gitFoldersOf(root);
  if (!folders) return [];
  const options = { gitDir, workTree: root, cwd: workspace };
  const indexFile = path.join(folders.own, 'index');
  if (!(await fs.stat(indexFile).catch(() => undefined))?.isFile()) return [];
  try {
    return await gitPaths(['ls-files', '-z', '--cached', ...filter], { ...options, indexFile });
  } catch {
    // A split index cannot be read from another git directory, and a broken one must not stop the snapshot.
    const head = await headCommit(folders);
    return head ? gitPaths(['ls-tree', '-z', '-r', '--name-only', head], options).catch(() => []) : [];
  }
}

/** Files and links that no rule ignores, relative to the workspace, those of nested repositories included. */
export async function unignoredFiles(scope: Scope, excluded: string[]): Promise<BytePath[]> {
  const { gitDir, workspace, ignoreRoot } = scope;
  const options = { gitDir, workTree: ignoreRoot, cwd: workspace, indexFile: path.join(gitDir, 'nested-index') };
  const patterns = excluded.map(
    (target) => `--exclude=/${path.relative(ignoreRoot, target).replace(/[\\*?[ ]/g, '\\$&')}`,
  );
  const entered = new Set<BytePath>();
  for (;;) {
    const listed = await gitPaths(['ls-files', '-z', '--others', '--exclude-standard', ...patterns], options);
    const nested = listed.filter((file) => file.endsWith('/') && !entered.has(file));
    if (nested.length === 0) return listed.filter((file) => !file.endsWith('/'));
    // Git stops at a nested repository unless the index has an entry below it. This index holds only such entries.
    const blob = (await git(['hash-object', '--stdin'], options)).toString().trim();
    const prefix = toBytePath(path.relative(ignoreRoot, workspace));
    const entries = nested.map((folder) => `100644 ${blob}\t${path.join(prefix, folder, PLACEHOLDER)}`);
    await git(['update-index', '-z', '--index-info'], { ...options, input: joinPaths(entries) });
    for (const folder of nested) entered.add(folder);
  }
}
