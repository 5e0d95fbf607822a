import { reportSessions, runningTurnsOn } from '../../store/index.ts';
import type { Runtime } from '../runtime.ts';

/** Watches the turns whose files are on this host, and does the host's part when one ends, whoever ends it. */
export class Tenants {
  readonly #runtime: Runtime;
  readonly #unwatch = new Map<string, () => void>();
  readonly #wrappingUp = new Set<string>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Takes on the turns that an earlier worker of this host left. */
  async inherit(): Promise<void> {
    const { store, host, diffs } = this.#runtime;
    for (const turn of await runningTurnsOn(store.db, host.id)) {
      if (turn.place?.hostQueue !== host.queue) continue;
      this.add(turn.id);
      diffs.schedule(turn.id);
    }
  }

  add(turnId: string): void {
    if (this.#unwatch.has(turnId)) return;
    const look = () => this.#runtime.inBackground(this.#look(turnId));
    this.#unwatch.set(turnId, this.#runtime.store.watch({ topic: 'control', turnId }, look));
    look();
  }

  close(): void {
    for (const unwatch of this.#unwatch.values()) unwatch();
  }

  async #look(turnId: string): Promise<void> {
    const { store, host, diffs, workspaces, sessions, mcp } = this.#runtime;
    const stopProcesses = () => Promise.all([sessions.endTurn(turnId), mcp.endTurn(turnId)]);
    const turn = await store.throughOutage(() => store.turn(turnId));
    if (turn?.status !== 'running' || turn.host !== host.id) {
      this.#unwatch.get(turnId)?.();
      this.#wrappingUp.delete(turnId);
      if (!this.#unwatch.delete(turnId)) return;
      await stopProcesses();
      if (turn && !turn.parent) await workspaces.release(turn);
    } else if (turn.closing?.host === 'asked' && !this.#wrappingUp.has(turnId)) {
      this.#wrappingUp.add(turnId);
      const [{ stopped, exited }] = await stopProcesses();
      await diffs.save(turnId);
      await store.throughOutage(() =>
        store.update(turnId, (tx) => {
          if (tx.turn.closing?.host !== 'asked') return;
          tx.turn.closing.host = 'done';
          tx.turn.sessions = tx.turn.sessions.filter((id) => !exited.includes(id));
          reportSessions(tx, stopped, 'was still running when the turn ended, and was stopped');
        }),
      );
    }
  }
}
