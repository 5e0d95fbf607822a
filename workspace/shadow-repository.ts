import { existsSync, type Stats } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { errorCodeOf } from '../protocol/errors.ts';
import { gitFoldersIn } from '../sandbox/index.ts';
import { bytesOf, git, GitError, gitPaths, joinPaths, toBytePath, type BytePath } from './git.ts';
import {
  gitFoldersOf,
  headCommit,
  objectFormatOf,
  readMetadata,
  repositoryRoot,
  type GitFolders,
} from './repository.ts';

const layoutSchema = z.object({
  /** The repository's root, or the workspace if there is none. Diffs name paths from here. */
  root: z.string(),
  /** The top folder whose ignore rules count. */
  ignoreRoot: z.string(),
  /** Whether a submodule's index says which of its files count. Snapshots that began without that stay so. */
  knowsSubmodules: z.boolean().default(false),
});

/** A git directory of pawl's own whose work tree is the workspace. All paths are real. */
export interface ShadowRepository extends z.infer<typeof layoutSchema> {
  gitDir: string;
  workspace: string;
  objectFormat: 'sha1' | 'sha256';
}

/** What a diff puts before a path of the workspace. */
export const prefixOf = ({ root, workspace }: ShadowRepository) =>
  root === workspace ? '' : `${path.relative(root, workspace)}/`;

/** This file outranks every `.gitattributes`, so content is stored and compared raw. */
export const RAW_ATTRIBUTES = '* -text !eol !crlf !filter !ident !working-tree-encoding !diff\n';

export const configFor = (objectFormat: string) => `[core]
repositoryFormatVersion = 1
fileMode = true
protectNTFS = false
protectHFS = false
compression = 1
bigFileThreshold = 32m
[extensions]
${objectFormat === 'sha1' ? '' : `objectFormat = ${objectFormat}`}
`;

/** The layout is fixed on first use, so that a later `git init` does not change what the snapshots cover. */
export async function openShadowRepository(
  gitDir: string,
  workspace: string,
  isClone = false,
): Promise<ShadowRepository> {
  const layoutFile = path.join(gitDir, 'layout.json');
  const saved = await readMetadata(layoutFile);
  const ownFormat = () => objectFormatOf({ own: gitDir, common: gitDir });
  if (saved.length > 0)
    return { gitDir, workspace, objectFormat: await ownFormat(), ...layoutSchema.parse(JSON.parse(saved.toString())) };

  const root = (await repositoryRoot(workspace)) ?? workspace;
  await initialize(gitDir, await gitFoldersOf(root), isClone);
  const shadow = { gitDir, workspace, root, ignoreRoot: root, knowsSubmodules: true, objectFormat: await ownFormat() };
  if (root !== workspace) {
    await copyExcludes(shadow);
    if (await ignoresWorkspace(shadow)) shadow.ignoreRoot = workspace;
  }
  // Last, and whole or not at all: its presence says that the directory is complete.
  await fs.writeFile(`${layoutFile}.new`, JSON.stringify(layoutSchema.parse(shadow)));
  await fs.rename(`${layoutFile}.new`, layoutFile);
  return shadow;
}

/** What `git init` would make, without the process and its templates. It has `refs` and a HEAD beside what is given. */
export async function writeGitDir(
  gitDir: string,
  folders: string[],
  files: Record<string, string | Buffer>,
): Promise<void> {
  await Promise.all(['refs', ...folders].map((name) => fs.mkdir(path.join(gitDir, name), { recursive: true })));
  const entries = Object.entries({ HEAD: 'ref: refs/heads/unused\n', ...files });
  await Promise.all(entries.map(([name, text]) => fs.writeFile(path.join(gitDir, name), text)));
}

async function initialize(gitDir: string, source: GitFolders | undefined, isClone: boolean): Promise<void> {
  await fs.mkdir(gitDir, { recursive: true, mode: 0o700 });
  const borrowed = source && (isClone ? await keepPacks(source, gitDir) : path.join(source.common, 'objects'));
  await writeGitDir(gitDir, ['objects/info', 'info'], {
    config: configFor(source ? await objectFormatOf(source) : 'sha1'),
    'info/attributes': RAW_ATTRIBUTES,
    'objects/info/alternates': borrowed ? `${JSON.stringify(borrowed)}\n` : '',
  });
}

/** Commands may prune a clone's objects, or remove its `.git`. Links to the packs that it came with outlast that. */
async function keepPacks({ common }: GitFolders, gitDir: string): Promise<string> {
  const objects = path.join(gitDir, 'cloned-objects');
  await fs.rm(objects, { recursive: true, force: true });
  await fs.mkdir(path.join(objects, 'pack'), { recursive: true });
  const format = await objectFormatOf({ own: common, common });
  for (const folder of gitFoldersIn(common)) {
    if ((await objectFormatOf({ own: folder, common: folder })) !== format) continue;
    for (const name of await fs.readdir(path.join(folder, 'objects/pack')).catch(() => [])) {
      const [pack, kept] = [path.join(folder, 'objects/pack', name), path.join(objects, 'pack', name)];
      // Two submodules of one repository have the same pack.
      if (!existsSync(kept)) await fs.link(pack, kept).catch(() => fs.copyFile(pack, kept));
    }
  }
  return objects;
}

/** A name that no ignore rule singles out and no project uses. */
const PLACEHOLDER = 'pawl-placeholder-7c1e';

/** Brings the repository's `info/exclude` into our git directory, where git reads it. */
export async function copyExcludes({ gitDir, root, ignoreRoot }: ShadowRepository): Promise<void> {
  const folders = await gitFoldersOf(root);
  const rules = folders && ignoreRoot === root ? await readMetadata(path.join(folders.common, 'info/exclude')) : '';
  await fs.writeFile(path.join(gitDir, 'info/exclude'), rules);
}

/** Whether the repository ignores the workspace itself, or tracks nothing in it and ignores whatever is added. */
async function ignoresWorkspace(shadow: ShadowRepository): Promise<boolean> {
  const folder = toBytePath(`./${path.relative(shadow.root, shadow.workspace)}`);
  const options = {
    gitDir: shadow.gitDir,
    workTree: shadow.root,
    input: joinPaths([folder, `${folder}/${PLACEHOLDER}`]),
  };
  const ignored = await gitPaths(['check-ignore', '--no-index', '-z', '--stdin'], options).catch((error: unknown) => {
    if (error instanceof GitError && error.exitCode === 1) return [] as BytePath[];
    throw error;
  });
  return ignored.includes(folder) || (ignored.length > 0 && (await trackedFiles(shadow, [])).length === 0);
}

/** Includes the tracked files that ignore rules match. They may no longer exist. */
export const trackedIgnoredFiles = (shadow: ShadowRepository): Promise<BytePath[]> =>
  trackedFiles(shadow, ['--ignored', '--exclude-standard']);

/** Reads the user's index as data, under our own configuration. */
export async function trackedFiles(
  { gitDir, workspace, root }: ShadowRepository,
  filter: string[],
): Promise<BytePath[]> {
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
export async function unignoredFiles(shadow: ShadowRepository, excluded: string[]): Promise<BytePath[]> {
  const { gitDir, workspace, ignoreRoot } = shadow;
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

/** `absent` is also whatever git cannot store under the name: a folder, a socket, a file behind a link. */
type FileState = 'storable' | 'unreadable' | 'absent';

const CONCURRENT_CHECKS = 256;

const absolute = (workspace: string, file: BytePath) => `${toBytePath(workspace).replace(/\/$/, '')}/${file}`;

async function stateOf(file: BytePath): Promise<FileState> {
  try {
    const stats = await fs.lstat(bytesOf(file));
    if (!stats.isFile() && !stats.isSymbolicLink()) return 'absent';
    const folder = bytesOf(file.slice(0, file.lastIndexOf('/')) || '/');
    if (!folder.equals(await fs.realpath(folder, 'buffer'))) return 'absent';
    if (stats.isFile()) await fs.access(bytesOf(file), fs.constants.R_OK);
    return 'storable';
  } catch (error) {
    return errorCodeOf(error) === 'EACCES' ? 'unreadable' : 'absent';
  }
}

export async function groupByState(workspace: string, files: BytePath[]): Promise<Record<FileState, BytePath[]>> {
  const groups: Record<FileState, BytePath[]> = { storable: [], unreadable: [], absent: [] };
  for (let start = 0; start < files.length; start += CONCURRENT_CHECKS) {
    const batch = files.slice(start, start + CONCURRENT_CHECKS);
    const checked = batch.map(async (file) => ({ file, state: await stateOf(absolute(workspace, file)) }));
    for (const { file, state } of await Promise.all(checked)) groups[state].push(file);
  }
  return groups;
}

/** Those of `files` that are regular files. */
export async function statsOf(workspace: string, files: BytePath[]): Promise<{ file: BytePath; stats: Stats }[]> {
  const found: { file: BytePath; stats: Stats }[] = [];
  for (let start = 0; start < files.length; start += CONCURRENT_CHECKS) {
    const batch = files.slice(start, start + CONCURRENT_CHECKS);
    const all = await Promise.all(
      batch.map((file) => fs.lstat(bytesOf(absolute(workspace, file))).catch(() => undefined)),
    );
    for (const [index, file] of batch.entries()) if (all[index]?.isFile()) found.push({ file, stats: all[index] });
  }
  return found;
}

/** Changes whenever the file does. Undefined if it is gone. */
export async function versionOf(workspace: string, file: BytePath): Promise<string | undefined> {
  const stats = await fs.lstat(bytesOf(absolute(workspace, file)), { bigint: true }).catch(() => undefined);
  return stats && `${stats.ino} ${stats.size} ${stats.ctimeNs}`;
}
