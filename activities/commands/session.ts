import { setTimeout as sleep } from 'node:timers/promises';
import { commandText } from '../../protocol/command-text.ts';
import { monotonicMs, type Lease } from '../lease.ts';
import type { ToolContext, ToolResult } from '../tools/tool.ts';
import { startShell, type ShellCommand, type ShellDeps, type StartedShell } from './shell.ts';

const CTRL_C = '\u0003';

type Call = Pick<ToolContext, 'sandbox' | 'signal' | 'lease' | 'progress'>;

/** A command that can outlive the call that started it. It runs under its host's lease, and that of any call waiting on it. */
export class Session implements Lease {
  readonly id: number;
  state: 'running' | 'ended' | 'lost' = 'running';
  readonly #hostLease: Lease;
  readonly #calls = new Set<Call>();
  #shell: StartedShell | undefined;
  #hasTerminal = false;

  constructor(id: number, hostLease: Lease) {
    this.id = id;
    this.#hostLease = hostLease;
  }

  get expiresAt(): number {
    return Math.min(this.#hostLease.expiresAt, ...Array.from(this.#calls, ({ lease }) => lease.expiresAt));
  }

  onRenew(listener: () => void): () => void {
    return this.#hostLease.onRenew(listener);
  }

  async start(deps: ShellDeps, command: ShellCommand, yieldMs: number, call: Call): Promise<ToolResult> {
    this.#calls.add(call);
    const shell = await startShell(deps, command, {
      ...call,
      lease: this,
      progress: (output) => this.#calls.forEach((waiting) => waiting.progress(output)),
    });
    if ('outcome' in shell) return shell;
    this.#shell = shell;
    this.#hasTerminal = command.tty === true;
    shell.running.result.then(
      () => (this.state = 'ended'),
      () => (this.state = 'lost'),
    );
    return this.#wait(shell, yieldMs, call);
  }

  async type(chars: string, yieldMs: number, call: Call): Promise<ToolResult> {
    const shell = this.#shell;
    if (!shell) return { outcome: 'rejected', text: `Session ${this.id} has not started yet.` };
    if (this.#hasTerminal) shell.running.write(chars);
    else if (chars === CTRL_C) return this.#interrupt(shell);
    else if (chars)
      return {
        outcome: 'rejected',
        text: `Nothing was typed: session ${this.id} has no input. Start it with tty: true.`,
      };
    return this.#wait(shell, yieldMs, call);
  }

  /** Settles when all of its processes are gone. */
  async stop(): Promise<void> {
    this.#shell?.running.stop();
    await this.#shell?.running.result.catch(() => {});
  }

  async #interrupt(shell: StartedShell): Promise<ToolResult> {
    shell.running.stop();
    const result = shell.describe(await shell.running.result);
    return {
      ...result,
      outcome: result.outcome === 'aborted' ? 'completed' : result.outcome,
      session: { id: this.id, isRunning: false },
    };
  }

  async #wait(shell: StartedShell, yieldMs: number, call: Call): Promise<ToolResult> {
    const { running } = shell;
    const startedAt = monotonicMs();
    const over = new AbortController();
    this.#calls.add(call);
    try {
      const yielded = sleep(yieldMs, undefined, { signal: AbortSignal.any([over.signal, call.signal]) });
      await Promise.race([running.result, yielded.catch(() => {})]);
      if (call.signal.aborted) running.stop();
      const seen = await (call.signal.aborted ? running.result : Promise.race([running.result, running.read()]));
      const wallMs = monotonicMs() - startedAt;
      const isRunning = typeof seen === 'string';
      const result: ToolResult = isRunning
        ? { outcome: 'completed', text: commandText(wallMs, [`Process running with session ID ${this.id}`], seen) }
        : shell.describe({ ...seen, wallMs });
      return { ...result, text: result.text.replaceAll('\r\n', '\n'), session: { id: this.id, isRunning } };
    } finally {
      over.abort();
      this.#calls.delete(call);
    }
  }
}
