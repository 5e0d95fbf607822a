import {
  CancellationScope,
  condition,
  defineSignal,
  defineUpdate,
  isCancellation,
  setHandler,
  sleep,
} from '@temporalio/workflow';
import type { Decision } from '../protocol/approvals.ts';
import { DECIDED_SIGNAL, type CallEnded, type CallKey, type PendingApproval, type Plan } from '../protocol/workflow.ts';
import { isStop, sampling, localActivities } from './activities.ts';
import type { TurnState } from './state.ts';

const decidedSignal = defineSignal<[approvalId: string]>(DECIDED_SIGNAL);
const decideUpdate = defineUpdate<void, [Decision]>('decide');

/** An answer is checked against the store, which knows of a request a moment before the workflow does. */
export function acceptDecisions(state: TurnState): void {
  setHandler(decidedSignal, (approvalId) => void state.decided.add(approvalId));
  setHandler(decideUpdate, (decision) => localActivities.decideApproval(decision));
}

/** Waits for an answer, holding no worker slot. Returns the call's end, or null if it was approved. */
export async function awaitApproval(
  state: TurnState,
  { maxRetries }: Plan,
  key: CallKey,
  approval: PendingApproval,
  summary: string,
): Promise<CallEnded | null> {
  const { id: approvalId, reviewer, leftMs } = approval;
  state.approvals.set(approvalId, summary);
  state.waitOn('approval');
  state.visibility.index({ PawlApprovalPending: true });
  try {
    if (reviewer === 'user') {
      await waitForPerson(state, approvalId, leftMs, summary);
    } else {
      await sampling(maxRetries + 1, `guardian: ${summary}`)
        .reviewCall({ approvalId, maxRetries })
        .catch((error: unknown) => {
          // Any other failure leaves the request unanswered, which refuses it.
          if (isCancellation(error) || isStop(error)) throw error;
        });
    }
    // After another call's Fatal, closing the turn withdraws the request.
    return state.hasFatalCall ? { outcome: 'aborted' } : await localActivities.closeApproval(key, approvalId);
  } finally {
    state.approvals.delete(approvalId);
    state.visibility.index({ PawlApprovalPending: state.approvals.size > 0 });
  }
}

/** A timer of its own, rather than the condition's, so that it has a summary. */
async function waitForPerson(state: TurnState, approvalId: string, leftMs: number, summary: string): Promise<void> {
  const scope = new CancellationScope();
  const answered = () => condition(() => state.decided.has(approvalId) || state.hasFatalCall);
  await scope
    .run(() => Promise.race([answered(), sleep(leftMs, { summary: `approval ${approvalId}: ${summary}` })]))
    .finally(() => scope.cancel());
}
