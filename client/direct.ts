import type { Client } from '@temporalio/client';
import { UsageError } from '../protocol/errors.ts';
import type { TurnEvent } from '../protocol/events.ts';
import type { TurnRequest } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { TurnSummary } from '../protocol/status.ts';
import { oneLine } from '../protocol/text.ts';
import type { TurnInput } from '../protocol/workflow.ts';
import { closeAbandoned, workflowState } from '../store/abandoned.ts';
import { admit, turnsOf } from '../store/admission.ts';
import { closeTurn, stopTurn } from '../store/lifecycle.ts';
import { Store } from '../store/store.ts';
import { summaryOf } from '../store/summaries.ts';
import type { Turn } from '../store/turn.ts';
import { follow } from './follow.ts';
import type { FollowOptions, Gateway } from './gateway.ts';

/** A larger request goes to the workflow by reference. */
const INLINE_REQUEST_CHARACTERS = 16 * 1024;

export interface DirectOptions {
  store: string;
  secrets?: Secrets;
  /** Called when Temporal is needed, which it is not to read a finished turn. */
  temporal: () => Promise<Client>;
  taskQueueFor: (turnId: string) => string;
}

const isNamed = (error: unknown, name: string) => (error as Error | undefined)?.name === name;

/** Reaches turns through the store and Temporal themselves. */
export class DirectGateway implements Gateway {
  readonly store: Store;
  readonly #options: DirectOptions;

  static async open(options: DirectOptions): Promise<DirectGateway> {
    return new DirectGateway(await Store.open(options.store, options.secrets), options);
  }

  private constructor(store: Store, options: DirectOptions) {
    this.store = store;
    this.#options = options;
  }

  async start(id: string, given: TurnRequest): Promise<void> {
    const { store } = this;
    const request = JSON.parse(store.secrets.stringify(given)) as TurnRequest;
    const known = await store.turn(id);
    // Reached first, so that no turn is admitted while nothing could run it.
    if (!known) await this.#options.temporal();
    const { turn, isNew } = await admit(store, { id, taskQueue: this.#options.taskQueueFor(id), request });
    if (turn.status !== 'running') return;

    const isSmall = JSON.stringify(request).length <= INLINE_REQUEST_CHARACTERS;
    const input: TurnInput = isSmall ? request : { storedRequest: turn.fingerprint };
    try {
      await (
        await this.#options.temporal()
      ).workflow.start('turn', {
        workflowId: id,
        taskQueue: turn.taskQueue,
        args: [input],
        staticSummary: oneLine(request.prompt ?? `Continue ${request.resume}`, 180),
        // A turn that was terminated stays so, but an id that the store no longer knows is free.
        workflowIdReusePolicy: isNew ? 'ALLOW_DUPLICATE' : 'REJECT_DUPLICATE',
      });
    } catch (error) {
      if (!isNamed(error, 'WorkflowExecutionAlreadyStartedError')) throw error;
    }
  }

  async find(id: string): Promise<TurnSummary | undefined> {
    const turn = await this.store.turn(id);
    return turn && summaryOf(turn);
  }

  async thread(id: string): Promise<TurnSummary[]> {
    return (await turnsOf(this.store.db, (await this.#turn(id)).threadId)).map(summaryOf);
  }

  async *events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent> {
    await this.#turn(id);
    let wasAway = false;
    yield* follow(this.store, id, options, async () => {
      // If Temporal is away, the turn is merely paused.
      const state = await this.#options
        .temporal()
        .then((client) => workflowState(client, id))
        .catch(() => undefined);
      if (!state && !wasAway) {
        options.onStalled?.(
          `Temporal does not answer, so turn ${id} is paused. If that lasts, end this command and run: pawl attach ${id}`,
        );
      }
      wasAway = !state;
      if (state === 'closed') await closeAbandoned(this.store, id);
    });
  }

  async abort(id: string): Promise<void> {
    const turn = await this.#turn(id);
    if (turn.status !== 'running') return;
    // The store first: that stops running work at once, even while no worker can take a workflow task.
    await stopTurn(this.store, id, 'interrupted');
    try {
      await (await this.#options.temporal()).workflow.getHandle(id).signal('abort');
    } catch (error) {
      if (!isNamed(error, 'WorkflowNotFoundError')) throw error;
      await closeTurn(this.store, id, { type: 'aborted', reason: 'interrupted' });
    }
  }

  close(): Promise<void> {
    return this.store.close();
  }

  async #turn(id: string): Promise<Turn> {
    const turn = await this.store.turn(id);
    if (!turn) throw new UsageError(`There is no turn ${id}.`, 'notFound');
    return turn;
  }
}
