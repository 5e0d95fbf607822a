import { filesOf, settingsOf, type Turn } from '../../ledger/index.ts';
import type { CallOutcome } from '../../protocol/calls.ts';
import type { Sandbox } from '../../sandbox/index.ts';
import { sandboxIdOf, type Workspaces } from '../../workspace/index.ts';

const ADVICE = 'so the check may not hold for the final files. Run it again on them.';

/** Notices when the files that a passing check saw are not the turn's final ones. */
export class CheckWatch {
  readonly #sandbox: Sandbox;
  readonly #workspaces: Workspaces;
  /** The files at the start of each turn's passing check and, with background processes, at its end. */
  readonly #trees = new Map<string, { before?: string; after?: string; mayRace: boolean; hasProcesses: boolean }>();

  constructor(sandbox: Sandbox, workspaces: Workspaces) {
    this.#sandbox = sandbox;
    this.#workspaces = workspaces;
  }

  async around(turn: Turn, runCheck: () => Promise<CallOutcome>): Promise<CallOutcome> {
    const sandboxId = sandboxIdOf(filesOf(turn));
    this.forget(turn.id);
    const hasStart = this.#workspaces.policyOf(filesOf(turn), settingsOf(turn).sandbox).start !== undefined;
    // If the check has to start the sandbox, the start command may leave a writer.
    const mayRace = (await this.#sandbox.hasProcesses(sandboxId)) || (hasStart && !this.#sandbox.isOpen(sandboxId));
    const before = await this.#snapshot(turn);
    const outcome = await runCheck();
    if (outcome.type === 'ended' && outcome.result.outcome === 'completed') {
      const hasProcesses = mayRace || (await this.#sandbox.hasProcesses(sandboxId));
      const after = hasProcesses ? await this.#snapshot(turn) : undefined;
      this.#trees.set(turn.id, { before, after, mayRace, hasProcesses });
    }
    return outcome;
  }

  /** For a closing turn whose processes are gone. What the check itself wrote is no cause for a warning. */
  async verdictOn(turn: Turn): Promise<{ holds?: boolean; warning?: string }> {
    const trees = this.#trees.get(turn.id);
    if (!trees || turn.lifecycle.closing?.ending.type !== 'answered') return {};
    const { before, after, mayRace, hasProcesses } = trees;
    const last = await this.#snapshot(turn);
    const isUnchanged = last !== undefined && last === before;
    if (!hasProcesses) return { holds: isUnchanged };
    const when = mayRace && before !== after ? 'during the check' : 'after the check had passed';
    if (last !== undefined && last === after && (isUnchanged || !mayRace)) return { holds: isUnchanged };
    return { warning: `Files changed ${when}, while background processes were running, ${ADVICE}` };
  }

  forget(turnId: string): void {
    this.#trees.delete(turnId);
  }

  /** One that fails counts as a change. The last diff reports the cause. */
  #snapshot(turn: Turn): Promise<string | undefined> {
    return this.#workspaces.snapshot(filesOf(turn)).catch(() => undefined);
  }
}
