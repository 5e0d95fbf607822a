import { realpath, rm, stat } from 'node:fs/promises';
import path from 'node:path';
import { execa } from 'execa';
import { describeError, errorCodeOf, failure } from '../../protocol/errors.ts';
import type { Turn } from '../../store/index.ts';
import type { Host } from '../host/host.ts';

export const threadsFolder = (host: Host) => path.join(host.home, 'threads');

/** What a host keeps for a thread. */
export function foldersOf(host: Host, turn: Turn) {
  const { threadUid, ordinal } = turn.parent?.files ?? turn;
  const root = path.join(threadsFolder(host), threadUid);
  const inThread = (name: string) => path.join(root, name);
  return {
    root,
    home: inThread('home'),
    tmp: inThread(`tmp-${ordinal}`),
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
