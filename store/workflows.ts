import type { Client } from '@temporalio/client';
import type { AbortReason } from '../protocol/events.ts';
import { admit, ThreadBusy, type Admission } from './admission.ts';
import { closeTurn, stopTurn } from './closing.ts';
import type { Store } from './store.ts';

const DESCRIBE_DEADLINE_MS = 5000;

export type WorkflowState = 'running' | 'closed' | 'missing';

/** Of the latest run, so a reset or a continue-as-new counts as running. */
export async function workflowState(client: Client, turnId: string): Promise<WorkflowState> {
  try {
    const describe = () => client.workflow.getHandle(turnId).describe();
    const { status } = await client.withDeadline(Date.now() + DESCRIBE_DEADLINE_MS, describe);
    return ['RUNNING', 'PAUSED', 'CONTINUED_AS_NEW'].includes(status.name) ? 'running' : 'closed';
  } catch (error) {
    if ((error as Error).name === 'WorkflowNotFoundError') return 'missing';
    throw error;
  }
}

/** No workflow code runs after a terminate, so whoever finds an open turn with a closed workflow closes it. */
export async function closeAbandoned(store: Store, turnId: string): Promise<void> {
  await store.throughOutage(() => closeTurn(store, turnId, { type: 'aborted', reason: 'terminated' }));
}

/** True if the turn's workflow was closed, and so the turn now is too. */
export async function closeIfAbandoned(store: Store, client: Client, turnId: string): Promise<boolean> {
  const isAbandoned = (await workflowState(client, turnId)) === 'closed';
  if (isAbandoned) await closeAbandoned(store, turnId);
  return isAbandoned;
}

/** Like `admit`, but a terminated turn does not keep its thread busy. */
export async function admitPastAbandoned(store: Store, temporal: () => Promise<Client>, admission: Admission) {
  for (;;) {
    try {
      return await admit(store, admission);
    } catch (error) {
      if (!(error instanceof ThreadBusy && (await closeIfAbandoned(store, await temporal(), error.turnId))))
        throw error;
    }
  }
}

/** Stops a turn, and tells its workflow. If there is none left to close the turn, it is closed here. */
export async function abortWorkflow(store: Store, client: Client, turnId: string, reason: AbortReason): Promise<void> {
  await stopTurn(store, turnId, reason);
  try {
    await client.workflow.getHandle(turnId).signal('abort');
  } catch (error) {
    if ((error as Error).name !== 'WorkflowNotFoundError') throw error;
    await closeTurn(store, turnId, { type: 'aborted', reason });
  }
}
