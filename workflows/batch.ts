import {
  CancellationScope,
  CancelledFailure,
  continueAsNew,
  defineSignal,
  isCancellation,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import type { BatchRequest, BatchSummary } from '../protocol/batch.ts';
import type { TurnRequest } from '../protocol/request.ts';
import { bookkeeping, patiently } from './activities.ts';

const LONGEST_HISTORY = 1000;

const abortSignal = defineSignal('abort');

/** Works through the items of a batch. They are in the store, so the history does not grow with their number. */
export async function batch(input: BatchRequest | { storedBatch: string }): Promise<BatchSummary> {
  const work = new CancellationScope();
  setHandler(abortSignal, () => work.cancel());
  // The input is not validated yet, and may be anything.
  if (!(input as { storedBatch?: string } | undefined)?.storedBatch)
    await CancellationScope.nonCancellable(() => bookkeeping('open the batch').openBatch(input));
  try {
    const ended = await work.run(() => run(false));
    if (ended) return ended;
    if (!work.consideredCancelled) return await continueAsNew<typeof batch>({ storedBatch: workflowInfo().workflowId });
  } catch (error) {
    if (!isCancellation(error)) throw error;
  }
  const aborted = await CancellationScope.nonCancellable(() => run(true));
  if (!aborted || CancellationScope.current().consideredCancelled)
    throw new CancelledFailure('The batch was aborted.', [aborted]);
  return aborted;
}

/** Undefined when the history has become long. */
async function run(isAborted: boolean): Promise<BatchSummary | undefined> {
  while (isAborted || workflowInfo().historyLength < LONGEST_HISTORY) {
    const step = await patiently(isAborted ? 'abort the items' : 'run the items').runBatch(isAborted);
    if (step.type === 'ended') return step.batch;
    if (step.delayMs) await sleep(step.delayMs, { summary: 'wait for pull requests to be merged' });
  }
  return undefined;
}

/** These two are for clients, which have neither the forges' tokens nor the workers' settings. */
export const refreshPulls = (batchId: string) => bookkeeping('look at the pull requests').refreshPulls(batchId);

export const dryRun = (requests: TurnRequest[]) => bookkeeping('check the requests').checkRequests(requests);
