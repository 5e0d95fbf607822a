// Whether a turn can work where it was asked to, found out before any token is spent.
import { constants, type Stats } from 'node:fs';
import { access, stat } from 'node:fs/promises';
import path from 'node:path';
import { failure } from '../protocol/errors.ts';
import { isFolder, isWithin, lineage, realPath, type SandboxPolicy } from '../sandbox/index.ts';

const WAYS_OUT = 'Run pawl as that user, work on a clone with --repo, or pass --sandbox danger-full-access.';

/** The real path of the folder that commands start in. Undefined unless that is a folder of the workspace. */
export function realStartFolderOf({ workspace, cwd = workspace }: SandboxPolicy): string | undefined {
  const real = realPath(cwd);
  return real && isWithin(workspace, real) && isFolder(real) ? real : undefined;
}

/** Throws if no command could start. Returns a warning if commands can only read. */
export async function checkStartingFolder(policy: SandboxPolicy): Promise<string[]> {
  const { workspace, cwd = workspace, mode } = policy;
  const folder = realStartFolderOf(policy);
  if (!folder) {
    const real = realPath(cwd);
    const inside = real && isWithin(workspace, real) ? 'it is not a folder' : 'it is a link that leads out of it';
    const problem = real ? inside : 'there is no such folder';
    const subdir = JSON.stringify(path.relative(workspace, cwd));
    throw failure('WorkspaceInvalid', `Cannot start in ${subdir} of the workspace: ${problem}. Check --subdir.`);
  }
  if (mode === 'danger-full-access') return [];

  for (const step of lineage(folder)) {
    const stats = await stat(step);
    if (await commandsMay(constants.X_OK, step, stats)) continue;
    const problem = `${step} belongs to user ${stats.uid}, and sandboxed commands cannot enter it, even under root`;
    throw failure('WorkspaceInvalid', `Cannot work in ${folder}: ${problem}. ${WAYS_OUT}`);
  }
  const stats = await stat(folder);
  const isForeign = stats.uid !== process.getuid?.();
  if (mode === 'read-only' || !isForeign || (await commandsMay(constants.W_OK, folder, stats))) return [];
  const patches = isRoot() ? ' The sandbox gives root no special rights, so only patches can change files.' : '';
  return [`Commands cannot write to ${folder}, which belongs to user ${stats.uid}.${patches} ${WAYS_OUT}`];
}

const isRoot = () => process.getuid?.() === 0;

/** Root has no capability in the sandbox's user namespace, so there the mode decides, as for any other user. */
async function commandsMay(right: number, folder: string, { uid, gid, mode }: Stats): Promise<boolean> {
  if (!isRoot() || process.platform !== 'linux') {
    return access(folder, right).then(
      () => true,
      () => false,
    );
  }
  const isInGroup = process.getgroups?.().includes(gid);
  return ((mode >> (uid === 0 ? 6 : isInGroup ? 3 : 0)) & right) !== 0;
}
