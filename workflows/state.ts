import {
  CancellationScope,
  ContinueAsNew,
  defineQuery,
  defineSignal,
  isCancellation,
  setHandler,
} from '@temporalio/workflow';
import type { AbortReason } from '../protocol/events.ts';
import type { Ending, Progress, StoredRequest, TurnInput, WaitingOn } from '../protocol/workflow.ts';
import { errorOf, isStop } from './activities.ts';
import { TurnVisibility } from './visibility.ts';

const abortSignal = defineSignal('abort');
const statusQuery = defineQuery<{
  step: number;
  waitingOn: WaitingOn | null;
  retryAt?: string;
  approvals: { approvalId: string; summary: string }[];
}>('status');

/** All that the workflow holds: ids and counters. The conversation is in the store. */
export class TurnState {
  readonly progress: Progress;
  /** How a new run finds the request. */
  storedRequest = '';
  acquiring: Promise<void> | undefined;
  readonly visibility = new TurnVisibility();
  retryAt: string | undefined;
  /** The pending approvals, each with the summary of its call; and those that the store has an answer to. */
  readonly approvals = new Map<string, string>();
  readonly decided = new Set<string>();
  hasOpenCalls = false;
  runningAgents = 0;
  /** A call has ended the turn, while others are still running. */
  hasFatalCall = false;
  failedDispatches = 0;
  phase: 'opening' | 'refused' | 'working' | 'ending' = 'opening';
  #waitingOn: WaitingOn | null = 'worker';
  readonly #work = new CancellationScope();
  #abortReason: AbortReason | undefined;

  constructor(input: TurnInput) {
    // The input is not validated yet, and may be anything.
    this.progress = { step: 0, ...(input as Partial<StoredRequest> | undefined)?.carried };
    setHandler(abortSignal, () => this.abort('interrupted'));
    setHandler(statusQuery, () => ({
      step: this.progress.step,
      waitingOn: this.#waitingOn,
      retryAt: this.retryAt,
      approvals: Array.from(this.approvals, ([approvalId, summary]) => ({ approvalId, summary })),
    }));
  }

  waitOn(what: WaitingOn | null): void {
    this.#waitingOn = what;
    this.visibility.showProgress(this.progress, what, this.approvals, this.retryAt);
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
      if (error instanceof ContinueAsNew && !this.#work.consideredCancelled) throw error;
      const isAbort = this.#work.consideredCancelled || isCancellation(error) || isStop(error);
      return isAbort
        ? { type: 'aborted', reason: this.#abortReason ?? 'interrupted' }
        : { type: 'failed', error: errorOf(error) };
    }
  }
}
