import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isFolder, isWithin, realPath } from './host-paths.ts';
import type { Repository } from './repository.ts';

export interface GitAccess {
  /** The git folders that `git_write` opens. */
  folders: string[];
  /** What in them tells git which programs to run, or where to read that. Some do not exist. */
  controls: string[];
  /**
   * A `commondir` makes git take its configuration from elsewhere. Where there is none, no mount can keep one from
   * being made, and a stand-in would change what git does. So it is removed when a command ends.
   */
  strays: string[];
}

const CONTROLS = ['config', 'config.worktree', 'hooks', 'commondir', 'gitdir'];
const DEEPEST_SUBMODULE = 12;

export function gitAccess(repository: Repository | undefined, writable: string[]): GitAccess {
  const candidates = repository ? [...new Set([repository.commonDir, repository.gitDir])] : [];
  const folders = candidates.filter(
    (folder) =>
      isGitFolder(folder) &&
      (repository?.ownsFolders || writable.some((root) => root !== folder && isWithin(root, folder))),
  );
  const all = [...new Set(folders.flatMap((folder) => withInnerGitFolders(folder, DEEPEST_SUBMODULE)))];
  return {
    folders,
    controls: all.flatMap((folder) => CONTROLS.map((name) => join(folder, name))),
    strays: all.filter((folder) => !belongsToWorktree(folder)).map((folder) => join(folder, 'commondir')),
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

/** A git folder, and those of its worktrees and submodules. A submodule's name may hold slashes. */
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
