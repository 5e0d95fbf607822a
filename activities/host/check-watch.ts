import { filesOf, settingsOf, type Turn } from '../../ledger/index.ts';
import type { CallOutcome } from '../../protocol/calls.ts';
import type { Sandbox } from '../../sandbox/index.ts';
import { sandboxIdOf, type Workspaces } from '../../workspace/index.ts';

const ADVICE = 'so the check may not hold for the final files. Run it again on them.';

/** Notices when background processes may have changed the files that a passing check saw. */
export class CheckWatch {
  readonly #sandbox: Sandbox;
  readonly #workspaces: Workspaces;
  /** The files at the start and the end of each turn's passing check. Without background processes there is no entry. */
  readonly #trees = new Map<string, { before: string | undefined; after: string | undefined }>();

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
    const before = mayRace ? await this.#snapshot(turn) : undefined;
    const outcome = await runCheck();
    const hasPassed = outcome.type === 'ended' && outcome.result.outcome === 'completed';
    if (hasPassed && (mayRace || (await this.#sandbox.hasProcesses(sandboxId)))) {
      const after = await this.#snapshot(turn);
      this.#trees.set(turn.id, { before: mayRace ? before : after, after });
    }
    return outcome;
  }

  /** For a closing turn whose processes are gone. */
  async warningFor(turn: Turn): Promise<string | undefined> {
    const trees = this.#trees.get(turn.id);
    if (!trees || turn.lifecycle.closing?.ending.type !== 'answered') return undefined;
    const last = await this.#snapshot(turn);
    if (last !== undefined && last === trees.before && last === trees.after) return undefined;
    return trees.before === trees.after
      ? `Files changed after the check had passed, while background processes were running, ${ADVICE}`
      : `Files changed during the check, while background processes were running, ${ADVICE}`;
  }

  forget(turnId: string): void {
    this.#trees.delete(turnId);
  }

  /** One that fails counts as a change. The last diff reports the cause. */
  #snapshot(turn: Turn): Promise<string | undefined> {
    return this.#workspaces.snapshot(filesOf(turn)).catch(() => undefined);
  }
}
