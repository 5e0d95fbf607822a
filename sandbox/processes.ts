import { closeSync, existsSync, readdirSync, readFileSync } from 'node:fs';

export interface ProcessInfo {
  pid: number;
  parent: number;
  session: number;
  /** Unlike the id alone, never reused. */
  identity: string;
}

const hasProc = existsSync('/proc/self/stat');

/** Empty for a process that has gone, or that belongs to somebody else. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

/** Undefined once the process has ended, whether or not anybody has reaped it. */
export function liveProcess(pid: number): ProcessInfo | undefined {
  const stat = readProc(pid, 'stat');
  // The name before the fields may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state, parent, , session] = fields;
  const [threads, startTime] = [fields[17], fields[19]];
  // A process whose main thread has ended shows as a zombie while its other threads run.
  if (!state || ('ZX'.includes(state) && Number(threads) <= 1)) return undefined;
  return { pid, parent: Number(parent), session: Number(session), identity: `${pid}@${startTime}` };
}

/** Empty on a system without /proc. */
export function liveProcesses(): ProcessInfo[] {
  const pids = hasProc ? readdirSync('/proc').map(Number).filter(Number.isInteger) : [];
  return pids.flatMap((pid) => liveProcess(pid) ?? []);
}

export const environmentHolds = (pid: number, text: string): boolean => readProc(pid, 'environ').includes(text);

/** Whether the signal was delivered. A negative id names a process group. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Whether a group has members that `liveProcesses` cannot list. */
export const hasUnlistedMembers = (group: number): boolean => !hasProc && signalProcess(-group, 0);

const O_CLOEXEC = 0o2000000;

/** Whatever started the worker may have left descriptors open. They would reach every command, sandbox or not. */
export function closeInheritedDescriptors(): void {
  for (const fd of hasProc ? readdirSync('/proc/self/fd').map(Number) : []) {
    const flags = /^flags:\s+(\d+)/m.exec(readProc(process.pid, `fdinfo/${fd}`))?.[1];
    if (fd > 2 && flags && !(parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
  }
}
