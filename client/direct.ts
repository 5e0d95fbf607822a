import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import {
  abortWorkflow,
  admitPastAbandoned,
  closeAbandoned,
  closeTurn,
  decideApproval,
  isRunning,
  Ledger,
  listTurns,
  pruneThreads,
  readLastingEvents,
  readPatch,
  requestOf,
  steerTurn,
  stopTurn,
  turnSummaryOf,
  workflowState,
  type Admission,
  type Turn,
} from '../ledger/index.ts';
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
import { turnRequestSchema, type Scheduling, type TurnRequest } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { asCodeSpan, pawlCommand } from '../protocol/text.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { TurnInput } from '../protocol/workflow.ts';
import { checkCluster } from './checkup.ts';
import { follow, stallOf } from './follow.ts';
import { getTurn, noSuchTurn, type FollowOptions, type Gateway } from './gateway.ts';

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
  readonly #access: TemporalAccess;

  static async open(env: NodeJS.ProcessEnv, access: TemporalAccess, secrets?: Secrets): Promise<DirectGateway> {
    return new DirectGateway(await Ledger.open(env, secrets), access);
  }

  private constructor(ledger: Ledger, access: TemporalAccess) {
    this.ledger = ledger;
    this.#access = access;
  }

  async start(id: string, given: TurnRequest, scheduling: Scheduling = {}): Promise<TurnSummary> {
    const { ledger } = this;
    const { temporal, taskQueueFor } = this.#access;
    const request = JSON.parse(ledger.secrets.stringify(given)) as TurnRequest;
    // Temporal is reached first, so that no turn is admitted while nothing could run it.
    if (!(await this.#find(id))) await temporal();
    if (request.resume) await this.#find(request.resume);
    const taskQueue = scheduling.taskQueue ?? taskQueueFor(id);
    const admitted = await admitPastAbandoned(ledger, temporal, {
      id,
      taskQueue,
      request,
      delayMs: parseDuration(scheduling.startDelay ?? ''),
    });
    if (isRunning(admitted.turn)) await startWorkflow(await temporal(), admitted, request, scheduling);
    return turnSummaryOf(admitted.turn);
  }

  async find(id: string): Promise<TurnSummary | undefined> {
    const turn = await this.#find(id);
    const wasAbandoned =
      turn && isRunning(turn) && this.#access.isShared && (await this.#checkWorkflow(id)) === 'closed';
    return turn && turnSummaryOf(wasAbandoned ? await this.#turn(id) : turn);
  }

  async list(filter: TurnFilter): Promise<TurnSummary[]> {
    // A mistyped or pruned id would otherwise look like the end of the list.
    if (filter.before !== undefined) await this.#turn(filter.before);
    return listTurns(this.ledger, filter);
  }

  async *events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent> {
    await this.#turn(id);
    let lastStall: string | undefined;
    yield* follow(this.ledger, id, options, async (turn) => {
      const state = await this.#checkWorkflow(id);
      if (state === 'closed' || !options.onStalled || (state && !this.#access.isShared)) return;
      const stall = await this.ledger.throughOutage(() => stallOf(this.ledger, turn, state), options.signal);
      if (stall && stall !== lastStall) options.onStalled(stall);
      lastStall = stall;
    });
  }

  async abort(id: string): Promise<void> {
    const turn = await this.#turn(id);
    if (!isRunning(turn)) return;
    // The store first: that stops running work at once, even while no worker can take a workflow task.
    await stopTurn(this.ledger, id, 'interrupted');
    await abortWorkflow(this.ledger, await this.#access.temporal(), id, 'interrupted');
    // A turn that no worker has opened has nothing to stop, and may have no worker to close it.
    if (!turn.lifecycle.settings && this.#access.isShared)
      await closeTurn(this.ledger, id, { type: 'aborted', reason: 'interrupted' });
  }

  async steer(id: string, text: string): Promise<void> {
    await this.#turn(id);
    await steerTurn(this.ledger, id, { id: randomUUID(), text });
  }

  async decide(id: string, decision: Decision): Promise<void> {
    await this.#turn(id);
    await decideApproval(this.ledger, this.#access.temporal, id, parseOrRefuse(decisionSchema, decision, 'decision'));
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

  checkup(taskQueue = this.#access.taskQueueFor('')): Promise<Check[]> {
    return checkCluster(this.ledger, this.#access.temporal, taskQueue);
  }

  async close(): Promise<void> {
    await this.#access.close?.();
    await this.ledger.close();
  }

  /** Closes the turn if its workflow is closed. Undefined if Temporal does not answer. */
  async #checkWorkflow(id: string) {
    const state = await this.#access
      .temporal()
      .then((client) => workflowState(client, id))
      .catch(() => undefined);
    if (state === 'closed') await closeAbandoned(this.ledger, id);
    return state;
  }

  async #find(id: string): Promise<Turn | undefined> {
    const { temporal, isShared } = this.#access;
    const known = await this.ledger.turn(id);
    if (known || !isShared) return known;
    const unopened = await unopenedRequest(await temporal(), id).catch((cause: unknown) => {
      throw new Error('Temporal did not answer', { cause });
    });
    return unopened ? (await admitPastAbandoned(this.ledger, temporal, unopened)).turn : this.ledger.turn(id);
  }

  async #turn(id: string): Promise<Turn> {
    const turn = await this.#find(id);
    if (!turn) throw noSuchTurn(id);
    return turn;
  }
}

/** A larger request goes to the workflow by reference. */
const INLINE_REQUEST_CHARACTERS = 16 * 1024;

/** Starts the workflow of an admitted turn, unless it has one. */
async function startWorkflow(
  client: Client,
  admitted: { turn: Turn; isNew: boolean },
  request: TurnRequest,
  scheduling: Scheduling,
) {
  const { turn, isNew } = admitted;
  const { priority: priorityKey, fairnessKey, fairnessWeight, startDelay } = scheduling;
  const isSmall = JSON.stringify(request).length <= INLINE_REQUEST_CHARACTERS;
  const input: TurnInput = isSmall ? request : { storedRequest: turn.fingerprint };
  try {
    await client.workflow.start('turn', {
      workflowId: turn.id,
      taskQueue: turn.taskQueue,
      args: [input],
      staticSummary: asCodeSpan(turn.title),
      memo: request.labels,
      priority: { priorityKey, fairnessKey, fairnessWeight },
      startDelay: parseDuration(startDelay ?? ''),
      // A turn that was terminated stays so, but an id that the store no longer knows is free.
      workflowIdReusePolicy: isNew ? 'ALLOW_DUPLICATE' : 'REJECT_DUPLICATE',
    });
  } catch (error) {
    if ((error as Error).name === 'WorkflowExecutionAlreadyStartedError') return;
    const advice = `Start it again with that id, or end it with: ${pawlCommand('abort', turn.id)}`;
    throw new Error(`Turn ${turn.id} is stored, but Temporal may not have started it. ${advice}`, { cause: error });
  }
}

/** The request of a turn that another Temporal client started, and that no worker has put in the store yet. */
async function unopenedRequest(client: Client, id: string): Promise<Admission | undefined> {
  if ((await workflowState(client, id)) !== 'running') return undefined;
  const { history } = await client.workflowService.getWorkflowExecutionHistory({
    namespace: client.options.namespace,
    execution: { workflowId: id },
    maximumPageSize: 1,
  });
  const started = history?.events?.[0]?.workflowExecutionStartedEventAttributes;
  const payload = started?.input?.payloads?.[0];
  if (started?.workflowType?.name !== 'turn' || !payload) return undefined;
  const { data: request } = turnRequestSchema.safeParse(
    client.options.loadedDataConverter.payloadConverter.fromPayload(payload),
  );
  return request && { id, taskQueue: started.taskQueue?.name ?? '', request };
}
