import { ApplicationFailure } from '@temporalio/activity';
import {
  describeError,
  errorCodeOf,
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

export function diagnose(thrown: unknown, secrets: Secrets): TurnError {
  const message = secrets.redact(describeError(thrown));
  if (thrown instanceof TurnFailure) return JSON.parse(secrets.stringify(thrown.error)) as TurnError;
  if (thrown instanceof UsageError)
    return turnError(thrown.reason === 'notFound' ? 'ThreadNotFound' : 'InvalidRequest', message);
  if (isBug(thrown)) {
    return turnError(
      'Fatal',
      `pawl itself failed with a ${(thrown as Error).name}: ${message}. Please report it, and look at the workspace before you resume.`,
    );
  }
  if (thrown instanceof SyntaxError)
    return turnError('Json', `A stored record is unreadable: ${message}. Check the store.`);
  return turnError('Io', `The worker's store or disk failed: ${message}. Check them, then resume the turn.`);
}

const BUGS = new Set(['TypeError', 'RangeError', 'ReferenceError', 'URIError', 'EvalError', 'AssertionError']);
/** SQL that the database will never accept: bad data, a broken constraint, bad syntax. */
const BAD_SQL = /^(2[23]\w{3}|42601|SQLITE_(CONSTRAINT|MISMATCH|MISUSE|RANGE|TOOBIG)\w*)$/;

/** Trying again cannot help, so it must not pass for a failure of the store or the disk. */
function isBug(thrown: unknown): boolean {
  const { name = '', message } = (thrown ?? {}) as Partial<Error>;
  // The second is how Kysely says that a row which must exist does not.
  return BUGS.has(name) || message === 'no result' || BAD_SQL.test(errorCodeOf(thrown) ?? '');
}
