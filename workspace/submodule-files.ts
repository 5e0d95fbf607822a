// What snapshots need to know of a workspace's submodules. Their indexes are read as data, under our own configuration.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { isWithin, realPath } from '../sandbox/index.ts';
import { bytesOf, GitError, gitPaths, toBytePath, type BytePath } from './git.ts';
import { gitFoldersOf } from './repository.ts';
import type { ShadowRepository } from './shadow-repository.ts';
import { GITLINK_MODE } from './trees.ts';

/** Paths are relative to the workspace. */
interface SubmoduleFiles {
  /** The real paths of the submodules that are checked out. */
  roots: string[];
  tracked: BytePath[];
  /** Those that the submodule's own rules do not ignore. Its parent's have no say. */
  untracked: BytePath[];
}

export async function submoduleFiles(shadow: ShadowRepository): Promise<SubmoduleFiles> {
  const { gitDir, workspace } = shadow;
  const found: SubmoduleFiles = { roots: [], tracked: [], untracked: [] };
  const hasSubmodules = (root: string) => existsSync(path.join(root, '.gitmodules'));

  async function visit(root: string, isSubmodule: boolean): Promise<void> {
    const folders = await gitFoldersOf(root);
    if (!folders) return;
    const options = { gitDir, workTree: root, indexFile: path.join(folders.own, 'index') };
    const others = isSubmodule ? ['--others', '--exclude-standard'] : [];
    const lines = await gitPaths(['ls-files', '-z', '-t', '--stage', ...others], options).catch((error: unknown) => {
      // A broken index must not stop the snapshot, which then takes the files as those of any nested repository.
      if (error instanceof GitError && !error.timedOut) return [];
      throw error;
    });
    if (isSubmodule) found.roots.push(root);
    const prefix = toBytePath(path.relative(workspace, root));
    for (const line of lines) {
      const isTracked = !line.startsWith('?');
      const file = line.slice(isTracked ? line.indexOf('\t') + 1 : 2);
      const isLink = isTracked && line.startsWith(GITLINK_MODE, 2);
      // A command may have written the index.
      if ((!isLink && !isSubmodule) || /(^|\/)(\.{0,2}|\.git)(\/|$)/i.test(file)) continue;
      if (!isLink) {
        found[isTracked ? 'tracked' : 'untracked'].push(`${prefix}/${file}`);
        continue;
      }
      const inner = path.join(root, bytesOf(file).toString());
      const isNew = isWithin(workspace, inner) && !found.roots.includes(inner);
      if (isNew && realPath(inner) === inner) await visit(inner, true);
    }
  }

  if (shadow.knowsSubmodules && hasSubmodules(shadow.root)) await visit(shadow.root, false);
  return found;
}
