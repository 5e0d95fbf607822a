import { ActivityFailure, ApplicationFailure, TimeoutFailure } from '@temporalio/workflow';
import { describeError, turnError, TurnFailure, type TurnError } from '../protocol/errors.ts';
import { TURN_STOPPED } from '../protocol/workflow.ts';

const causeOf = (error: unknown) => (error instanceof ActivityFailure ? error.cause : error);

/** An activity found its turn stopped, or already over. */
export function isStop(error: unknown): boolean {
  const cause = causeOf(error);
  return cause instanceof ApplicationFailure && cause.type === TURN_STOPPED;
}

export function timeoutOf(error: unknown): TimeoutFailure['timeoutType'] {
  const cause = causeOf(error);
  return cause instanceof TimeoutFailure ? cause.timeoutType : undefined;
}

/** The turn's error for whatever ended its work. What no boundary has named is Fatal. */
export function errorOf(error: unknown): TurnError {
  const cause = causeOf(error);
  if (cause instanceof TurnFailure) return cause.error;
  if (cause instanceof TimeoutFailure) {
    return turnError('WorkerLost', 'The worker died or fell silent, and no retry is left. Resume the turn.');
  }
  const carried = cause instanceof ApplicationFailure ? (cause.details?.[0] as TurnError | undefined) : undefined;
  return carried?.kind
    ? carried
    : turnError(
        'Fatal',
        `The turn broke unexpectedly: ${describeError(error)}. Look at the workspace before you resume.`,
      );
}
