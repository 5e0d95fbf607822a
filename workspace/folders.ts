import { existsSync, readFileSync } from 'node:fs';
import { mkdir, realpath, rename, rm, stat } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { describeError, errorCodeOf, failure } from '../protocol/errors.ts';
import { isClone, type Workspace } from '../protocol/events.ts';
import type { Host, Placement, TurnFiles } from '../protocol/hosts.ts';
import { matchesRepository } from '../protocol/repository.ts';
import { isWithin, realPath } from '../sandbox/index.ts';
import { isInRepository, sourcesOf } from './local-source.ts';

export const threadsFolder = (host: Host) => path.join(host.home, 'threads');

/** A sub-agent has its root turn's. */
export const sandboxIdOf = ({ threadUid, ordinal }: TurnFiles): string => `${threadUid}/${ordinal}`;

/** What a host keeps for a thread. */
export function foldersOf(host: Host, { threadUid, ordinal }: TurnFiles) {
  const root = path.join(threadsFolder(host), threadUid);
  const inThread = (name: string) => path.join(root, name);
  return {
    root,
    home: inThread('home'),
    tmp: inThread(`tmp-${ordinal}`),
    setupTmp: inThread('setup-tmp'),
    /** Exists from the start of an environment's setup until its secrets are out of what it wrote. */
    setupMark: inThread('setup-began'),
    snapshots: inThread('snapshots.git'),
    clone: inThread('work'),
    /** Holds the `copy` of a whole clone. */
    copyFile: inThread('copy'),
  };
}

/** The real path of a working folder. */
export async function resolveFolder(folder: string): Promise<string> {
  try {
    const real = await realpath(folder);
    if (!(await stat(real)).isDirectory()) throw new Error('it is not a folder');
    return real;
  } catch (error) {
    const cause = errorCodeOf(error) === 'ENOENT' ? 'there is no such folder' : describeError(error);
    throw failure('WorkspaceInvalid', `Cannot work in ${folder}: ${cause}. Check the path.`);
  }
}

/** Commands leave read-only folders behind, as Go's module cache does. */
export async function removeTree(folder: string): Promise<void> {
  const remove = () => rm(folder, { recursive: true, force: true });
  await remove().catch(() => execa('chmod', ['-R', 'u+rwX', '--', folder], { reject: false }).then(remove));
}

/** Throws unless the operator lets this host work there. */
export async function checkWorkspace(host: Host, workspace: Workspace): Promise<void> {
  if (!isClone(workspace)) return checkFolder(host, workspace.path, host.limits.workspaceRoots);
  const { url } = workspace.git;
  const { allowRepos, workspaceRoots } = host.limits;
  if (allowRepos && !allowRepos.some((pattern) => matchesRepository(pattern, url))) {
    throw failure(
      'WorkspaceInvalid',
      `This worker may not clone ${url}. Its operator can add it to [worker] allow_repos.`,
    );
  }
  if (!url.startsWith('file:')) return;
  // A clone of a local folder reads it as well as a path would.
  const folder = path.resolve(fileURLToPath(url));
  const roots = allowRepos ? undefined : workspaceRoots;
  checkFolder(host, folder, roots);
  for (const source of await sourcesOf(folder)) {
    checkFolder(host, source, roots);
    if (!allowRepos || isWithin(folder, source) || allowRepos.some((pattern) => isInRepository(pattern, source)))
      continue;
    throw failure(
      'WorkspaceInvalid',
      `This worker may not clone ${url}: it leads to a folder outside [worker] allow_repos.`,
    );
  }
}

function checkFolder({ home }: Host, folder: string, roots: string[] | undefined): void {
  const real = realPath(folder) ?? folder;
  if (isWithin(home, real)) throw failure('WorkspaceInvalid', `Cannot work in ${folder}: it is part of PAWL_HOME.`);
  if (roots && !roots.some((root) => isWithin(realPath(root) ?? root, real))) {
    throw failure(
      'WorkspaceInvalid',
      `This worker may not work in ${folder}. Its operator can add it to [worker] workspace_roots.`,
    );
  }
}

/** Moves a thread's old clone to where pawl never removes it, and returns that place. Undefined if there is none. */
export async function setCloneAside(host: Host, turn: TurnFiles): Promise<string | undefined> {
  const { clone, copyFile } = foldersOf(host, turn);
  if (!existsSync(copyFile) || !existsSync(clone)) return undefined;
  const aside = path.join(host.home, 'recovered', `${turn.threadUid}-${Date.now()}`);
  await mkdir(path.dirname(aside), { recursive: true, mode: 0o700 });
  await rename(clone, aside);
  return aside;
}

export function placementOf({ turnId, placement }: TurnFiles): Placement {
  if (!placement) throw new Error(`Turn ${turnId} has no workspace yet.`);
  return placement;
}

/** Whether the turn's files are on this host's disk. */
export function hasFiles(host: Host, turn: TurnFiles): boolean {
  const { placement } = turn;
  if (placement?.hostId !== host.id) return false;
  const { snapshots, copyFile, clone } = foldersOf(host, turn);
  if (!placement.copy) return existsSync(snapshots);
  return existsSync(clone) && existsSync(copyFile) && readFileSync(copyFile, 'utf8') === placement.copy;
}
