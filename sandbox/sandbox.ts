import { describeError, failure } from '../protocol/errors.ts';
import type { SandboxMode } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { confinementOf, type Backend } from './backend.ts';
import { Bubblewrap } from './bubblewrap.ts';
import { commandEnvironment, withoutSecrets } from './environment.ts';
import type { Argv, CommandOptions, Launch } from './messages.ts';
import { requireFolder } from './paths.ts';
import type { OperatorPolicy, SandboxPolicy } from './policy.ts';
import { Seatbelt } from './seatbelt.ts';
import { Supervisor, type RunningCommand, type StartOptions } from './supervisor.ts';

interface ExecOptions extends CommandOptions, StartOptions {
  cwd: string;
  /** Nothing starts once this has fired. To stop a running command with it, pass it to `wait`. */
  signal?: AbortSignal;
}

type ExecResult =
  | { type: 'running'; command: RunningCommand }
  | { type: 'notStarted'; cause: string }
  | { type: 'aborted' };

/** Runs one worker's commands: under bubblewrap on Linux, under Seatbelt on macOS, or unconfined. */
export class Sandbox {
  /** Kept out of every command's environment and output. */
  readonly secrets: Secrets;
  readonly #findBwrap: () => Promise<string>;
  readonly #running = new Map<RunningCommand, string>();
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

  /** Starts a program under a policy. Throws only if the sandbox is closed. */
  async exec(policy: SandboxPolicy | OperatorPolicy, argv: Argv, options: ExecOptions): Promise<ExecResult> {
    const { cwd, signal, lease, onProgress, ...commandOptions } = options;
    let launch: Launch;
    try {
      launch = await this.#launchOf(policy, argv, cwd);
    } catch (error) {
      return { type: 'notStarted', cause: describeError(error) };
    }
    if (signal?.aborted) return { type: 'aborted' };

    if (this.#isClosed) throw new Error('The command supervisor is closed.');
    if (!this.#supervisor?.isAlive) this.#supervisor = new Supervisor();
    // What the operator's program prints is an answer, which its caller must read unaltered.
    const spec = { ...launch, ...commandOptions, secrets: policy.mode === 'operator' ? [] : this.secrets.values };
    const command = this.#supervisor.start(spec, { lease, onProgress });
    if (policy.mode !== 'operator') this.#running.set(command, policy.id);
    void command.result.catch(() => {}).then(() => this.#running.delete(command));
    return { type: 'running', command };
  }

  /** Ends the sandbox of the policies with this id, and resolves when all of its processes are gone. */
  async stop(id: string): Promise<void> {
    const commands = [...this.#running].flatMap(([command, owner]) => (owner === id ? command : []));
    await Promise.allSettled(commands.map((command) => command.wait(AbortSignal.abort())));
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

  async #launchOf(policy: SandboxPolicy | OperatorPolicy, argv: Argv, cwd: string): Promise<Launch> {
    switch (policy.mode) {
      case 'operator':
        return { argv, cwd, env: withoutSecrets(policy.env, this.secrets) };
      case 'danger-full-access':
        requireFolder(cwd);
        return { argv, cwd, env: commandEnvironment(policy, this.secrets) };
      case 'read-only':
      case 'workspace-write': {
        const env = commandEnvironment(policy, this.secrets);
        const backend = await this.#backendFor(policy.allowHosts ?? []);
        const confinement = confinementOf(policy, env);
        return { ...backend.wrap(argv, cwd, confinement), isSandboxed: true, removeOnExit: confinement.removeOnExit };
      }
    }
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
