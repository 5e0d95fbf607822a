// Keeps a turn's row and its workflow in step.
import type { Client } from '@temporalio/client';
import type { AbortReason } from '../protocol/events.ts';
import type { Ledger } from './ledger.ts';
import { admit, ThreadBusy, type Admission } from './lifecycle/admission.ts';
import { closeTurn, stopTurn } from './lifecycle/closing.ts';
import { quietTurns } from './queries.ts';

const DESCRIBE_DEADLINE_MS = 5000;
const QUIET_MS = 5000;
const TURNS_A_SWEEP = 32;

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
export async function closeAbandoned(ledger: Ledger, turnId: string): Promise<void> {
  await ledger.throughOutage(() => closeTurn(ledger, turnId, { type: 'aborted', reason: 'terminated' }));
}

/** True if the turn's workflow was closed, and so the turn now is too. */
export async function closeIfAbandoned(ledger: Ledger, client: Client, turnId: string): Promise<boolean> {
  const isAbandoned = (await workflowState(client, turnId)) === 'closed';
  if (isAbandoned) await closeAbandoned(ledger, turnId);
  return isAbandoned;
}

/** Like `admit`, but a terminated turn does not keep its thread busy. */
export async function admitPastAbandoned(ledger: Ledger, temporal: () => Promise<Client>, admission: Admission) {
  for (;;) {
    try {
      return await admit(ledger, admission);
    } catch (error) {
      if (!(error instanceof ThreadBusy && (await closeIfAbandoned(ledger, await temporal(), error.turnId))))
        throw error;
    }
  }
}

/** Stops a turn, and tells its workflow. If there is none left to close the turn, it is closed here. */
export async function abortWorkflow(
  ledger: Ledger,
  client: Client,
  turnId: string,
  reason: AbortReason,
): Promise<void> {
  await stopTurn(ledger, turnId, reason);
  try {
    await client.workflow.getHandle(turnId).signal('abort');
  } catch (error) {
    if ((error as Error).name !== 'WorkflowNotFoundError') throw error;
    await closeTurn(ledger, turnId, { type: 'aborted', reason });
  }
}

/** Closes turns that were terminated while nothing was running and nobody was following. They would keep their slots. */
export async function closeAbandonedTurns(ledger: Ledger, client: Client, hostId: string): Promise<void> {
  for (const turnId of await quietTurns(ledger, hostId, QUIET_MS, TURNS_A_SWEEP))
    await closeIfAbandoned(ledger, client, turnId);
}
