import { confirmDiff, filesOf, isRunning, recordChanges, type Ledger } from '../../ledger/index.ts';
import { describeError } from '../../protocol/errors.ts';
import { isAwaitingSetup } from '../../protocol/hosts.ts';
import type { Log } from '../../protocol/operations.ts';
import type { Workspaces } from '../../workspace/index.ts';

const SHORTEST_DELAY_MS = 500;
/** Snapshots get at most about 4% of a busy turn's time. */
const DELAY_PER_COST = 25;
/** They are also spread out, so that many busy turns start only a few a second between them. */
const DELAY_PER_WAITING_TURN_MS = 250;
const LONGEST_DELAY_MS = 60_000;

interface Pending {
  timer?: NodeJS.Timeout;
  isDirty: boolean;
}

/** Keeps each turn's diff and checkpoint in the store, off the path of its steps, so that a turn can be closed without its host. */
export class DiffSaver {
  readonly #ledger: Ledger;
  readonly #workspaces: Workspaces;
  readonly #log: Log;
  readonly #pending = new Map<string, Pending>();

  constructor(ledger: Ledger, workspaces: Workspaces, log: Log) {
    this.#ledger = ledger;
    this.#workspaces = workspaces;
    this.#log = log;
  }

  /** The turn's files may have changed. */
  schedule(turnId: string, lastCostMs = 0): void {
    const known = this.#pending.get(turnId);
    if (known) return void (known.isDirty = true);
    const wanted = Math.max(lastCostMs * DELAY_PER_COST, this.#pending.size * DELAY_PER_WAITING_TURN_MS);
    const delayMs = Math.min(Math.max(wanted, SHORTEST_DELAY_MS), LONGEST_DELAY_MS);
    const pending: Pending = { isDirty: false };
    this.#pending.set(turnId, pending);
    pending.timer = setTimeout(() => void this.#saveInBackground(turnId, pending), delayMs);
  }

  /** Saves the diff now. Returns why it could not, if so. */
  save(turnId: string): Promise<string | undefined> {
    clearTimeout(this.#pending.get(turnId)?.timer);
    this.#pending.delete(turnId);
    return this.#trySave(turnId);
  }

  async saveAll(): Promise<void> {
    await Promise.all([...this.#pending.keys()].map((turnId) => this.save(turnId)));
  }

  async #saveInBackground(turnId: string, pending: Pending): Promise<void> {
    const started = performance.now();
    pending.isDirty = false;
    await this.#trySave(turnId);
    if (this.#pending.get(turnId) !== pending) return;
    this.#pending.delete(turnId);
    if (pending.isDirty) this.schedule(turnId, performance.now() - started);
  }

  /** The revision is read before the files are, so a snapshot can be newer than it claims but never older. */
  async #trySave(turnId: string): Promise<string | undefined> {
    const ledger = this.#ledger;
    try {
      const turn = await ledger.throughOutage(() => ledger.turn(turnId));
      if (!turn || !isRunning(turn) || turn.placement.revision <= turn.placement.startRevision) return undefined;
      const files = filesOf(turn);
      if (isAwaitingSetup(files.placement)) return undefined;
      if (!this.#workspaces.has(files)) return "the turn's files are gone from this host";
      const tree = await this.#workspaces.snapshot(files);
      if (await ledger.throughOutage(() => confirmDiff(ledger, turn, tree))) return undefined;
      const changes = await this.#workspaces.changesUpTo(files, tree);
      await ledger.throughOutage(() => recordChanges(ledger, turn, changes));
      return undefined;
    } catch (error) {
      this.#log.warn({ turnId, error: describeError(error) }, 'could not save a diff');
      return describeError(error);
    }
  }
}
