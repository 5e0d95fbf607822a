import {
  ActivityCancellationType,
  ActivityFailure,
  ApplicationFailure,
  proxyActivities,
  proxyLocalActivities,
  TimeoutFailure,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.ts';
import { describeError, turnError, TurnFailure, workerLost, type TurnError } from '../protocol/errors.ts';
import { TURN_STOPPED, type Route } from '../protocol/workflow.ts';

/** Activities end by their own limits. This one only has to lie beyond them. */
const NO_LIMIT = '30 days';

/** For the activities that heartbeat rarely, whose loss shows sooner in their host's lease. */
const BACKSTOP = '20s';

const withOptions = (options: ActivityOptions) =>
  proxyActivities<Activities>({
    startToCloseTimeout: NO_LIMIT,
    heartbeatTimeout: '5s',
    // An abort does not wait on Temporal for work to stop: the ledger says when it has.
    cancellationType: ActivityCancellationType.TRY_CANCEL,
    ...options,
  });

const persistently = { initialInterval: '200ms', maximumInterval: '5s' } as const;

/** Idempotent, for any worker, and tried until the store answers. */
export const bookkeeping = (summary: string) => withOptions({ summary, retry: persistently });

/** The same, for work that mostly waits. */
export const patiently = (summary: string) => withOptions({ summary, heartbeatTimeout: '10s', retry: persistently });

/** Single writes to the store, as local activities: an abort never queues behind the work that it is to stop. */
export const localActivities = proxyLocalActivities<
  Pick<Activities, 'stopTurn' | 'steerTurn' | 'pauseTurn' | 'concludeTurn' | 'decideApproval' | 'closeApproval'>
>({
  startToCloseTimeout: '5s',
  retry: persistently,
});

/** The retry budget of sampling. The activity gives each delay, and marks terminal kinds non-retryable. */
export const sampling = (attempts: number, summary: string) =>
  withOptions({
    summary,
    heartbeatTimeout: BACKSTOP,
    retry: { maximumAttempts: attempts, initialInterval: '200ms' },
  });

/** Each attempt first looks up what the one before it did. A forge that names a delay gets that one. */
export const delivering = () =>
  withOptions({ summary: 'deliver', retry: { maximumAttempts: 6, initialInterval: '500ms' } });

/** Work that needs the workspace. */
export const onHost = ({ queue, isPinned }: Route, summary: string, options: ActivityOptions) =>
  withOptions({
    taskQueue: queue,
    summary,
    // Otherwise a task would wait for ever on the queue of a host that is gone.
    scheduleToStartTimeout: isPinned && '10s',
    ...options,
  });

export const ACQUIRING: ActivityOptions = { retry: { ...persistently, maximumAttempts: 6 } };

/** With one attempt, Temporal never replays a side effect. */
export const CALLING: ActivityOptions = { retry: { ...persistently, maximumAttempts: 1 }, heartbeatTimeout: BACKSTOP };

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
    return workerLost();
  }
  const carried = cause instanceof ApplicationFailure ? (cause.details?.[0] as TurnError | undefined) : undefined;
  return carried?.kind
    ? carried
    : turnError(
        'Fatal',
        `The turn broke unexpectedly: ${describeError(error)}. Look at the workspace before you resume.`,
      );
}
