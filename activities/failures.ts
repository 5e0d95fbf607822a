import { ApplicationFailure } from '@temporalio/activity';
import {
  describeError,
  isRetryable,
  turnError,
  TurnFailure,
  TurnStopped,
  UsageError,
  type TurnError,
} from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { TURN_STOPPED } from '../protocol/workflow.ts';

/** How a `TurnError` crosses Temporal: its kind as the failure's type, and itself as the details. */
export function activityFailure(error: TurnError, { retry = isRetryable(error.kind), delayMs }: RetryOptions = {}) {
  const { message, kind } = error;
  const failure = ApplicationFailure.create({
    message,
    type: kind,
    nonRetryable: !retry,
    details: [error],
    nextRetryDelay: delayMs,
  });
  failure.stack = '';
  return failure;
}

interface RetryOptions {
  retry?: boolean;
  delayMs?: number;
}

/** Gives anything that an activity throws its place in the taxonomy, with no key in it. */
export function toActivityFailure(thrown: unknown, secrets: Secrets): ApplicationFailure {
  if (thrown instanceof ApplicationFailure) return thrown;
  if (!(thrown instanceof TurnStopped)) return activityFailure(diagnose(thrown, secrets));
  // The workflow then closes the turn, which tells the rest.
  return Object.assign(ApplicationFailure.nonRetryable('The turn was stopped.', TURN_STOPPED), { stack: '' });
}

function diagnose(thrown: unknown, secrets: Secrets): TurnError {
  const message = secrets.redact(describeError(thrown));
  if (thrown instanceof TurnFailure) return JSON.parse(secrets.stringify(thrown.error)) as TurnError;
  if (thrown instanceof UsageError)
    return turnError(thrown.reason === 'notFound' ? 'ThreadNotFound' : 'InvalidRequest', message);
  if (thrown instanceof SyntaxError)
    return turnError('Json', `A stored record is unreadable: ${message}. Check the store.`);
  return turnError('Io', `The worker's store or disk failed: ${message}. Check them, then resume the turn.`);
}
