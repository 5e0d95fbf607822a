// Finds every process that a command started, and ends them.
import { closeSync, existsSync, readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { textOrEmpty } from './attempt.ts';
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

/** A live process, with the number of the command that it came from. That is 0 if it has shed its marks. */
export interface CommandProcess extends ProcessInfo {
  command: number;
}

const MOST_COMMANDS = 2 ** 20;

/** A sandbox's id is a UUID, and is the start of its commands' ids. */
export const commandIdOf = (sandboxId: string, number: number): string =>
  `${sandboxId}/${String(number).padStart(7, '0')}`;

/**
 * The soft limit on file locks, which Linux has long ignored, is a command's second mark. Unlike the variable it is
 * inherited through `env -i`, and survives a server that writes its title over its environment.
 */
export const limitMarkOf = (id: string): number =>
  parseInt(id.slice(0, 8), 16) * MOST_COMMANDS + Number(id.split('/')[1] ?? 0);

/** Undefined unless the process has the limit of one of this sandbox's commands. */
function commandByLimit(pid: number, sandboxId: string): number | undefined {
  const number = Number(/^Max file locks +(\d+)/m.exec(readProc(pid, 'limits'))?.[1]) - limitMarkOf(sandboxId);
  return number >= 0 && number < MOST_COMMANDS ? number : undefined;
}

function commandByMarks(pid: number, sandboxId: string): number | undefined {
  const byLimit = commandByLimit(pid, sandboxId);
  if (byLimit !== undefined) return byLimit;
  const rest = readProc(pid, 'environ').split(`${MARKER}=${sandboxId}`)[1];
  return rest === undefined ? undefined : Number(/^\/(\d+)/.exec(rest)?.[1] ?? 0);
}

/** Those that `commandOf` knows, and their descendants. */
function withDescendants(commandOf: (process: ProcessInfo) => number | undefined): CommandProcess[] {
  const all = liveProcesses();
  const members = new Map<number, CommandProcess>();
  for (const each of all) {
    const command = commandOf(each);
    if (command !== undefined) members.set(each.pid, { ...each, command });
  }
  for (const { pid, command } of members.values()) {
    for (const other of all)
      if (other.parent === pid && !members.has(other.pid)) members.set(other.pid, { ...other, command });
  }
  return [...members.values()];
}

/** A sandbox's processes among the host's. */
export const markedProcesses = (sandboxId: string): CommandProcess[] =>
  withDescendants(({ pid }) => commandByMarks(pid, sandboxId));

/** Among the host's processes: the leader's session, whatever has a mark of `id`, and the descendants of both. */
export function markedTree(id: string, leader: number | undefined): ProcessTree {
  const [sandboxId = id, number] = id.split('/');
  const isMarked = (pid: number) => {
    const command = commandByMarks(pid, sandboxId);
    return number === undefined ? command !== undefined : command === Number(number);
  };
  // Remembered between signals, because a child loses its link to the tree when its parent dies.
  const known = new Set<string>();
  const findMembers = () => {
    const members = withDescendants(({ pid, session, identity }) =>
      session === leader || known.has(identity) || isMarked(pid) ? 0 : undefined,
    );
    for (const { identity } of members) known.add(identity);
    return members;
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

/** Under bubblewrap: the kernel ends a PID namespace's init only after everything else in it. */
export const namespaceTree = (init: number): ProcessTree => ({
  signal: (signal) => liveProcess(init) !== undefined && signalProcess(init, signal),
});

/** All but `init` itself. They descend from it, since it adopts every orphan. */
export function namespaceProcesses(init: number, sandboxId: string): CommandProcess[] {
  const all = listsChildren ? undefined : liveProcesses();
  const childrenOf = (pid: number) =>
    all?.filter(({ parent }) => parent === pid) ?? childIdsOf(pid).flatMap((child) => liveProcess(child) ?? []);
  const found = new Map<number, CommandProcess>();
  const addChildren = (pid: number, inherited: number) => {
    for (const child of childrenOf(pid).filter((each) => !found.has(each.pid))) {
      found.set(child.pid, { ...child, command: commandByLimit(child.pid, sandboxId) ?? inherited });
    }
  };
  addChildren(init, 0);
  for (const { pid, command } of found.values()) addChildren(pid, command);
  // Some may have been adopted during the walk.
  addChildren(init, 0);
  return [...found.values()];
}

function childIdsOf(pid: number): number[] {
  try {
    const lists = readdirSync(`/proc/${pid}/task`).map((thread) => readProc(pid, `task/${thread}/children`));
    return lists.join(' ').split(' ').filter(Boolean).map(Number);
  } catch {
    return [];
  }
}

async function repeatWhileAlive(tree: ProcessTree, signal: NodeJS.Signals | 0, limitMs: number): Promise<void> {
  const deadline = monotonicMs() + limitMs;
  for (let pause = 1; tree.signal(signal) && monotonicMs() < deadline; pause = Math.min(pause + 1, 10)) {
    await sleep(pause);
  }
}

/** Kills the tree and waits until it is gone. */
export const killTree = (tree: ProcessTree): Promise<void> => repeatWhileAlive(tree, 'SIGKILL', STUCK_MS);

/** Sends SIGTERM, and allows a moment to clean up. False if there was nothing to send it to. */
export async function terminateTree(tree: ProcessTree): Promise<boolean> {
  if (!tree.signal('SIGTERM')) return false;
  await repeatWhileAlive(tree, 0, GRACE_MS);
  return true;
}

/** Like `killTree`, after that moment. */
export async function stopTree(tree: ProcessTree): Promise<void> {
  await terminateTree(tree);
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
/** Spares a scan of all the host's processes. Some kernels are built without it. */
const listsChildren = existsSync(`/proc/self/task/${process.pid}/children`);

/** Empty for a process that has gone, or that belongs to somebody else. */
export const readProc = (pid: number, file: string): string => textOrEmpty(`/proc/${pid}/${file}`);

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
