// Reads /proc, which in the benchmarks' PID namespace shows only their own processes.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { sum } from './stats.js';

const pids = () => readdirSync('/proc').map(Number).filter(Boolean);

function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return ''; // It has ended.
  }
}

const statusNumber = (pid, field) =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(read(pid, 'status'))?.[1] ?? 0);

export const exists = (pid) => existsSync(`/proc/${pid}`);

export const findProcess = (argv) => pids().find((pid) => read(pid, 'cmdline') === `${argv.join('\0')}\0`);

/** The resident memory of a process and all its descendants, in millions of bytes. */
export function residentMegabytes(root) {
  const parents = pids().map((pid) => ({ pid, parent: statusNumber(pid, 'PPid') }));
  const family = (pid) => [
    pid,
    ...parents.filter(({ parent }) => parent === pid).flatMap((child) => family(child.pid)),
  ];
  return (sum(family(root).map((pid) => statusNumber(pid, 'VmRSS'))) * 1024) / 1e6;
}
