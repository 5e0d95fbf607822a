import { isCancellation } from '@temporalio/workflow';
import { TurnFailure } from '../protocol/errors.ts';
import type { CallEnded, CallKey, CallPreview, Sampled } from '../protocol/workflow.ts';
import { bookkeeping, onHost } from './activities.ts';
import { isStop, timeoutOf } from './failures.ts';
import type { TurnState } from './state.ts';
import { acquireWorkspace } from './workspace.ts';

const MOST_AT_ONCE = 8;
const MOST_FAILED_DISPATCHES = 6;

type Call = CallPreview & { position: number };

/** Runs the calls of one response. After a Fatal, running ones finish and no other starts. */
export async function runCalls(state: TurnState, { step, calls }: Sampled): Promise<void> {
  for (const group of overlappingGroups(calls)) {
    state.waitingOn = 'tool';
    const ends = await Promise.all(group.map(({ position, summary }) => runCall(state, { step, position }, summary)));
    const fatal = ends.find((ended) => ended.fatal)?.fatal;
    if (fatal) throw new TurnFailure(fatal);
  }
}

function overlappingGroups(calls: CallPreview[]): Call[][] {
  const groups: Call[][] = [];
  for (const [position, call] of calls.entries()) {
    const last = groups.at(-1);
    if (last && !call.alone && !last[0]?.alone && last.length < MOST_AT_ONCE) last.push({ ...call, position });
    else groups.push([{ ...call, position }]);
  }
  return groups;
}

/** A call is dispatched again only when the ledger says that nothing ran. */
async function runCall(state: TurnState, key: CallKey, summary: string): Promise<CallEnded> {
  for (let failures = 0; ;) {
    let failure: unknown;
    try {
      const ended = await onHost({ queue: state.progress.hostQueue ?? '', isPinned: true }, summary).runTool(key);
      if (ended) return ended;
    } catch (error) {
      if (isCancellation(error) || isStop(error)) throw error;
      failure = error;
    }
    const settled = await bookkeeping(`what became of ${summary}`).settleCall(key);
    if (settled) return settled;
    if (failure && !timeoutOf(failure) && ++failures >= MOST_FAILED_DISPATCHES) throw failure;
    await acquireWorkspace(state);
    state.waitingOn = 'tool';
  }
}
