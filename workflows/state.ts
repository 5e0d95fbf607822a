import { CancellationScope, defineQuery, defineSignal, isCancellation, setHandler } from '@temporalio/workflow';
import type { AbortReason } from '../protocol/events.ts';
import type { Ending, Sampled, WaitingOn } from '../protocol/workflow.ts';
import { errorOf, isStop } from './failures.ts';

const abortSignal = defineSignal('abort');
const statusQuery = defineQuery<{ step: number; waitingOn: WaitingOn | null }>('status');

/** All that the workflow holds: ids and counters. The conversation is in the store. */
export class TurnState {
  /** The latest step whose response is recorded. */
  step = 0;
  /** What is carried over while no response has completed. */
  unfinished: Sampled['unfinished'];
  hostQueue: string | undefined;
  waitingOn: WaitingOn | null = 'worker';
  readonly #work = new CancellationScope();
  #abortReason: AbortReason | undefined;

  constructor() {
    setHandler(abortSignal, () => this.abort('interrupted'));
    setHandler(statusQuery, () => ({ step: this.step, waitingOn: this.waitingOn }));
  }

  abort(reason: AbortReason): void {
    this.#abortReason ??= reason;
    this.#work.cancel();
  }

  /** Runs the turn's work, and says how it ended. A cancel request and the abort signal both end it here. */
  async untilEnded(work: () => Promise<void>): Promise<Ending> {
    try {
      if (!this.#abortReason) await this.#work.run(work);
      return this.#abortReason ? { type: 'aborted', reason: this.#abortReason } : { type: 'answered' };
    } catch (error) {
      const isAbort = this.#abortReason || isCancellation(error) || isStop(error);
      return isAbort
        ? { type: 'aborted', reason: this.#abortReason ?? 'interrupted' }
        : { type: 'failed', error: errorOf(error) };
    }
  }
}
