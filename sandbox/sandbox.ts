import { describeError, failure } from '../protocol/errors.ts';
import type { SandboxMode } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { confinementOf, type Backend } from './backend.ts';
import { Bubblewrap } from './bubblewrap.ts';
import { commandEnvironment, withoutSecrets } from './environment.ts';
import { folderOf, SandboxHandle, keyOf, type Prepared } from './handle.ts';
import { untilHeld, type Lease } from './lease.ts';
import type { Argv, CommandOptions, CommandSpec } from './messages.ts';
import { requireFolder } from './paths.ts';
import type { OperatorPolicy, SandboxPolicy } from './policy.ts';
import { Seatbelt } from './seatbelt.ts';
import { Supervisor, type RunningCommand, type StartOptions } from './supervisor.ts';

interface ExecOptions extends CommandOptions, StartOptions {
  cwd: string;
  /** Nothing starts once this has fired. To stop a running command with it, pass it to `wait`. */
  signal?: AbortSignal;
  /** The model may never read this command's result, so the next one gets the notices too. */
  leavesNotices?: boolean;
}

type ExecResult =
  /** `takeNotices` gives the sentences about the sandbox that the model has not been told yet. */
  | { type: 'running'; command: RunningCommand; takeNotices(): string[] }
  | { type: 'notStarted'; cause: string }
  | { type: 'aborted' };

/** Runs one worker's commands, each in its turn's sandbox: under bubblewrap on Linux, under Seatbelt on macOS, or unconfined. */
export class Sandbox {
  /** Kept out of every command's environment and output. */
  readonly secrets: Secrets;
  readonly #findBwrap: () => Promise<string>;
  /** By a policy's id, and then by `keyOf`. */
  readonly #handles = new Map<string, Map<string, SandboxHandle>>();
  #hostLease: Lease | undefined;
  #backend: Promise<Backend> | undefined;
  #supervisor: Supervisor | undefined;
  #isClosed = false;

  constructor(secrets: Secrets, findBwrap: () => Promise<string>) {
    this.secrets = secrets;
    this.#findBwrap = findBwrap;
  }

  /** Throws a `Sandbox` failure, with the remedy, unless commands can run in this mode. */
  async probe(mode: SandboxMode, allowHosts: string[] = []): Promise<void> {
    if (mode !== 'danger-full-access') await this.#backendFor(allowHosts);
  }

  /** What `unix_sockets` comes to on this host. */
  async allowsUnixSockets({ mode, unixSockets }: Pick<SandboxPolicy, 'mode' | 'unixSockets'>): Promise<boolean> {
    return mode === 'danger-full-access' || (await this.#backendFor([])).allowsUnixSockets(unixSockets);
  }

  /** From now on, sandboxes last only while this holds. To be called before the first command. */
  holdUnder(hostLease: Lease): void {
    this.#hostLease = hostLease;
  }

  /** Starts a program under a policy, and first the policy's sandbox if need be. Throws only if this is closed. */
  async exec(policy: SandboxPolicy | OperatorPolicy, argv: Argv, options: ExecOptions): Promise<ExecResult> {
    const { cwd, signal = new AbortController().signal, lease, onProgress, leavesNotices, ...commandOptions } = options;
    if (signal.aborted) return { type: 'aborted' };
    if (this.#isClosed) throw new Error('The command supervisor is closed.');
    const start = (supervisor: Supervisor, spec: Omit<CommandSpec, keyof CommandOptions>) =>
      supervisor.start({ ...spec, ...commandOptions }, { lease, onProgress });
    if (policy.mode === 'operator') {
      // What the operator's program prints is an answer, which its caller must read unaltered.
      const spec = { argv, cwd, env: withoutSecrets(policy.env, this.secrets), secrets: [] };
      return { type: 'running', command: start(this.#liveSupervisor(), spec), takeNotices: () => [] };
    }

    try {
      const usual = { ...policy, ...policy.usual };
      // The approval was for one call, so nothing of it may stay behind.
      if (policy.mode !== usual.mode) {
        const command = start(this.#liveSupervisor(), this.#prepare(policy).launchOf(argv, cwd));
        return { type: 'running', command, takeNotices: () => [] };
      }
      const backend =
        policy.mode === 'danger-full-access' ? undefined : await this.#backendFor(policy.allowHosts ?? []);
      const handle = this.#handleOf(usual);
      if (this.#hostLease) await untilHeld(this.#hostLease, signal);
      const ready = await unlessAborted(() => handle.ready(usual, () => this.#prepare(usual, backend)), signal);
      if (!ready) return { type: 'aborted' };

      const { launchOf } = policy.usual ? this.#prepare(policy, backend) : ready;
      const hosts = { allowHosts: usual.allowHosts, grantedHosts: policy.usual && policy.allowHosts };
      const command = start(ready.supervisor, { ...launchOf(argv, cwd), ...hosts, sandboxId: ready.sandbox.id });
      const takeNotices = () => (leavesNotices ? handle.notices : handle.notices.splice(0));
      return { type: 'running', command, takeNotices };
    } catch (error) {
      return { type: 'notStarted', cause: this.secrets.redact(describeError(error)) };
    }
  }

  /** Ends the sandbox of the policies with this id, and resolves when all of its processes are gone. */
  async stop(id: string): Promise<void> {
    await Promise.all(this.#handlesOf(id).map((handle) => handle.stop()));
    this.#handles.delete(id);
  }

  /** Like `stop`, for a turn that may go on. Its next command is told that the sandbox was started anew "because `reason`". */
  async suspend(id: string, reason: string): Promise<void> {
    await Promise.all(this.#handlesOf(id).map((handle) => handle.suspend(reason)));
  }

  isOpen(id: string): boolean {
    return this.#handlesOf(id).some(({ isOpen }) => isOpen);
  }

  /** Whether anything that a command started still runs. */
  async hasProcesses(id: string): Promise<boolean> {
    return (await Promise.all(this.#handlesOf(id).map((handle) => handle.hasProcesses()))).includes(true);
  }

  /** Stops the commands that still run, and waits until they and the supervisor are gone. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#supervisor?.close();
  }

  /** For another worker of this process: it is closed on its own, and need not probe again. */
  clone(): Sandbox {
    const clone = new Sandbox(this.secrets, this.#findBwrap);
    clone.#backend = this.#backend;
    return clone;
  }

  #handlesOf(id: string): SandboxHandle[] {
    return [...(this.#handles.get(id)?.values() ?? [])];
  }

  #handleOf(policy: SandboxPolicy): SandboxHandle {
    const handles = this.#handles.get(policy.id) ?? new Map<string, SandboxHandle>();
    const handle = handles.get(keyOf(policy)) ?? new SandboxHandle(policy, () => this.#liveSupervisor());
    this.#handles.set(policy.id, handles.set(keyOf(policy), handle));
    return handle;
  }

  #liveSupervisor(): Supervisor {
    if (this.#isClosed) throw new Error('its worker is shutting down');
    if (!this.#supervisor?.isAlive) this.#supervisor = new Supervisor(this.#hostLease);
    return this.#supervisor;
  }

  /** Without a backend, commands are unconfined. */
  #prepare(policy: SandboxPolicy, backend?: Backend): Prepared {
    const env = commandEnvironment(policy, this.secrets);
    if (!backend) {
      return {
        launchOf: (argv, cwd) => {
          requireFolder(cwd);
          return { argv, cwd, env, marksLimit: process.platform === 'linux', secrets: this.secrets.values };
        },
      };
    }
    const confinement = confinementOf(policy, env);
    confinement.logFolder = folderOf(policy);
    const { allowHosts, removeOnExit } = confinement;
    return {
      namespace: backend.plan?.(confinement),
      launchOf: (argv, cwd) => ({
        ...backend.wrap(argv, cwd, confinement),
        isSandboxed: true,
        allowHosts,
        removeOnExit,
        secrets: this.secrets.values,
      }),
    };
  }

  async #backendFor(allowHosts: string[]): Promise<Backend> {
    // Only a success is remembered, so that a repaired machine needs no new worker.
    this.#backend ??= process.platform === 'darwin' ? Seatbelt.open() : Bubblewrap.open(this.#findBwrap);
    const backend = await this.#backend.catch((error: unknown) => {
      this.#backend = undefined;
      throw error;
    });
    if (backend.filtersNetwork || allowHosts.length === 0) return backend;
    throw failure('Sandbox', 'sandbox.allow_hosts works only on Linux. Remove it, or run this turn on a Linux worker.');
  }
}

/** Undefined if `signal` fires first. The work then goes on, for the turn's next command or until the turn is stopped. */
async function unlessAborted<Result>(work: () => Promise<Result>, signal: AbortSignal): Promise<Result | undefined> {
  if (signal.aborted) return undefined;
  let onAbort = () => {};
  const aborted = new Promise<undefined>((resolve) => (onAbort = () => resolve(undefined)));
  signal.addEventListener('abort', onAbort);
  return Promise.race([aborted, work()]).finally(() => signal.removeEventListener('abort', onAbort));
}
