import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { isFolder, isWithin, lineage, realPath } from './host-paths.ts';

export interface Repository {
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
        ? { gitDir, commonDir: gitDir, ownsFolders: true }
        : { gitDir, commonDir, ownsFolders: isLinkedWorktree && !isWithin(root, gitDir) };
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
