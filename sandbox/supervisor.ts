import { fork, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import type { Lease } from './lease.ts';
import type {
  CommandResult,
  CommandSpec,
  FileResult,
  FileSpec,
  Interruption,
  Progress,
  Question,
  Report,
  Request,
  SandboxSpec,
} from './messages.ts';
import { builtFile } from './paths.ts';
import { killTree, markedTree, namespaceTree } from './processes.ts';

export interface StartOptions {
  /** The command is killed when this lapses. Without one, it may run as long as the worker lives. */
  lease?: Lease;
  onProgress?: (progress: Progress) => void;
}

export interface RunningCommand {
  /** Settles at its exit, or once all that it started has been killed. Rejects only if the supervisor died: the outcome is unknown. */
  result: Promise<CommandResult>;
  /** The result, with the command stopped if `signal` fires first. */
  wait(signal: AbortSignal | undefined): Promise<CommandResult>;
  write(text: string): void;
  /** Takes the output since the last read, which the result then leaves out. Never settles if the result does first. */
  read(): Promise<string>;
  stop(): void;
}

/** One run of a turn's sandbox. */
export interface OpenSandbox {
  id: string;
  /** False from the moment that it is known to be ending. */
  isOpen: boolean;
  /** Settles if it comes to take commands. */
  opened: Promise<undefined>;
  /** Settles once all of its processes are gone. */
  ended: Promise<Interruption>;
  stop(why: Interruption): Promise<unknown>;
  hasProcesses(): Promise<boolean>;
  /** Hides more paths, and says whether it could. */
  cover(paths: string[]): Promise<boolean>;
}

/** A request whose last report is still to come. */
interface Pending {
  receive(report: Report): void;
  onSupervisorDeath(cause: string): Promise<void> | void;
}

/**
 * The worker's end of one supervisor-process.ts. That process is cheap to fork, keeps floods of output away from the
 * worker, and is still there to kill the commands when the worker freezes or dies.
 */
export class Supervisor {
  readonly #child: ChildProcess;
  readonly #pending = new Map<string, Pending>();
  /** Settles when the process has ended, and so has every command that it started. */
  readonly #ended: Promise<unknown>;
  /** How many answers somebody waits for. An open sandbox is not one. */
  #awaited = 0;
  #isClosing = false;

  /** Its sandboxes are stopped when `hostLease` lapses. */
  constructor(hostLease?: Lease) {
    this.#child = fork(builtFile('bin/supervisor-process.js'), {
      cwd: '/',
      env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}`, TMPDIR: tmpdir() },
      // A small heap keeps forks quick, and memory flat under a flood of output.
      execArgv: ['--max-semi-space-size=1'],
      // Its own session, so that Ctrl-C, or whatever else kills the worker's process group, leaves it working.
      detached: true,
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#child.on('message', (report: Report) => this.#pending.get(report.id)?.receive(report));
    let stderr = '';
    this.#child.stderr?.on('data', (bytes: Buffer) => (stderr = (stderr + bytes.toString()).slice(-1000)));
    this.#ended = new Promise<string>((resolve) => {
      this.#child.on('error', (error) => resolve(error.message));
      this.#child.on('close', (code, signal) => resolve(`${signal ?? `exit code ${code}`} ${stderr}`.trim()));
    }).then((cause) => Promise.all([...this.#pending.values()].map(async (each) => each.onSupervisorDeath(cause))));
    if (!hostLease) return;
    const renew = () => this.#send({ type: 'renewSandboxes', expiresAt: hostLease.expiresAt });
    renew();
    void this.#ended.then(hostLease.onRenew(renew));
  }

  get isAlive(): boolean {
    return this.#child.connected;
  }

  open(id: string, spec: SandboxSpec, onNotice: (text: string) => void): OpenSandbox {
    let init: number | undefined;
    let onOpened: (nothing: undefined) => void;
    const opened = new Promise<undefined>((resolve) => (onOpened = resolve));
    const ended = new Promise<Interruption>((resolve) => {
      this.#pending.set(id, {
        receive(report) {
          if (report.type === 'spawned') init = report.pid;
          if (report.type === 'opened') onOpened(undefined);
          if (report.type === 'notice') onNotice(report.text);
          if (report.type === 'sandboxEnded') resolve(report.why);
        },
        async onSupervisorDeath() {
          sandbox.isOpen = false;
          await killTree(init === undefined ? markedTree(id, undefined) : namespaceTree(init));
          resolve({ type: 'killed', reason: 'the process that supervised it had died' });
        },
      });
    }).finally(() => {
      sandbox.isOpen = false;
      this.#pending.delete(id);
    });
    const sandbox: OpenSandbox = {
      id,
      isOpen: true,
      opened,
      ended,
      stop: (why) => {
        sandbox.isOpen = false;
        this.#send({ type: 'stopSandbox', id, why });
        return this.#keepAliveFor(ended);
      },
      hasProcesses: () => this.#ask(id, { type: 'hasProcesses' }),
      cover: (paths) => this.#ask(id, { type: 'cover', paths }),
    };
    this.#send({ type: 'open', id, spec });
    void this.#keepAliveFor(Promise.race([opened, ended]));
    return sandbox;
  }

  start(spec: CommandSpec, { lease, onProgress }: StartOptions): RunningCommand {
    const id = randomUUID();
    const readers: ((output: string) => void)[] = [];
    let pid: number | undefined;
    const ended = new Promise<CommandResult>((resolve, reject) => {
      this.#pending.set(id, {
        receive(report) {
          if (report.type === 'spawned') pid = report.pid;
          if (report.type === 'progress') onProgress?.(report.progress);
          if (report.type === 'output') readers.shift()?.(report.output);
          if (report.type === 'ended') resolve(report.result);
        },
        onSupervisorDeath: async (cause) => {
          await killTree(markedTree(spec.sandboxId ?? id, pid));
          await this.#pending.get(spec.sandboxId ?? '')?.onSupervisorDeath(cause);
          reject(new Error(`The command supervisor died (${cause}), so the command's outcome is unknown.`));
        },
      });
    });
    this.#send({ type: 'start', id, spec, expiresAt: lease?.expiresAt ?? Infinity });
    const unsubscribe = lease?.onRenew(() => this.#send({ type: 'renew', id, expiresAt: lease.expiresAt }));

    const result = this.#track(id, ended.finally(unsubscribe));
    const stop = () => this.#send({ type: 'stop', id });
    return {
      result,
      stop,
      wait(signal) {
        if (signal?.aborted) stop();
        signal?.addEventListener('abort', stop);
        return result.finally(() => signal?.removeEventListener('abort', stop));
      },
      write: (text) => this.#send({ type: 'write', id, text }),
      read: () => {
        this.#send({ type: 'read', id });
        return new Promise((resolve) => readers.push(resolve));
      },
    };
  }

  guard(id: string, pid: number, lease: Lease): () => Promise<void> {
    const ended = new Promise<void>((resolve) => {
      this.#pending.set(id, {
        receive: () => resolve(),
        // Nothing may run on with nobody to end it.
        onSupervisorDeath: () => killTree(markedTree(id, pid)).then(resolve),
      });
    });
    this.#send({ type: 'guard', id, pid, expiresAt: lease.expiresAt });
    const unsubscribe = lease.onRenew(() => this.#send({ type: 'renew', id, expiresAt: lease.expiresAt }));
    const gone = this.#track(id, ended.finally(unsubscribe));
    return () => (this.#send({ type: 'stop', id }), gone);
  }

  execFile(spec: FileSpec): Promise<FileResult> {
    const id = randomUUID();
    const failure = { message: 'the process that started it has died', timedOut: false };
    const ended = new Promise<FileResult>((resolve) => {
      this.#pending.set(id, {
        receive: (report) => report.type === 'fileEnded' && resolve(report.result),
        onSupervisorDeath: () => resolve({ stdout: Buffer.alloc(0), failure }),
      });
    });
    this.#send({ type: 'execFile', id, spec });
    return this.#track(id, ended);
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    this.#refWhileBusy();
    this.#send({ type: 'close' });
    await this.#ended;
  }

  #send(request: Request): void {
    // A send fails only when the process has gone, which `#ended` deals with.
    if (this.isAlive) this.#child.send(request, () => {});
  }

  #ask(sandboxId: string, question: Question): Promise<boolean> {
    if (!this.isAlive) return Promise.resolve(false);
    const id = randomUUID();
    const answered = new Promise<boolean>((resolve) => {
      this.#pending.set(id, {
        receive: (report) => resolve(report.type === 'answer' && report.isYes),
        onSupervisorDeath: () => resolve(false),
      });
    });
    this.#send({ type: 'ask', id, sandboxId, question });
    return this.#track(id, answered);
  }

  #track<Result>(id: string, ended: Promise<Result>): Promise<Result> {
    return this.#keepAliveFor(ended.finally(() => this.#pending.delete(id)));
  }

  #keepAliveFor<Result>(answer: Promise<Result>): Promise<Result> {
    this.#awaited++;
    this.#refWhileBusy();
    return answer.finally(() => {
      this.#awaited--;
      this.#refWhileBusy();
    });
  }

  /** An idle supervisor does not keep the worker's process alive, and ends with it. */
  #refWhileBusy(): void {
    const method = this.#awaited > 0 || this.#isClosing ? 'ref' : 'unref';
    for (const handle of [this.#child, this.#child.channel, this.#child.stderr as Socket | null]) handle?.[method]();
  }
}

let shared: Supervisor | undefined;

const sharedSupervisor = () => (shared?.isAlive ? shared : (shared = new Supervisor()));

/**
 * Runs a short program, such as git for a snapshot, since forking a worker stalls all its turns for longer than git
 * takes. Its supervisor is no sandbox's: a turn's last diff is taken while the sandbox closes, or has lost its own.
 */
export function execFile(spec: FileSpec): Promise<FileResult> {
  return sharedSupervisor().execFile(spec);
}

/**
 * Has the processes of a running program, marked with `id`, ended when `lease` lapses or the worker dies.
 * Returns a function that ends them now, and waits until they are gone.
 */
export function guardProgram(id: string, pid: number, lease: Lease): () => Promise<void> {
  return sharedSupervisor().guard(id, pid, lease);
}
