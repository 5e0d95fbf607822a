import { CancellationScope, executeChild, isCancellation, workflowInfo } from '@temporalio/workflow';
import type { Envelope } from '../protocol/events.ts';
import { asCodeSpan } from '../protocol/text.ts';
import type { CallEnded, CallKey, RunningAgent, TurnInput } from '../protocol/workflow.ts';
import { bookkeeping } from './activities.ts';

/** Runs a sub-agent's turn as a child workflow. Returns its call's end after a Fatal; any other is read by the next claim. */
export async function runAgent(
  key: CallKey,
  { turnId, fingerprint }: RunningAgent,
  summary: string,
): Promise<CallEnded | null> {
  try {
    await executeChild<(input: TurnInput) => Promise<Envelope>>('turn', {
      workflowId: turnId,
      taskQueue: workflowInfo().taskQueue,
      args: [{ storedRequest: fingerprint }],
      staticSummary: asCodeSpan(summary),
      // Closing the parent's turn closes the child's, so nothing has to wait here.
      cancellationType: 'TRY_CANCEL',
      parentClosePolicy: 'REQUEST_CANCEL',
    });
    return null;
  } catch (error) {
    // It failed, was cancelled or terminated by someone else, or was started before a reset.
    if (isCancellation(error) && CancellationScope.current().consideredCancelled) throw error;
    return bookkeeping(`wait for ${summary}`).awaitAgent(key, turnId);
  }
}
