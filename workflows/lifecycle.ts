import {
  allHandlersFinished,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  continueAsNew,
  workflowInfo,
} from '@temporalio/workflow';
import { TurnFailure, type TurnError } from '../protocol/errors.ts';
import { noUsage, type Envelope } from '../protocol/events.ts';
import {
  decodeOpening,
  type Ending,
  type Opening,
  type Plan,
  type Progress,
  type TurnInput,
} from '../protocol/workflow.ts';
import { bookkeeping, errorOf, localActivities } from './activities.ts';
import type { TurnState } from './state.ts';

const LONGEST_HISTORY = 3000;

/** Not cancellable, so that an abort always has a turn to record itself in. */
export async function open(state: TurnState, input: TurnInput): Promise<Opening> {
  try {
    const opened = await CancellationScope.nonCancellable(() => bookkeeping('open the turn').openTurn(input));
    state.phase = 'working';
    if (opened.searchableThread) state.visibility.showThread(opened.searchableThread);
    return decodeOpening(opened);
  } catch (refusal) {
    state.phase = 'refused';
    // The input is invalid, or the id is another request's. The store stays as it was.
    throw unrecordedFailure(refusal);
  }
}

export async function awaitPlan(state: TurnState, opening: Opening): Promise<Plan> {
  switch (opening.type) {
    case 'queued':
      return awaitPlan(
        state,
        decodeOpening(await bookkeeping('wait for the earlier turns of the thread').awaitThread()),
      );
    case 'failed':
      throw new TurnFailure(opening.error);
    case 'planned':
      state.storedRequest = opening.plan.fingerprint;
      state.visibility.showPlan(opening.plan);
      return opening.plan;
  }
}

/** Whether the model's answer ends the turn. It does not if a message came in meanwhile. */
export async function conclude(state: TurnState): Promise<boolean> {
  state.phase = 'ending';
  await condition(allHandlersFinished);
  const isOver = await localActivities.concludeTurn(state.progress.step);
  if (!isOver) state.phase = 'working';
  return isOver;
}

export function isHistoryLong(): boolean {
  const { continueAsNewSuggested, historyLength } = workflowInfo();
  return continueAsNewSuggested || historyLength >= LONGEST_HISTORY;
}

/** Between two steps, moves a long turn to a new run. */
export async function continueIfLong(state: TurnState): Promise<void> {
  if (isHistoryLong()) await continueFrom(state, state.progress);
}

/** Moves the turn to a new run. A pending abort keeps it in this one. */
export async function continueFrom({ storedRequest }: TurnState, carried: Progress): Promise<void> {
  await condition(allHandlersFinished);
  await continueAsNew<(input: TurnInput) => Promise<Envelope>>({ storedRequest, carried });
}

/** Stops what is running, pairs every call, takes the diff, and only then records the envelope. */
export async function close(state: TurnState, ending: Ending): Promise<Envelope> {
  state.phase = 'ending';
  const envelope = await CancellationScope.nonCancellable(async () => {
    await condition(allHandlersFinished);
    if (ending.type === 'aborted') await localActivities.stopTurn(ending.reason);
    return bookkeeping('close the turn').closeTurn(ending);
  }).catch((error: unknown) => {
    throw unrecordedFailure(error);
  });
  state.waitOn(null);
  state.visibility.showEnd(envelope);
  if (envelope.type === 'TurnComplete' && envelope.error) throw workflowFailure(envelope.error, envelope);
  if (envelope.type === 'TurnAborted' && CancellationScope.current().consideredCancelled) {
    throw new CancelledFailure('The turn was aborted.', [envelope]);
  }
  return envelope;
}

/** For an end that the store does not have. Where the turn has a row, the reconciler copies the error to it. */
function unrecordedFailure(thrown: unknown): ApplicationFailure {
  const error = errorOf(thrown);
  const { workflowId: turnId } = workflowInfo();
  const stamp = { threadId: turnId, turnId, seq: 1, at: new Date().toISOString() };
  const nothing = { lastAgentMessage: null, usage: noUsage, baseCommit: null, changedFiles: [] };
  return workflowFailure(error, { type: 'TurnComplete', ...stamp, ...nothing, error });
}

function workflowFailure({ message, code }: TurnError, envelope: Envelope): ApplicationFailure {
  const failure = ApplicationFailure.nonRetryable(message, code, envelope);
  failure.stack = '';
  return failure;
}
