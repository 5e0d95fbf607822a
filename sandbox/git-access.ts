// Which of a repository's own files a command may read and write. Git obeys some of them outside the sandbox.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { isFolder, isWithin, lineage, realPath } from './paths.ts';

interface Repository {
  root: string;
  gitDir: string;
  commonDir: string;
  /** False if only a pointer or link, which a command might have written, says that these folders are its own. */
  ownsFolders: boolean;
}

export interface RepositoryPaths {
  /** The one that git finds from the workspace. */
  nearest?: Repository;
  /** What git reads from a workspace: the repositories around it, and their git folders. */
  needed: string[];
  /** What holds hooks and configuration, which git would later obey outside the sandbox. */
  metadata: string[];
}

/** Reads the layout from the files themselves: running git here would cost a process and obey the workspace. */
export function repositoryPaths(workspace: string): RepositoryPaths {
  const paths: RepositoryPaths = { needed: [], metadata: [] };
  for (const root of lineage(workspace)) {
    const dotGit = realPath(join(root, '.git'));
    if (dotGit === undefined) continue;
    const gitDir = follow(dotGit, 'gitdir: ') ?? dotGit;
    const commonDir = follow(join(gitDir, 'commondir')) ?? gitDir;
    paths.needed.push(root);
    paths.metadata.push(dotGit, gitDir, commonDir);
    if (isFolder(dotGit) && !existsSync(join(dotGit, 'HEAD'))) continue;
    // A command can write a `.git` file where there was none. Only a repository that names it back is opened to it.
    const isLinkedWorktree =
      dirname(gitDir) === join(commonDir, 'worktrees') && follow(join(gitDir, 'gitdir')) === join(root, '.git');
    if (isLinkedWorktree) paths.needed.push(commonDir);
    paths.nearest ??=
      dotGit === join(root, '.git') && isFolder(dotGit)
        ? { root, gitDir, commonDir: gitDir, ownsFolders: true }
        : { root, gitDir, commonDir, ownsFolders: isLinkedWorktree && !isWithin(root, gitDir) };
  }
  return paths;
}

const LONGEST_POINTER_BYTES = 8192;

/** The real path that one of git's one-line files points to. */
function follow(file: string, prefix = ''): string | undefined {
  if (!existsSync(file)) return undefined;
  const stats = statSync(file);
  if (!stats.isFile() || stats.size > LONGEST_POINTER_BYTES) return undefined;
  const line = readFileSync(file, 'utf8').trimEnd();
  return line.startsWith(prefix) ? realPath(resolve(dirname(file), line.slice(prefix.length))) : undefined;
}

export interface GitAccess {
  /** The git folders that `git_write` opens. */
  folders: string[];
  /** What in them tells git which programs to run, or where to read that. Some do not exist. */
  controls: string[];
  /**
   * A `commondir` makes git take its configuration from elsewhere. Where there is none, no mount can keep one from
   * being made, and a stand-in would change what git does. So it is removed when a command ends.
   */
  removeOnExit: string[];
}

const CONTROLS = ['config', 'config.worktree', 'hooks', 'commondir', 'gitdir'];
/** In folders, of which a submodule's name may take several. */
const DEEPEST_SUBMODULE = 64;

/** A git folder, and those of its worktrees and submodules. */
export const gitFoldersIn = (folder: string): string[] =>
  isGitFolder(folder) ? withInnerGitFolders(folder, DEEPEST_SUBMODULE) : [];

export function gitAccess(repository: Repository | undefined, writable: string[]): GitAccess {
  const candidates = repository ? [...new Set([repository.commonDir, repository.gitDir])] : [];
  const folders = candidates.filter(
    (folder) =>
      isGitFolder(folder) &&
      (repository?.ownsFolders || writable.some((root) => root !== folder && isWithin(root, folder))),
  );
  const all = [...new Set(folders.flatMap(gitFoldersIn))];
  return {
    folders,
    controls: all.flatMap((folder) => CONTROLS.map((name) => join(folder, name))),
    removeOnExit: all.filter((folder) => !belongsToWorktree(folder)).map((folder) => join(folder, 'commondir')),
  };
}

/** Only what exists can be made read-only. This makes, empty, what git would obey if a command made it. */
export function createMissingControls({ folders, controls }: GitAccess): void {
  const readsWorktreeConfig = folders
    .map((folder) => join(folder, 'config'))
    .some((config) => isPlainFile(config) && /^\s*worktreeConfig\b/im.test(readFileSync(config, 'utf8')));
  for (const control of controls.filter((path) => !existsSync(path))) {
    const [name, isMain] = [basename(control), !belongsToWorktree(dirname(control))];
    if (name === 'hooks' && isMain) unlessPresent(() => mkdirSync(control));
    if ((name === 'config' && isMain) || (name === 'config.worktree' && readsWorktreeConfig)) {
      unlessPresent(() => writeFileSync(control, '', { flag: 'wx' }));
    }
  }
}

/** The private HOME has no name to commit under. One in the repository's own configuration still wins. */
export function createIdentity(home: string): void {
  const identity = '[user]\n\tname = pawl\n\temail = pawl@localhost\n';
  unlessPresent(() => writeFileSync(join(home, '.gitconfig'), identity, { flag: 'wx' }));
}

function unlessPresent(create: () => void): void {
  try {
    create();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
}

const isPlainFile = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile();
const isGitFolder = (path: string) => isFolder(path) && existsSync(join(path, 'HEAD'));
const belongsToWorktree = (folder: string) =>
  basename(dirname(folder)) === 'worktrees' && existsSync(join(folder, 'gitdir')) && !isFolder(join(folder, 'objects'));

function withInnerGitFolders(folder: string, depth: number): string[] {
  if (depth === 0) return [];
  const inner = (parents: string[]) =>
    parents.flatMap(subfolders).flatMap((sub) => withInnerGitFolders(sub, depth - 1));
  const isGit = ['HEAD', 'config', 'gitdir'].some((name) => existsSync(join(folder, name)));
  return isGit ? [folder, ...inner([join(folder, 'worktrees'), join(folder, 'modules')])] : inner([folder]);
}

/** Links are not followed. */
const subfolders = (parent: string) =>
  isFolder(parent) && realPath(parent) === parent
    ? readdirSync(parent, { withFileTypes: true }).flatMap((entry) =>
        entry.isDirectory() ? join(parent, entry.name) : [],
      )
    : [];
