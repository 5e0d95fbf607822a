import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { commandText } from '../protocol/text.ts';
import { monotonicMs, type Lease, type Sandbox } from '../sandbox/index.ts';
import { startShell, type RunningShell, type ShellCommand } from './shell.ts';
import type { ToolContext, ToolResult } from './tool.ts';

const MAX_SESSIONS = 16;

/** The sessions of each turn on this worker, until the model has seen their end or the turn is over. */
export class Sessions {
  readonly #sandbox: Sandbox;
  readonly #hostLease: Lease;
  readonly #byTurn = new Map<string, Map<number, Session>>();

  constructor(sandbox: Sandbox, hostLease: Lease) {
    this.#sandbox = sandbox;
    this.#hostLease = hostLease;
  }

  async start(command: ShellCommand, yieldMs: number, context: ToolContext): Promise<ToolResult> {
    const sessions = this.#byTurn.get(context.turnId) ?? new Map<number, Session>();
    const running = [...sessions.values()].filter(({ state }) => state === 'running').map(({ id }) => id);
    if (running.length >= MAX_SESSIONS) {
      const text = `The command did not start: ${MAX_SESSIONS} sessions are running, the most that a turn may have. End one of ${running.join(', ')}.`;
      return { outcome: 'rejected', text };
    }
    // Random, so that an id from before a restart names no new process.
    let id: number;
    do id = randomInt(10_000, 100_000);
    while (sessions.has(id) || context.openSessions.includes(id));
    const session = new Session(id, this.#hostLease);
    this.#byTurn.set(context.turnId, sessions.set(id, session));
    const result = await session.start(this.#sandbox, command, yieldMs, context);
    if (!result.session?.isRunning) sessions.delete(id);
    return result;
  }

  async type(id: number, chars: string, yieldMs: number, context: ToolContext): Promise<ToolResult> {
    const sessions = this.#byTurn.get(context.turnId);
    const session = sessions?.get(id);
    if (!session && !context.openSessions.includes(id)) {
      return { outcome: 'rejected', text: `There is no session ${id}. It has ended, or belonged to another turn.` };
    }
    const result: ToolResult =
      session && session.state !== 'lost'
        ? await session.type(chars, yieldMs, context)
        : {
            outcome: 'failed',
            text: `Session ${id} was lost with its worker. Its process is gone, and how far it came is unknown. Nothing was typed.`,
            session: { id, isRunning: false },
          };
    if (result.session?.isRunning === false) sessions?.delete(id);
    return result;
  }

  /** Stops a turn's sessions, and says which were still running and which had ended by themselves. */
  async endTurn(turnId: string): Promise<{ stopped: number[]; exited: number[] }> {
    const sessions = [...(this.#byTurn.get(turnId)?.values() ?? [])];
    this.#byTurn.delete(turnId);
    const idsOf = (state: Session['state']) =>
      sessions.filter((session) => session.state === state).map(({ id }) => id);
    const ids = { stopped: idsOf('running'), exited: idsOf('ended') };
    await Promise.all(sessions.map((session) => session.stop()));
    return ids;
  }
}

const CTRL_C = '\u0003';

type Call = Pick<ToolContext, 'sandbox' | 'signal' | 'lease' | 'progress'>;

/** A command that can outlive the call that started it. It runs under its host's lease, and that of any call waiting on it. */
class Session implements Lease {
  readonly id: number;
  state: 'running' | 'ended' | 'lost' = 'running';
  readonly #hostLease: Lease;
  readonly #calls = new Set<Call>();
  #shell: RunningShell | undefined;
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

  async start(sandbox: Sandbox, command: ShellCommand, yieldMs: number, call: Call): Promise<ToolResult> {
    this.#calls.add(call);
    const shell = await startShell(sandbox, command, {
      ...call,
      lease: this,
      progress: (output) => this.#calls.forEach((waiting) => waiting.progress(output)),
    });
    if (shell.type === 'notStarted') return shell.result;
    this.#shell = shell;
    this.#hasTerminal = command.tty === true;
    shell.command.result.then(
      () => (this.state = 'ended'),
      () => (this.state = 'lost'),
    );
    return shell.withNotices(await this.#wait(shell, yieldMs, call));
  }

  async type(chars: string, yieldMs: number, call: Call): Promise<ToolResult> {
    const shell = this.#shell;
    if (!shell) return { outcome: 'rejected', text: `Session ${this.id} has not started yet.` };
    if (this.#hasTerminal) shell.command.write(chars);
    else if (chars === CTRL_C) return this.#interrupt(shell);
    else if (chars)
      return {
        outcome: 'rejected',
        text: `Nothing was typed: session ${this.id} has no input. Start it with tty: true.`,
      };
    return shell.withNotices(await this.#wait(shell, yieldMs, call));
  }

  /** Settles when all of its processes are gone. */
  async stop(): Promise<void> {
    this.#shell?.command.stop();
    await this.#shell?.command.result.catch(() => {});
  }

  async #interrupt(shell: RunningShell): Promise<ToolResult> {
    shell.command.stop();
    const result = shell.describe(await shell.command.result);
    return {
      ...result,
      outcome: result.outcome === 'aborted' ? 'completed' : result.outcome,
      session: { id: this.id, isRunning: false },
    };
  }

  async #wait(shell: RunningShell, yieldMs: number, call: Call): Promise<ToolResult> {
    const running = shell.command;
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
