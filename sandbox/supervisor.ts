import { randomUUID } from 'node:crypto';
import type { Secrets } from '../protocol/secrets.ts';
import { Connection } from './connection.ts';
import type { Lease } from './lease.ts';
import type { CommandResult, CommandSpec, Progress } from './spec.ts';

export interface StartOptions {
  /** The command is killed when this lapses. Without one, it may run as long as the worker lives. */
  lease?: Lease;
  onProgress?: (progress: Progress) => void;
}

export interface RunningCommand {
  /** Settles once the whole process tree is gone. Rejects only if the supervisor died: the outcome is unknown. */
  result: Promise<CommandResult>;
  write(text: string): void;
  /** Takes the output since the last read, which the result then leaves out. Never settles if the result does first. */
  read(): Promise<string>;
  stop(): void;
}

/**
 * Runs a worker's commands from a small process of its own. That process is cheap to fork, keeps floods of output
 * away from the worker, and is still there to kill the commands when the worker freezes or dies.
 */
export class Supervisor {
  readonly secrets: Secrets;
  #connection: Connection | undefined;
  #closed = false;

  constructor(secrets: Secrets) {
    this.secrets = secrets;
  }

  start(spec: CommandSpec, { lease, onProgress }: StartOptions = {}): RunningCommand {
    if (this.#closed) throw new Error('The command supervisor is closed.');
    if (!this.#connection?.isOpen) this.#connection = new Connection();
    const connection = this.#connection;
    const id = randomUUID();
    const expiresAt = lease?.expiresAt ?? Infinity;
    const result = connection.run({ type: 'start', id, spec, secrets: this.secrets.values, expiresAt }, onProgress);
    const unsubscribe = lease?.onRenew(() => connection.send({ type: 'renew', id, expiresAt: lease.expiresAt }));
    return {
      result: result.finally(unsubscribe),
      write: (text) => connection.send({ type: 'write', id, text }),
      read: () => connection.read(id),
      stop: () => connection.send({ type: 'stop', id }),
    };
  }

  /** Stops the commands that still run, and waits until they and the supervisor process are gone. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#connection?.send({ type: 'close' });
    await this.#connection?.ended;
  }
}
