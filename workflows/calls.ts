// The part of a turn that needs its host: getting the workspace ready there, and running calls in it.
import {
  CancellationScope,
  condition,
  executeChild,
  isCancellation,
  patched,
  workflowInfo,
} from '@temporalio/workflow';
import { TurnFailure } from '../protocol/errors.ts';
import type { Envelope } from '../protocol/events.ts';
import { asCodeSpan } from '../protocol/text.ts';
import {
  decodeCallStatus,
  type CallEnded,
  type CallKey,
  type CallPreview,
  type Plan,
  type Route,
  type RunningAgent,
  type Sampled,
  type TurnInput,
} from '../protocol/workflow.ts';
import { ACQUIRING, bookkeeping, CALLING, errorOf, isStop, onHost, timeoutOf } from './activities.ts';
import { awaitApproval } from './approvals.ts';
import { continueFrom, isHistoryLong } from './lifecycle.ts';
import type { TurnState } from './state.ts';

const MOST_AT_ONCE = 8;
const MOST_FAILURES_IN_A_ROW = 6;

type Call = CallPreview & { position: number };

/** Gets the turn a host that has its files: the same one if it is there or comes back, else one that restores them and sets them up. */
export function acquireWorkspace(state: TurnState, known?: Route): Promise<void> {
  // Overlapping calls that all miss their host look for it once.
  return (state.acquiring ??= acquire(state, known).finally(() => (state.acquiring = undefined)));
}

async function acquire(state: TurnState, known: Route | undefined): Promise<void> {
  for (let route = known; ; route = undefined) {
    state.waitOn('host');
    route ??= await bookkeeping("wait for the workspace's host").findHost();
    if (!route.isPinned) state.waitOn('worker');
    const acquired = await onHost(route, 'prepare the workspace', ACQUIRING)
      .acquireWorkspace()
      .catch((error: unknown) => {
        if (timeoutOf(error) !== 'SCHEDULE_TO_START') throw error;
      });
    if (!acquired && isHistoryLong() && patched('continue-while-acquiring')) await continueWhileAcquiring(state);
    if (!acquired) continue;
    state.progress.hostQueue = acquired.queue;
    if (!acquired.setup) return;
    const status = await dispatch(state, acquired.setup.key, acquired.setup.summary);
    if (status.type === 'ended' && status.fatal) throw new TurnFailure(status.fatal);
    // After an environment's setup the host has more to do: it applies the checkpoint, and `--setup` may be due.
    if (status.type !== 'unclaimed' && !acquired.setup.isOfEnvironment) return;
  }
}

/** A host that is there and takes no task adds to the history without end. The new run gets any open step from the ledger again. */
async function continueWhileAcquiring(state: TurnState): Promise<void> {
  // The end of this run would cancel them.
  await condition(() => state.runningAgents === 0);
  if (state.hasFatalCall) return;
  const { progress } = state;
  const again = state.hasOpenCalls && { step: progress.step - 1, unfinished: undefined, error: undefined };
  await continueFrom(state, { ...progress, ...again, hostQueue: undefined });
}

/** Runs the calls of one response. After a Fatal, running ones finish and no other starts. */
export async function runCalls(state: TurnState, plan: Plan, { step, calls }: Sampled): Promise<void> {
  state.hasOpenCalls = true;
  for (const group of overlappingGroups(calls)) {
    const run = async ({ position, summary }: Call) => {
      const { fatal } = await runCall(state, plan, { step, position }, summary);
      if (fatal) state.hasFatalCall = true;
      return fatal;
    };
    const fatal = (await Promise.all(group.map(run))).find(Boolean);
    if (fatal) throw new TurnFailure(fatal);
  }
  state.hasOpenCalls = false;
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

/** A call is dispatched again only when the ledger says that it is not running, and has not ended. */
async function runCall(state: TurnState, plan: Plan, key: CallKey, summary: string): Promise<CallEnded> {
  for (let hasAgentEnded = false; ;) {
    const status = await dispatch(state, key, summary);
    let refused: CallEnded | null = null;
    switch (status.type) {
      case 'ended':
        return status;
      case 'awaitingAgent': {
        // The host did not come to read the sub-agent's result, and after a Fatal the turn does not wait for it.
        if (hasAgentEnded && state.hasFatalCall) return { outcome: 'aborted' };
        state.runningAgents++;
        const fatalEnd = await runAgent(key, status.agent, summary).finally(() => state.runningAgents--);
        if (fatalEnd) return fatalEnd;
        hasAgentEnded = true;
        break;
      }
      case 'awaitingApproval':
        refused = await awaitApproval(state, plan, key, status.approval, summary);
        break;
      case 'unclaimed':
        break;
    }
    // Waiting may have cost the turn its slot, or its host.
    if (!state.hasFatalCall && !refused?.fatal) await acquireWorkspace(state);
    if (refused) return refused;
    if (state.hasFatalCall && status.type === 'unclaimed') return { outcome: 'aborted' };
  }
}

/** Sends a call to the turn's host once. If that fails, the ledger says what became of it. */
async function dispatch(state: TurnState, key: CallKey, summary: string) {
  let failure: unknown;
  state.waitOn('tool');
  try {
    const host = onHost({ queue: state.progress.hostQueue ?? '', isPinned: true }, summary, CALLING);
    const status = decodeCallStatus(await host.runTool(key));
    state.failedDispatches = 0;
    if (status.type !== 'unclaimed') return status;
  } catch (error) {
    if (isCancellation(error) || isStop(error)) throw error;
    failure = error;
  }
  const status = decodeCallStatus(await bookkeeping(`what became of ${summary}`).settleCall(key));
  const isWorkersFault = status.type === 'unclaimed' && failure && errorOf(failure).kind !== 'WorkerLost';
  if (isWorkersFault && ++state.failedDispatches >= MOST_FAILURES_IN_A_ROW) throw failure;
  return status;
}

/** Runs a sub-agent's turn as a child workflow. Returns its call's end after a Fatal; any other is read by the next claim. */
async function runAgent(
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
