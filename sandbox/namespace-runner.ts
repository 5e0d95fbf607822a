// A turn's processes under bubblewrap, as the supervisor process holds them.
import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import type { Runner, Spawned } from './command.ts';
import { ExecLoop } from './exec-loop.ts';
import {
  CONTROL_FOLDER,
  INIT_FD,
  MOUNTS_FD,
  SECCOMP_FD,
  STATUS_FD,
  type CommandSpec,
  type NamespaceSpec,
} from './messages.ts';
import { isFolder } from './paths.ts';
import {
  commandIdOf,
  killTree,
  limitMarkOf,
  namespaceProcesses,
  namespaceTree,
  signalProcess,
  type CommandProcess,
  type ProcessTree,
} from './processes.ts';
import { receiveProxySocket } from './proxy-socket.ts';

const COVER_LIMIT_MS = 5000;
const shells = new Map<string, Buffer>();

interface Listeners {
  /** With the host's id of the sandbox's first process. */
  onInit: (pid: number) => void;
  onProxySocket: (socket: Server, init: number) => void;
}

export class NamespaceRunner implements Runner {
  readonly shownFolder = CONTROL_FOLDER;
  readonly ready: Promise<void>;
  readonly died: Promise<string>;
  readonly tree = this.#treeWhere(() => true);
  readonly #id: string;
  readonly #bubblewrap: ChildProcess;
  readonly #loop: ExecLoop;
  readonly #foundInit: Promise<void>;
  /** Unset again once it has gone, since its id may then be another's. */
  #init: number | undefined;
  /** The user namespace that owns the mounts. bubblewrap may leave no process in it. */
  #ownerFd: number | undefined;

  constructor(id: string, folder: string, spec: NamespaceSpec, { onInit, onProxySocket }: Listeners) {
    this.#id = id;
    const shell = shells.get(spec.shell) ?? readFileSync(spec.shell);
    shells.set(spec.shell, shell);
    const [program, ...args] = spec.argv;
    // The loop's two ends, errors, SECCOMP_FD, STATUS_FD, the channel for the proxy's socket, INIT_FD and MOUNTS_FD.
    const stdio: StdioOptions = [
      'pipe',
      'pipe',
      'pipe',
      'pipe',
      'pipe',
      spec.hasProxy ? 'ipc' : 'ignore',
      'pipe',
      'pipe',
    ];
    const child = (this.#bubblewrap = spawn(program, args, { cwd: '/', env: {}, stdio, detached: true }));
    let errors = '';
    child.on('error', (error) => (errors += error.message));
    if (!child.stdin || !child.stdout) throw new Error(`${program} could not be started`);
    child.stderr?.on('data', (bytes: Buffer) => (errors = (errors + bytes.toString()).slice(-2000)));
    const streamOf = (fd: number) => (child.stdio[fd] as Readable & Writable).on('error', () => {});

    streamOf(MOUNTS_FD)
      .resume()
      .end(spec.mounts.map((word) => `${word}\0`).join(''));
    streamOf(SECCOMP_FD).resume().end(spec.seccomp);
    this.#foundInit = readChildPid(streamOf(STATUS_FD)).then((init) => {
      if (init !== undefined) {
        onInit((this.#init = init));
        // It is still setting up, because it waits for the shell.
        this.#ownerFd = openIfThere(`/proc/${init}/ns/user`);
        if (spec.hasProxy) receiveProxySocket(child, (socket) => onProxySocket(socket, init));
      }
      streamOf(INIT_FD).resume().end(shell);
    });
    this.#loop = new ExecLoop(child.stdin, child.stdout, folder, () => child.kill('SIGKILL'));

    const closed = new Promise((resolve) => child.once('close', resolve));
    const exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
    this.died = exited.then(async () => {
      await this.#killInit();
      this.#init = undefined;
      if (this.#ownerFd !== undefined) closeSync(this.#ownerFd);
      this.#ownerFd = undefined;
      // Not while a process that is stuck in the kernel holds the streams.
      await Promise.race([closed, new Promise((resolve) => setTimeout(resolve, 100))]);
      for (const stream of child.stdio) stream?.destroy();
      return errors.trim() || `its first process ended with ${child.signalCode ?? `exit code ${child.exitCode}`}`;
    });
    this.ready = Promise.race([
      Promise.all([this.#loop.ready, this.#foundInit]).then(() => {}),
      this.died.then((cause) => Promise.reject(new Error(cause))),
    ]);
  }

  async spawn(number: number, spec: CommandSpec): Promise<Spawned> {
    const { group, ...spawned } = await this.#loop.launch(number, limitMarkOf(commandIdOf(this.#id, number)), spec);
    const marked = this.treeOf(number);
    const signal: ProcessTree['signal'] = (name) => {
      if (name === 'SIGKILL' && group) this.#loop.killGroup(group);
      return marked.signal(name);
    };
    return { ...spawned, tree: { signal } };
  }

  processes(): CommandProcess[] {
    return this.#init === undefined ? [] : namespaceProcesses(this.#init, this.#id);
  }

  treeOf(number: number): ProcessTree {
    return this.#treeWhere(({ command }) => command === number);
  }

  /** Hides paths that have appeared since the start. False if it could not, as on a host without util-linux. */
  async cover(paths: string[]): Promise<boolean> {
    for (const path of paths) {
      const source = isFolder(path) ? ['-t', 'tmpfs', '-o', 'ro', 'tmpfs'] : ['--bind', '/dev/null'];
      if (!(await this.#mount([...source, path])) && existsSync(path)) return false;
    }
    return true;
  }

  async close(): Promise<void> {
    await this.#killInit();
    this.#bubblewrap.kill('SIGKILL');
    await this.died;
    this.#loop.end();
  }

  async #killInit(): Promise<void> {
    await this.#foundInit;
    if (this.#init !== undefined) await killTree(namespaceTree(this.#init));
  }

  /** `mount` joins the mounts and not the process table, so no command can see it. */
  #mount(args: string[]): Promise<boolean> {
    if (this.#init === undefined || this.#ownerFd === undefined) return Promise.resolve(false);
    const enter = ['--preserve-credentials', '--user=/proc/self/fd/3', `--mount=/proc/${this.#init}/ns/mnt`];
    const child = spawn('nsenter', [...enter, '/bin/mount', '--no-mtab', '--no-canonicalize', '-i', ...args], {
      stdio: ['ignore', 'ignore', 'ignore', this.#ownerFd],
      timeout: COVER_LIMIT_MS,
    });
    return new Promise((resolve) =>
      child.once('error', () => resolve(false)).once('exit', (code) => resolve(code === 0)),
    );
  }

  #treeWhere(test: (process: CommandProcess) => boolean): ProcessTree {
    return {
      signal: (signal) => this.processes().filter((each) => test(each) && signalProcess(each.pid, signal)).length > 0,
    };
  }
}

/** From the lines that bubblewrap writes to its `--json-status-fd`. Undefined if it ended without making a child. */
function readChildPid(stream: Readable): Promise<number | undefined> {
  return new Promise((resolve) => {
    const lines = createInterface({ input: stream });
    lines.on('line', (line) => {
      // Not JSON.parse: a killed bubblewrap leaves half a line.
      const pid = /"child-pid": *(\d+)/.exec(line)?.[1];
      if (pid !== undefined) resolve(Number(pid));
    });
    lines.on('close', () => resolve(undefined)).on('error', () => resolve(undefined));
  });
}

function openIfThere(path: string): number | undefined {
  try {
    return openSync(path, 'r');
  } catch {
    return undefined;
  }
}
