import fs from 'node:fs/promises';
import { errorCodeOf } from '../../protocol/errors.ts';
import { type BytePath, bytesOf, toBytePath } from './git.ts';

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

/** Changes whenever the file does. Undefined if it is gone. */
export async function versionOf(workspace: string, file: BytePath): Promise<string | undefined> {
  const stats = await fs.lstat(bytesOf(absolute(workspace, file)), { bigint: true }).catch(() => undefined);
  return stats && `${stats.ino} ${stats.size} ${stats.ctimeNs}`;
}
