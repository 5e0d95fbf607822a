// Finds every process that a command started, and ends them.
import { closeSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicMs } from './lease.ts';

/** Every process that a command started. */
export interface ProcessTree {
  /** Sends the signal, and says whether anything was still alive. Signal 0 only asks. */
  signal(signal: NodeJS.Signals | 0): boolean;
}

/** The variable that holds a command's id, in the environment of all that it starts. */
export const MARKER = 'PAWL_COMMAND_ID';

const GRACE_MS = 100;
/** A killed process that lasts this long is stuck in the kernel, and runs no more code of its own. */
const STUCK_MS = 5000;

/** Without a sandbox: the leader's session, whatever carries the marker, and the descendants of both. */
export function markedTree(id: string, leader: number | undefined): ProcessTree {
  // Remembered between signals, because a child loses its link to the tree when its parent dies.
  const known = new Set<string>();
  const findMembers = () => {
    const all = liveProcesses();
    const members = new Set(
      all.filter(
        ({ pid, session, identity }) =>
          session === leader || known.has(identity) || environmentHolds(pid, `${MARKER}=${id}`),
      ),
    );
    for (const member of members) {
      known.add(member.identity);
      for (const other of all) if (other.parent === member.pid) members.add(other);
    }
    return [...members];
  };
  return {
    signal(signal) {
      const reached = findMembers().filter(({ pid }) => signalProcess(pid, signal));
      if (leader !== undefined && hasUnlistedMembers(leader)) return signalProcess(-leader, signal);
      // A process that forks and exits during the scan slips through it, but not through a signal to its group.
      if (leader !== undefined && signal === 'SIGKILL') signalProcess(-leader, signal);
      return reached.length > 0;
    },
  };
}

/** In the sandbox: the kernel ends a PID namespace's init only after everything else in it. */
export function namespaceTree(init: number): ProcessTree {
  return {
    signal(signal) {
      if (!liveProcess(init)) return false;
      // init leads the command's process group, and itself ignores all but SIGKILL.
      signalProcess(signal === 'SIGKILL' ? init : -init, signal);
      return true;
    },
  };
}

async function repeatWhileAlive(tree: ProcessTree, signal: NodeJS.Signals | 0, limitMs: number): Promise<void> {
  const deadline = monotonicMs() + limitMs;
  for (let pause = 1; tree.signal(signal) && monotonicMs() < deadline; pause = Math.min(pause + 1, 10)) {
    await sleep(pause);
  }
}

/** Kills the tree and waits until it is gone. */
export const killTree = (tree: ProcessTree): Promise<void> => repeatWhileAlive(tree, 'SIGKILL', STUCK_MS);

/** Like `killTree`, after a SIGTERM and a moment to clean up. */
export async function stopTree(tree: ProcessTree): Promise<void> {
  if (tree.signal('SIGTERM')) await repeatWhileAlive(tree, 0, GRACE_MS);
  await killTree(tree);
}

interface ProcessInfo {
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
const hasUnlistedMembers = (group: number): boolean => !hasProc && signalProcess(-group, 0);

const O_CLOEXEC = 0o2000000;

/** Whatever started the worker may have left descriptors open. They would reach every command, sandbox or not. */
export function closeInheritedDescriptors(): void {
  for (const fd of hasProc ? readdirSync('/proc/self/fd').map(Number) : []) {
    const flags = /^flags:\s+(\d+)/m.exec(readProc(process.pid, `fdinfo/${fd}`))?.[1];
    if (fd > 2 && flags && !(parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
  }
}
