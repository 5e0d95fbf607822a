import { CancellationScope, continueAsNew, isCancellation, sleep, workflowInfo } from '@temporalio/workflow';
import type { WatchInput, WatchSummary } from '../protocol/delivery.ts';
import { bookkeeping } from './activities.ts';

const LONGEST_HISTORY = 2000;

/** A watch that the store already has. */
interface StoredWatch {
  storedWatch: string;
}

/** Follows a thread's pull request until it is merged or closed. Between polls it is only a timer. */
export async function watch(input: WatchInput | StoredWatch): Promise<WatchSummary> {
  // The input is not validated yet, and may be anything.
  const { storedWatch } = (input ?? {}) as Partial<StoredWatch>;
  const threadId = storedWatch ?? (await bookkeeping('begin the watch').beginWatch(input as WatchInput));
  try {
    while (!isHistoryLong()) {
      const step = await bookkeeping('look at the pull request').pollWatch(threadId);
      if (step.type === 'ended') return step.watch;
      await sleep(step.delayMs);
    }
  } catch (error) {
    if (isCancellation(error)) await CancellationScope.nonCancellable(() => bookkeeping('stop').stopWatch(threadId));
    throw error;
  }
  return continueAsNew<typeof watch>({ storedWatch: threadId });
}

function isHistoryLong(): boolean {
  const { continueAsNewSuggested, historyLength } = workflowInfo();
  return continueAsNewSuggested || historyLength >= LONGEST_HISTORY;
}
