import { describeError } from '../../protocol/errors.ts';
import type { Log } from '../../protocol/operations.ts';
import {
  confirmDiff,
  holdCheckpointBack,
  saveCheckpoint,
  saveDiff,
  type Place,
  type Store,
  type Turn,
  type TurnTransaction,
} from '../../store/index.ts';
import type { Workspaces } from './workspaces.ts';

const MAX_PATCH_BYTES = 32 * 1024 * 1024;
const TOO_LARGE =
  'The changes of this thread are over 32 MiB, so they are not checkpointed and would be lost with their host.';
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
export class Diffs {
  readonly #store: Store;
  readonly #workspaces: Workspaces;
  readonly #log: Log;
  readonly #pending = new Map<string, Pending>();

  constructor(store: Store, workspaces: Workspaces, log: Log) {
    this.#store = store;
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

  /** Saves the diff now. One that cannot be taken is reported as stale, and never fails the turn. */
  async save(turnId: string): Promise<void> {
    clearTimeout(this.#pending.get(turnId)?.timer);
    this.#pending.delete(turnId);
    await this.#trySave(turnId);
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

  async #trySave(turnId: string): Promise<void> {
    try {
      const turn = await this.#store.throughOutage(() => this.#store.turn(turnId));
      const hasChanges = turn?.status === 'running' && turn.revision > turn.startRevision;
      if (hasChanges && turn.place && this.#workspaces.has(turn)) await this.#snapshot(turn, turn.place);
    } catch (error) {
      this.#log.warn({ turnId, error: describeError(error) }, 'could not save a diff');
    }
  }

  /** The revision is read before the files are, so a snapshot can be newer than it claims but never older. */
  async #snapshot(turn: Turn, { path, copy, baseTree, startTree }: Place): Promise<void> {
    const { id, revision } = turn;
    const update = <Result>(change: (tx: TurnTransaction) => Promise<Result>) =>
      this.#store.throughOutage(() =>
        this.#store.update(id, (tx) => {
          if (tx.turn.status !== 'running' || tx.turn.place?.copy !== copy)
            throw new Error('the turn has ended or moved');
          return change(tx);
        }),
      );
    const snapshots = this.#workspaces.snapshotsOf(turn, path);
    const tree = await snapshots.take();
    if (await update((tx) => confirmDiff(tx, { tree, revision }))) return;

    const own = await snapshots.diff(startTree, tree, MAX_PATCH_BYTES);
    const ofThread =
      baseTree === startTree || turn.parent ? undefined : await snapshots.diff(baseTree, tree, MAX_PATCH_BYTES);
    const earlier =
      copy && !turn.parent ? await snapshots.diff(baseTree, startTree, MAX_PATCH_BYTES - own.patch.length) : undefined;
    await update(async (tx) => {
      await saveDiff(tx, { revision, tree, ...own }, ofThread);
      if (!earlier) return;
      if (!own.truncated && !earlier.truncated)
        return saveCheckpoint(tx, { revision, earlier: earlier.patch, own: own.patch });
      tx.warnOnce(TOO_LARGE);
      await holdCheckpointBack(tx, revision);
    });
  }
}
