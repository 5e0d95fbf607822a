import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import {
  admit,
  createToken,
  findToken,
  interruptTurn,
  isRunning,
  Ledger,
  listGivenUp,
  listTokens,
  listTurns,
  pruneThreads,
  readFleet,
  readLastingEvents,
  readPatch,
  Reconciler,
  refuseKeysIn,
  requestOf,
  revokeToken,
  steerTurn,
  teamOf,
  turnStatusOf,
  type Admission,
  type Turn,
} from '../ledger/index.ts';
import { decisionSchema, type Decision } from '../protocol/approvals.ts';
import { newTokenSchema, validTraceparent, type Asker, type TokenSummary } from '../protocol/callers.ts';
import { parseDuration } from '../protocol/duration.ts';
import { noSuchTurn } from '../protocol/errors.ts';
import type { TurnEvent } from '../protocol/events.ts';
import type { Fleet } from '../protocol/fleet.ts';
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
import { turnRequestSchema, type Scheduling, type TurnRequest } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { GivenUp } from '../protocol/webhooks.ts';
import { isLocalQueue } from '../protocol/workflow.ts';
import type { Batches } from './batches.ts';
import { checkCluster } from './checkup.ts';
import type { Deliveries } from './deliveries.ts';
import { directBatches } from './direct-batches.ts';
import { directDeliveries } from './direct-deliveries.ts';
import { follow, stallOf } from './follow.ts';
import { getTurn, type FollowOptions, type Gateway, type Tokens } from './gateway.ts';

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
  readonly ledger: Ledger;
  readonly deliveries: Deliveries;
  readonly batches: Batches;
  readonly tokens: Tokens = {
    create: async (token) => createToken(this.ledger, parseOrRefuse(newTokenSchema, token, 'token')),
    list: () => listTokens(this.ledger),
    revoke: (name) => revokeToken(this.ledger, name),
  };
  readonly #traceparent: string | undefined;
  readonly #access: TemporalAccess;
  readonly #reconciler: Reconciler;

  static async open(env: NodeJS.ProcessEnv, access: TemporalAccess, secrets?: Secrets): Promise<DirectGateway> {
    return new DirectGateway(await Ledger.open(env, secrets), access, validTraceparent(env.TRACEPARENT));
  }

  private constructor(ledger: Ledger, access: TemporalAccess, traceparent: string | undefined) {
    this.ledger = ledger;
    this.#traceparent = traceparent;
    this.#access = access;
    this.#reconciler = new Reconciler(ledger, access.temporal);
    // A local queue has no worker once its command has ended, so more work on what ran there needs another.
    const queueAfter = (taskQueue: string, key: string) =>
      access.isShared && !isLocalQueue(taskQueue) ? taskQueue : access.taskQueueFor(key);
    this.batches = directBatches({
      ledger,
      reconciler: this.#reconciler,
      ...access,
      taskQueueAfter: ({ id, taskQueue }) => queueAfter(taskQueue, id),
    });
    this.deliveries = directDeliveries({
      ledger,
      reconciler: this.#reconciler,
      turnOf: (id) => this.#turn(id),
      taskQueueAfter: ({ id, taskQueue }) => queueAfter(taskQueue, `${id}~after`),
    });
  }

  async start(
    id: string,
    given: TurnRequest,
    scheduling: Scheduling = {},
    asker: Asker = { traceparent: this.#traceparent },
  ): Promise<TurnSummary> {
    const { ledger } = this;
    refuseKeysIn(given, ledger.secrets);
    const request = JSON.parse(ledger.secrets.stringify(given)) as TurnRequest;
    const admission = {
      id,
      request,
      scheduling,
      asker,
      taskQueue: scheduling.taskQueue ?? this.#access.taskQueueFor(id),
    };
    const known = await this.#find(id);
    if (request.resume) await this.#find(request.resume);
    // A finished turn needs no Temporal. Admitting it again only checks that the request is the same.
    const isFinished = known && !isRunning(known);
    return turnStatusOf(
      ledger,
      isFinished ? (await admit(ledger, admission)).turn : await this.#reconciler.start(admission),
    );
  }

  async find(id: string): Promise<TurnSummary | undefined> {
    const turn = await this.#find(id);
    if (!turn || !isRunning(turn) || !this.#access.isShared) return turn && turnStatusOf(this.ledger, turn);
    await this.#reconciler.reconcile(id).catch(() => {});
    const current = await this.ledger.turn(id);
    return current && turnStatusOf(this.ledger, current);
  }

  async list(filter: TurnFilter): Promise<TurnSummary[]> {
    // A mistyped or pruned id would otherwise look like the end of the list.
    if (filter.before !== undefined) await this.#turn(filter.before);
    return listTurns(this.ledger, filter);
  }

  async *events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent> {
    await this.#turn(id);
    let lastStall: string | undefined;
    yield* follow(this.ledger, id, options, async () => {
      const state = await this.#reconciler.reconcile(id).catch(() => undefined);
      const current = await this.ledger.throughOutage(() => this.ledger.turn(id), options.signal);
      if (!current || !isRunning(current)) return;
      if (!options.onStalled || (state && !this.#access.isShared && !(await this.ledger.fullDisk()))) return;
      const stall = await this.ledger.throughOutage(() => stallOf(this.ledger, current, state), options.signal);
      if (stall && stall !== lastStall) options.onStalled(stall);
      lastStall = stall;
    });
  }

  async abort(id: string, { by }: Asker = {}): Promise<void> {
    const turn = await this.#turn(id);
    if (!isRunning(turn)) return;
    // In local mode, a command runs the turn's worker.
    await interruptTurn(this.ledger, this.#reconciler, turn, { by, hasWorker: !this.#access.isShared });
  }

  async steer(id: string, text: string, { by }: Asker = {}): Promise<void> {
    await this.#turn(id);
    await steerTurn(this.ledger, id, { id: randomUUID(), text, by });
  }

  async decide(id: string, decision: Decision): Promise<void> {
    await this.#turn(id);
    await this.#reconciler.decide(id, parseOrRefuse(decisionSchema, decision, 'decision'));
  }

  async record(id: string): Promise<TurnRecord> {
    const { ledger } = this;
    const turn = await getTurn(this, id);
    const [{ prompt = null }, events] = await Promise.all([requestOf(ledger, id), readLastingEvents(ledger, id)]);
    return { turn, prompt, events };
  }

  async diff(id: string, { turnOnly = false }): Promise<Patch> {
    return readPatch(this.ledger, await this.#turn(id), turnOnly);
  }

  async prune(options: PruneOptions): Promise<Pruned> {
    const { olderThan, dryRun = false } = parseOrRefuse(pruneSchema, options, 'options');
    return pruneThreads(this.ledger, parseDuration(olderThan) ?? Infinity, dryRun);
  }

  givenUp(): Promise<GivenUp[]> {
    return listGivenUp(this.ledger);
  }

  checkup(taskQueue = this.#access.taskQueueFor('')): Promise<Check[]> {
    return checkCluster(this.ledger, this.#access.temporal, taskQueue, this.#access);
  }

  fleet(days: number, team?: string): Promise<Fleet> {
    return readFleet(this.ledger, days, team);
  }

  /** For the API's server, as the next one is. */
  holderOf(token: string): Promise<TokenSummary | undefined> {
    return findToken(this.ledger, token);
  }

  teamOf(id: string): Promise<string | null | undefined> {
    return teamOf(this.ledger, id);
  }

  async close(): Promise<void> {
    await this.#access.close?.();
    await this.ledger.close();
  }

  async #find(id: string): Promise<Turn | undefined> {
    const { temporal, isShared } = this.#access;
    const known = await this.ledger.turn(id);
    if (known || !isShared) return known;
    const unopened = await unopenedRequest(await temporal(), this.#reconciler, id).catch((cause: unknown) => {
      throw new Error('Temporal did not answer', { cause });
    });
    return unopened ? (await this.#reconciler.admit(unopened)).turn : this.ledger.turn(id);
  }

  async #turn(id: string): Promise<Turn> {
    const turn = await this.#find(id);
    if (!turn) throw noSuchTurn(id);
    return turn;
  }
}

/** The request of a turn that another Temporal client started, and that no worker has put in the store yet. */
async function unopenedRequest(client: Client, reconciler: Reconciler, id: string): Promise<Admission | undefined> {
  if ((await reconciler.stateOf(id)) !== 'running') return undefined;
  const { history } = await client.workflowService.getWorkflowExecutionHistory({
    namespace: client.options.namespace,
    execution: { workflowId: id },
    maximumPageSize: 1,
  });
  const started = history?.events?.[0]?.workflowExecutionStartedEventAttributes;
  const payload = started?.input?.payloads?.[0];
  if (!started || !payload) return undefined;
  const { data: request } = turnRequestSchema.safeParse(
    client.options.loadedDataConverter.payloadConverter.fromPayload(payload),
  );
  return request && { id, taskQueue: started.taskQueue?.name ?? '', request };
}
