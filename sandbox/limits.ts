// A turn's limits on memory, processes and disk. limit-watch.ts holds it to them.
import { existsSync } from 'node:fs';
import { totalmem } from 'node:os';
import { delegatedCgroup } from './cgroup.ts';
import type { DiskFolders } from './disk.ts';
import type { SandboxPolicy } from './policy.ts';
import { spaceOf } from './usage.ts';

const MB = 1024 ** 2;
const GB = 1024 ** 3;

interface Limits {
  memoryBytes: number;
  maxProcesses: number;
  diskBytes: number;
  /** The cgroup in which the turn may have one of its own. */
  cgroup?: string;
}

/** The defaults stop a runaway and leave a real build alone. `folder` is on the disk that the turn will fill. */
function limitsOf(given: SandboxPolicy['limits'], folder: string): Limits {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const { free = Infinity } = spaceOf(folder) ?? {};
  return {
    // Half leaves room for the worker, the store and other turns. A small machine cannot spare that much.
    memoryBytes: given?.memoryBytes ?? Math.round(Math.max(memory / 2, Math.min(2 * GB, memory * 0.75))),
    // `make -j` and a browser's tests stay far below this, and it is far below the kernel's 32,768 ids.
    maxProcesses: given?.maxProcesses ?? Math.round(Math.min(4096, Math.max(512, (memory / GB) * 64))),
    diskBytes: given?.diskBytes ?? Math.round(Math.min(100 * GB, Math.max(GB, free / 2))),
    cgroup: delegatedCgroup(process.env),
  };
}

export const formatSize = (bytes: number): string =>
  bytes >= GB ? `${Number((bytes / GB).toFixed(1))}GB` : `${Number((bytes / MB).toFixed(1))}MB`;

/** For `doctor`. */
export function describeLimits(given: SandboxPolicy['limits'], folder: string): string {
  const { memoryBytes, maxProcesses, diskBytes, cgroup } = limitsOf(given, folder);
  if (process.platform !== 'linux') return 'memory and processes are not limited on this system, nor is disk';
  const watched = "by watching the turn's processes";
  return [
    `memory ${formatSize(memoryBytes)}, ${cgroup ? `by a cgroup in ${cgroup}` : `${watched} (no cgroup is delegated)`}`,
    `${maxProcesses} processes, ${watched}${cgroup ? ', and by that cgroup' : ''}`,
    `disk ${formatSize(diskBytes)}, by watching the free space and the turn's folders`,
  ].join('\n');
}

/** What the supervisor needs to hold one sandbox to its limits. */
export interface WatchSpec extends Limits {
  folders: DiskFolders;
  /** `fallocate` takes no time, so only the kernel can keep it from filling the disk. */
  largestFileBytes: number;
}

export function watchSpecOf({ mode, limits: given, tmp, home, workspace }: SandboxPolicy): WatchSpec {
  const folder = existsSync(tmp) ? tmp : workspace;
  const limits = limitsOf(given, folder);
  const isUnconfined = mode === 'danger-full-access';
  return {
    ...limits,
    folders: { own: [tmp, home], workspace: mode === 'read-only' ? undefined : workspace, isUnconfined },
    // Not the limit itself, which a sparse file or one that was there before may well exceed.
    largestFileBytes: Math.max(limits.diskBytes, (spaceOf(folder)?.free ?? 0) / 4),
  };
}

export type Breach = 'memory' | 'processes' | 'disk' | 'tmpfs' | 'reserve';

/** Completes "It was killed because ...". */
export function reasonFor(breach: Breach, { memoryBytes, maxProcesses, diskBytes }: Limits): string {
  const memory = `the turn went past its memory limit of ${formatSize(memoryBytes)} (sandbox.memory)`;
  const cleanUp = 'Remove files from /tmp, HOME, /dev/shm or the workspace before writing more';
  return {
    memory,
    processes: `the turn went past its limit of ${maxProcesses} processes (sandbox.max_processes)`,
    disk: `the turn went past its disk limit of ${formatSize(diskBytes)} (sandbox.disk). ${cleanUp}`,
    tmpfs: `${memory} with files in /dev/shm. Remove them before writing more`,
    reserve: `the turn was filling the last of the worker's disk, short of its own disk limit (sandbox.disk). ${cleanUp}`,
  }[breach];
}
