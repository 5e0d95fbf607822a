// Commands that run in the host's own process table: unconfined, or under Seatbelt.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import type { Runner, Spawned } from './command.ts';
import type { CommandSpec } from './messages.ts';
import { takePipe } from './pipes.ts';
import {
  commandIdOf,
  hasUnlistedMembers,
  limitMarkOf,
  markedProcesses,
  markedTree,
  MARKER,
  type ProcessTree,
} from './processes.ts';

/** Starts a command in a session of its own, with `id` as its mark. Rejects, with nothing executed, if it cannot. */
export async function spawnOnHost(id: string, spec: CommandSpec, onSpawn: (pid: number) => void): Promise<Spawned> {
  const { argv, cwd, env, stdin, takesInput, marksLimit } = spec;
  const [program, ...args] = marksLimit
    ? ['bash', '-c', `ulimit -Sx ${limitMarkOf(id)} 2>/dev/null; exec "$@"`, 'bash', ...argv]
    : argv;
  const { readFd, writeFd } = takePipe();
  const output = new Socket({ fd: readFd, writable: false });
  try {
    const child = spawn(program, args, {
      cwd,
      env: { ...env, [MARKER]: id },
      stdio: [takesInput || stdin !== undefined ? 'pipe' : 'ignore', writeFd, writeFd],
      detached: true,
    });
    const { pid } = child;
    if (pid === undefined) throw (await once(child, 'error'))[0];
    child.on('error', () => {});
    onSpawn(pid);
    // Not `close`: that also waits for streams, which a background child can hold open.
    const exit: Spawned['exit'] = new Promise((resolve) => {
      child.once('exit', (code, signal) =>
        resolve({ type: 'exited', exitCode: signal ? 128 + constants.signals[signal] : Number(code) }),
      );
    });
    return { input: child.stdin, output, tree: markedTree(id, pid), exit };
  } catch (error) {
    output.destroy();
    throw error;
  } finally {
    closeSync(writeFd);
  }
}

const FORGET_MS = 1000;

/** A turn's processes where no namespace holds them. They are known by their marks. */
export class HostRunner implements Runner {
  readonly ready = Promise.resolve();
  readonly died = new Promise<never>(() => {});
  readonly shownFolder: string;
  readonly tree: ProcessTree;
  readonly #id: string;
  /** Without /proc, process groups are all that there is. An empty one is forgotten before its id is used again. */
  readonly #groups = new Map<number, number>();
  #forgetting: NodeJS.Timeout | undefined;

  constructor(id: string, folder: string) {
    this.#id = id;
    this.shownFolder = folder;
    const marked = markedTree(id, undefined);
    const trees = () => [marked, ...Array.from(this.#groups.keys(), (number) => this.treeOf(number))];
    this.tree = { signal: (signal) => trees().filter((tree) => tree.signal(signal)).length > 0 };
  }

  spawn(number: number, spec: CommandSpec, onSpawn: (pid: number) => void): Promise<Spawned> {
    return spawnOnHost(commandIdOf(this.#id, number), spec, (pid) => {
      onSpawn(pid);
      if (!hasUnlistedMembers(pid)) return;
      this.#groups.set(number, pid);
      this.#forgetting ??= setInterval(() => {
        for (const [key, group] of this.#groups) if (!hasUnlistedMembers(group)) this.#groups.delete(key);
      }, FORGET_MS);
    });
  }

  processes() {
    return markedProcesses(this.#id);
  }

  treeOf(number: number): ProcessTree {
    return markedTree(commandIdOf(this.#id, number), this.#groups.get(number));
  }

  async close(): Promise<void> {
    clearInterval(this.#forgetting);
  }
}
