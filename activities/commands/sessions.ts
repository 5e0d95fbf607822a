import { randomInt } from 'node:crypto';
import type { Lease } from '../lease.ts';
import type { ToolContext, ToolResult } from '../tools/tool.ts';
import { Session } from './session.ts';
import type { ShellCommand, ShellDeps } from './shell.ts';

const MAX_SESSIONS = 16;

/** The sessions of each turn on this worker, until the model has seen their end or the turn is over. */
export class Sessions {
  readonly #deps: ShellDeps & { hostLease: Lease };
  readonly #byTurn = new Map<string, Map<number, Session>>();

  constructor(deps: ShellDeps & { hostLease: Lease }) {
    this.#deps = deps;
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
    const session = new Session(id, this.#deps.hostLease);
    this.#byTurn.set(context.turnId, sessions.set(id, session));
    const result = await session.start(this.#deps, command, yieldMs, context);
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
    const fates = { stopped: idsOf('running'), exited: idsOf('ended') };
    await Promise.all(sessions.map((session) => session.stop()));
    return fates;
  }
}
