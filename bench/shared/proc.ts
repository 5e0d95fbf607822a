// What /proc says about processes. In the benchmarks' PID namespace it shows only their own.
import fs from 'node:fs';

const pids = () => fs.readdirSync('/proc').map(Number).filter(Boolean);

function read(pid: number, file: string): string {
  try {
    return fs.readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return ''; // It has ended.
  }
}

const commandOf = (pid: number) => read(pid, 'cmdline').replaceAll('\0', ' ').trimEnd();

const statusNumber = (pid: number, field: string) =>
  Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(read(pid, 'status'))?.[1] ?? 0);

export const exists = (pid: number) => fs.existsSync(`/proc/${pid}`);

export const mountNamespace = (pid: number | 'self') => fs.readlinkSync(`/proc/${pid}/ns/mnt`);

export const findProcess = (matches: (command: string) => boolean) => pids().find((pid) => matches(commandOf(pid)));

/** The live processes that have `text` in their arguments or their environment. */
export const processesNaming = (text: string) =>
  pids()
    .filter((pid) => read(pid, 'cmdline').includes(text) || read(pid, 'environ').includes(text))
    .map((pid) => ({ pid, command: commandOf(pid).slice(-200) }));

/** The resident memory of a process and all its descendants, in millions of bytes. */
export function residentMegabytes(root: number): number {
  const all = pids().map((pid) => ({ pid, parent: statusNumber(pid, 'PPid') }));
  const kibibytes = (pid: number): number =>
    all.reduce((total, each) => total + (each.parent === pid ? kibibytes(each.pid) : 0), statusNumber(pid, 'VmRSS'));
  return (kibibytes(root) * 1024) / 1e6;
}
