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

/** Linux counts CPU time in hundredths of a second. */
const TICK_MS = 10;

/** The CPU time that a process has used itself, and that of all its descendants, ended ones included. */
export function cpuMsOf(root: number): { own: number; descendants: number } {
  const all = pids().map((pid) => {
    // The fields after the program's name, from the state on.
    const fields = read(pid, 'stat').split(') ').at(-1)!.split(' ').map(Number);
    const [user = 0, system = 0, endedUser = 0, endedSystem = 0] = fields.slice(11);
    return { pid, parent: fields[1], own: (user + system) * TICK_MS, ended: (endedUser + endedSystem) * TICK_MS };
  });
  const below = ({ pid, ended }: (typeof all)[number]): number =>
    all.reduce((total, each) => total + (each.parent === pid ? each.own + below(each) : 0), ended);
  const found = all.find(({ pid }) => pid === root)!;
  return { own: found.own, descendants: below(found) };
}

/** The resident memory of a process and all its descendants, in millions of bytes. */
export function residentMegabytes(root: number): number {
  const all = pids().map((pid) => ({ pid, parent: statusNumber(pid, 'PPid') }));
  const kibibytes = (pid: number): number =>
    all.reduce((total, each) => total + (each.parent === pid ? kibibytes(each.pid) : 0), statusNumber(pid, 'VmRSS'));
  return (kibibytes(root) * 1024) / 1e6;
}
