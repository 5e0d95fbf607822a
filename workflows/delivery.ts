import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { Plan } from '../protocol/workflow.ts';
import { bookkeeping, delivering, errorOf, isStop } from './activities.ts';
import type { TurnState } from './state.ts';

/** Delivers the turn once `work` has its answer, if the turn asks for that. */
export async function thenDeliver(state: TurnState, plan: Plan, work: Promise<void>): Promise<void> {
  if (!plan.delivers) return work;
  await work.catch((error: unknown) => {
    // After a reset, the ledger may be past the turn's work and not past its delivery.
    if (!isStop(error)) throw error;
  });
  state.waitOn('tool');
  await delivering().deliverTurn(workflowInfo().workflowId);
}

/** Delivers a turn that has ended. The store has the request, and gets the outcome. */
export async function deliver({ turnId }: { turnId: string }): Promise<void> {
  try {
    await delivering().deliverTurn(turnId);
  } catch (error) {
    await CancellationScope.nonCancellable(() =>
      bookkeeping('record the failure').failDelivery(turnId, errorOf(error)),
    );
    throw error;
  }
}
