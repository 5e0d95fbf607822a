// What processes and folders use, as /proc and the file system tell it. What has gone meanwhile counts as nothing.
import { lstatSync, opendirSync, readdirSync, readFileSync, statfsSync, statSync, type Stats } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { unlessFailing } from './attempt.ts';
import { readProc } from './processes.ts';

const BLOCK_BYTES = 512;
const ENTRIES_AT_ONCE = 250;

export const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

const fieldsOf = (text: string, ...names: string[]) =>
  sum(names.map((name) => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(text)?.[1] ?? 0)));

/** Cheap, and too high where processes share memory. Mapped files are left out: the kernel can drop those pages. */
export const residentBytes = (pid: number): number =>
  1024 * fieldsOf(readProc(pid, 'status'), 'RssAnon', 'RssShmem', 'VmSwap');

/** A shared page is divided among those who have it. The kernel walks the page tables for this, so it is dear. */
export async function proportionalBytes(pid: number): Promise<number> {
  const text = await readFile(`/proc/${pid}/smaps_rollup`, 'utf8').catch(() => '');
  if (!text) return residentBytes(pid);
  return 1024 * (fieldsOf(text, 'Pss', 'SwapPss') - fieldsOf(text, 'Pss_File'));
}

/** By the process, and by the children that it has waited for. */
export const writtenBytes = (pid: number): number => fieldsOf(readProc(pid, 'io'), 'write_bytes');

/** Rises by one with every process or thread that the machine starts. */
export const newestPid = (): number =>
  Number(unlessFailing(() => readFileSync('/proc/loadavg', 'utf8'))?.split(' ')[4] ?? 0);

export function spaceOf(path: string): { free: number; used: number } | undefined {
  const found = unlessFailing(() => statfsSync(path));
  return found && { free: found.bavail * found.bsize, used: (found.blocks - found.bfree) * found.bsize };
}

export const deviceOf = (path: string): number | undefined => unlessFailing(() => statSync(path).dev);

export interface OpenFile {
  /** A path in /proc, which leads to the file even when it has no name any more. */
  link: string;
  stats: Stats;
}

/** The regular files that a process has open for writing. */
export function filesBeingWritten(pid: number): OpenFile[] {
  return (unlessFailing(() => readdirSync(`/proc/${pid}/fd`)) ?? []).flatMap((fd) => {
    const link = `/proc/${pid}/fd/${fd}`;
    // The link's own mode is how the file was opened.
    const stats = unlessFailing(() => (lstatSync(link).mode & 0o200 ? statSync(link) : undefined));
    return stats?.isFile() ? [{ link, stats }] : [];
  });
}

/** A sparse file counts for what it takes up. */
export const bytesOf = (stats: Stats): number => stats.blocks * BLOCK_BYTES;
export const identityOf = ({ dev, ino }: Stats): string => `${dev}:${ino}`;

/** Visits a path and all below it, follows no link, and lets timers and I/O run meanwhile. */
export async function walk(root: string, visit: (stats: Stats) => void): Promise<void> {
  const folders: string[] = [];
  const look = (path: string) => {
    const stats = unlessFailing(() => lstatSync(path));
    if (stats) visit(stats);
    if (stats?.isDirectory()) folders.push(path);
  };
  look(root);
  let seen = 0;
  for (let path = folders.pop(); path !== undefined; path = folders.pop()) {
    const parent = path;
    const folder = unlessFailing(() => opendirSync(parent));
    for (let entry; (entry = unlessFailing(() => folder?.readSync()));) {
      look(`${parent}/${entry.name}`);
      if (++seen % ENTRIES_AT_ONCE === 0) await yieldToOthers();
    }
    folder?.closeSync();
  }
}
