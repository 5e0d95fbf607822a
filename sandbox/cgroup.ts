// The kernel's own limits on a turn, where the operator has handed the worker a part of the cgroup tree (v2).
import { accessSync, constants, mkdtempSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { textOrEmpty } from './attempt.ts';

const CONTROLLERS = ['memory', 'pids'];
const PREFIX = 'pawl-turn-';
/** `pids.max` counts threads, of which a JVM or a browser has dozens. It only backs up the count of processes. */
const THREADS_PER_PROCESS = 16;

/**
 * The folder in which the worker may make cgroups. Being able to write one proves nothing, as root can write them all.
 * So the operator names it in PAWL_CGROUP, or starts the worker in a child of it that is called `pawl-worker`.
 */
export function delegatedCgroup(
  env: NodeJS.ProcessEnv,
  membership = textOrEmpty('/proc/self/cgroup'),
  mount = '/sys/fs/cgroup',
): string | undefined {
  const own = /^0::(.+)$/m.exec(membership)?.[1] ?? '';
  const folder = env.PAWL_CGROUP || (basename(own) === 'pawl-worker' ? join(mount, dirname(own)) : undefined);
  if (!folder) return undefined;
  try {
    for (const name of ['.', 'cgroup.procs', 'cgroup.subtree_control']) accessSync(join(folder, name), constants.W_OK);
  } catch {
    return undefined;
  }
  const offered = textOrEmpty(join(folder, 'cgroup.controllers')).split(/\s+/);
  // A cgroup that has processes of its own cannot hand controllers down.
  const isEmpty = textOrEmpty(join(folder, 'cgroup.procs')).trim() === '';
  return isEmpty && CONTROLLERS.every((name) => offered.includes(name)) ? folder : undefined;
}

export class Cgroup {
  readonly #folder: string;
  #kills = 0;

  private constructor(folder: string) {
    this.#folder = folder;
  }

  /** Undefined if the kernel refuses. */
  static make(parent: string, limits: { memoryBytes: number; maxProcesses: number }): Cgroup | undefined {
    let cgroup: Cgroup | undefined;
    try {
      writeFileSync(join(parent, 'cgroup.subtree_control'), CONTROLLERS.map((name) => `+${name}`).join(' '));
      removeOrphans(parent);
      cgroup = new Cgroup(mkdtempSync(join(parent, `${PREFIX}${process.pid}-`)));
      cgroup.#write('memory.max', limits.memoryBytes);
      cgroup.#write('pids.max', limits.maxProcesses * THREADS_PER_PROCESS);
    } catch {
      cgroup?.remove();
      return undefined;
    }
    // Missing where the kernel does not account for swap.
    attempt(() => cgroup.#write('memory.swap.max', 0));
    return cgroup;
  }

  /** A process joins by writing its id here. What it starts from then on is in too. */
  get entrance(): string {
    return join(this.#folder, 'cgroup.procs');
  }

  /** Whether the kernel has killed a process for want of memory since the last call. */
  hasKilled(): boolean {
    const before = this.#kills;
    this.#kills = Number(/^oom_kill (\d+)/m.exec(textOrEmpty(join(this.#folder, 'memory.events')))?.[1] ?? before);
    return this.#kills > before;
  }

  remove(): void {
    attempt(() => rmdirSync(this.#folder));
  }

  #write(name: string, value: number): void {
    writeFileSync(join(this.#folder, name), String(value));
  }
}

/** Those of a supervisor that was killed. The kernel removes none that has a process. */
function removeOrphans(parent: string): void {
  for (const name of readdirSync(parent).filter((entry) => entry.startsWith(PREFIX))) {
    const owner = parseInt(name.slice(PREFIX.length));
    if (!attempt(() => process.kill(owner, 0))) attempt(() => rmdirSync(join(parent, name)));
  }
}

function attempt(action: () => unknown): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}
