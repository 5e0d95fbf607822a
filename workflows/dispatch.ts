import { isCancellation } from '@temporalio/workflow';
import type { CallKey, CallStanding } from '../protocol/workflow.ts';
import { bookkeeping, onHost } from './activities.ts';
import { isStop, timeoutOf } from './failures.ts';
import type { TurnState } from './state.ts';

const MOST_FAILURES_IN_A_ROW = 6;

/** Sends a call to the turn's host once. If that fails, the ledger says what became of it. Null if nothing ran. */
export async function dispatch(state: TurnState, key: CallKey, summary: string): Promise<CallStanding | null> {
  let failure: unknown;
  state.waitOn('tool');
  try {
    const standing = await onHost({ queue: state.progress.hostQueue ?? '', isPinned: true }, summary).runTool(key);
    state.failedDispatches = 0;
    if (standing) return standing;
  } catch (error) {
    if (isCancellation(error) || isStop(error)) throw error;
    failure = error;
  }
  const standing = await bookkeeping(`what became of ${summary}`).settleCall(key);
  if (!standing && failure && !timeoutOf(failure) && ++state.failedDispatches >= MOST_FAILURES_IN_A_ROW) throw failure;
  return standing;
}
