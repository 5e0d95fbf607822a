import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { decisionSchema, type Decision } from '../protocol/approvals.ts';
import { parseDuration } from '../protocol/duration.ts';
import type { TurnEvent } from '../protocol/events.ts';
import {
  pruneSchema,
  type Check,
  type Patch,
  type Pruned,
  type PruneOptions,
  type TurnFilter,
  type TurnRecord,
  type TurnSummary,
} from '../protocol/operations.ts';
import type { Scheduling, TurnRequest } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import {
  abortWorkflow,
  admitPastAbandoned,
  closeAbandoned,
  closeTurn,
  decideApproval,
  listTurns,
  pruneThreads,
  readLastingEvents,
  readPatch,
  requestOf,
  steerTurn,
  stopTurn,
  Store,
  turnSummaryOf,
  workflowState,
  type Turn,
} from '../store/index.ts';
import { checkCluster } from './checkup.ts';
import { follow } from './follow.ts';
import { getTurn, noSuchTurn, type FollowOptions, type Gateway } from './gateway.ts';
import { stallOf } from './stalls.ts';
import { startWorkflow, unopenedRequest } from './workflows.ts';

/** A Temporal server, reached only when it is needed, which it is not to read a finished turn. */
export interface TemporalAccess {
  temporal: () => Promise<Client>;
  taskQueueFor: (turnId: string) => string;
  /** Whether other Temporal clients may have started turns that the store does not know yet. */
  isShared: boolean;
  close?: () => Promise<void>;
}

/** Reaches turns through the store and Temporal themselves. */
export class DirectGateway implements Gateway {
  readonly store: Store;
  readonly #access: TemporalAccess;

  static async open(store: string, access: TemporalAccess, secrets?: Secrets): Promise<DirectGateway> {
    return new DirectGateway(await Store.open(store, secrets), access);
  }

  private constructor(store: Store, access: TemporalAccess) {
    this.store = store;
    this.#access = access;
  }

  async start(id: string, given: TurnRequest, scheduling: Scheduling = {}): Promise<TurnSummary> {
    const { store } = this;
    const { temporal, taskQueueFor } = this.#access;
    const request = JSON.parse(store.secrets.stringify(given)) as TurnRequest;
    // Temporal is reached first, so that no turn is admitted while nothing could run it.
    if (!(await this.#find(id))) await temporal();
    if (request.resume) await this.#find(request.resume);
    const taskQueue = scheduling.taskQueue ?? taskQueueFor(id);
    const admitted = await admitPastAbandoned(store, temporal, {
      id,
      taskQueue,
      request,
      delayMs: parseDuration(scheduling.startDelay ?? ''),
    });
    if (admitted.turn.status === 'running') await startWorkflow(await temporal(), admitted, request, scheduling);
    return turnSummaryOf(admitted.turn);
  }

  async find(id: string): Promise<TurnSummary | undefined> {
    const turn = await this.#find(id);
    const wasAbandoned =
      turn?.status === 'running' && this.#access.isShared && (await this.#checkWorkflow(id)) === 'closed';
    return turn && turnSummaryOf(wasAbandoned ? await this.#turn(id) : turn);
  }

  async list(filter: TurnFilter): Promise<TurnSummary[]> {
    // A mistyped or pruned id would otherwise look like the end of the list.
    if (filter.before !== undefined) await this.#turn(filter.before);
    return listTurns(this.store.db, filter);
  }

  async *events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent> {
    await this.#turn(id);
    let told: string | undefined;
    yield* follow(this.store, id, options, async (turn) => {
      const state = await this.#checkWorkflow(id);
      if (state === 'closed' || !options.onStalled || (state && !this.#access.isShared)) return;
      const stall = await this.store.throughOutage(() => stallOf(this.store, turn, state), options.signal);
      if (stall && stall !== told) options.onStalled(stall);
      told = stall;
    });
  }

  async abort(id: string): Promise<void> {
    const turn = await this.#turn(id);
    if (turn.status !== 'running') return;
    // The store first: that stops running work at once, even while no worker can take a workflow task.
    await stopTurn(this.store, id, 'interrupted');
    await abortWorkflow(this.store, await this.#access.temporal(), id, 'interrupted');
    // A turn that no worker has opened has nothing to stop, and may have no worker to close it.
    if (!turn.settings && this.#access.isShared)
      await closeTurn(this.store, id, { type: 'aborted', reason: 'interrupted' });
  }

  async steer(id: string, text: string): Promise<void> {
    await this.#turn(id);
    await steerTurn(this.store, id, { id: randomUUID(), text });
  }

  async decide(id: string, decision: Decision): Promise<void> {
    await this.#turn(id);
    await decideApproval(this.store, this.#access.temporal, id, parseOrRefuse(decisionSchema, decision, 'decision'));
  }

  async record(id: string): Promise<TurnRecord> {
    const { db } = this.store;
    const turn = await getTurn(this, id);
    const [{ prompt = null }, events] = await Promise.all([requestOf(db, id), readLastingEvents(db, id)]);
    return { turn, prompt, events };
  }

  async diff(id: string, { turnOnly = false }): Promise<Patch> {
    return readPatch(this.store.db, await this.#turn(id), turnOnly);
  }

  async prune(options: PruneOptions): Promise<Pruned> {
    const { olderThan, dryRun = false } = parseOrRefuse(pruneSchema, options, 'options');
    return pruneThreads(this.store, parseDuration(olderThan) ?? Infinity, dryRun);
  }

  checkup(taskQueue = this.#access.taskQueueFor('')): Promise<Check[]> {
    return checkCluster(this.store, this.#access.temporal, taskQueue);
  }

  async close(): Promise<void> {
    await this.#access.close?.();
    await this.store.close();
  }

  /** Closes the turn if its workflow is closed. Undefined if Temporal does not answer. */
  async #checkWorkflow(id: string) {
    const state = await this.#access
      .temporal()
      .then((client) => workflowState(client, id))
      .catch(() => undefined);
    if (state === 'closed') await closeAbandoned(this.store, id);
    return state;
  }

  async #find(id: string): Promise<Turn | undefined> {
    const { temporal, isShared } = this.#access;
    const known = await this.store.turn(id);
    if (known || !isShared) return known;
    const unopened = await unopenedRequest(await temporal(), id).catch((cause: unknown) => {
      throw new Error('Temporal did not answer', { cause });
    });
    return unopened ? (await admitPastAbandoned(this.store, temporal, unopened)).turn : this.store.turn(id);
  }

  async #turn(id: string): Promise<Turn> {
    const turn = await this.#find(id);
    if (!turn) throw noSuchTurn(id);
    return turn;
  }
}
