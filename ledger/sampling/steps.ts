// A step is claimed as a call is, but the latest attempt wins: asking a model twice is safe, and recording twice is not.
import { formatDuration } from '../../protocol/duration.ts';
import { turnError, type TurnError } from '../../protocol/errors.ts';
import type { Transport } from '../../protocol/events.ts';
import type { Attempt } from '../../protocol/sampling.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import { checkRepeats } from '../calls/repeats.ts';
import { deliverInbox } from '../inbox.ts';
import type { Ledger, TurnTransaction } from '../ledger.ts';
import { releaseSlot } from '../placement.ts';
import { assertLive, isRunning, type Turn } from '../turn.ts';
import { spendStep, timeLeftOf } from './budget.ts';

type StepClaim = { type: 'recorded'; sampled: Sampled } | { type: 'claimed'; turn: Turn; timeLeftMs: number };

/** Makes this attempt the only one whose writes count, unless the step already has its response. */
export function claimStep(
  ledger: Ledger,
  attempt: Attempt,
  transportOf: (turn: Turn) => Transport,
  maxRepeats = Infinity,
): Promise<StepClaim> {
  return ledger.update(attempt.turnId, async (tx) => {
    const { turn } = tx;
    assertLive(turn);
    const sampled = recordedResult(turn, attempt.step);
    if (sampled) return { type: 'recorded', sampled };

    const sampling = tx.edit('sampling');
    if (sampling.step.sampler && sampling.step.sampler !== attempt.token) takeOver(tx, attempt, transportOf(turn));
    checkRepeats(turn, maxRepeats);
    deliverInbox(tx);
    await spendStep(tx, attempt.step);
    sampling.step = { number: attempt.step, sampler: attempt.token, result: null };
    sampling.retryAt = null;
    tx.waitOn('model');
    return { type: 'claimed', turn, timeLeftMs: timeLeftOf(turn, tx.now) };
  });
}

function takeOver(tx: TurnTransaction, attempt: Attempt, transport: Transport): void {
  tx.wakeWatchers();
  // The time since the other attempt began was spent waiting for a worker.
  tx.discountWait();
  // Temporal keeps no event of a retried attempt, and a dead worker wrote none.
  const error = turnError('WorkerLost', 'The worker that was sampling died or fell silent.');
  if (attempt.number > 1)
    announceRetry(tx, { ...attempt, number: attempt.number - 1 }, { error, delayMs: 0, transport });
}

export const ownsStep = (turn: Turn, { token }: Attempt) => isRunning(turn) && turn.sampling.step.sampler === token;

/** What the ledger already knows of a step. An earlier step than the latest has nothing left to do. */
export function recordedResult({ sampling: { step } }: Turn, number: number): Sampled | undefined {
  if (number < step.number) return { step: step.number - 1, calls: [] };
  return (number === step.number && step.result) || undefined;
}

export function announceRetry(
  tx: TurnTransaction,
  { number, maxRetries }: Attempt,
  retry: { error: TurnError; delayMs: number; transport: Transport },
): void {
  tx.emit({
    type: 'StreamError',
    message: `Reconnecting... ${number}/${maxRetries}`,
    attempt: number,
    maxRetries,
    ...retry,
  });
}

export function recordTextDelta(ledger: Ledger, attempt: Attempt, text: string): Promise<void> {
  return ledger.update(attempt.turnId, (tx) => {
    if (ownsStep(tx.turn, attempt)) tx.emitDelta({ type: 'AgentMessageDelta', text });
  });
}

/** A check has objected, so the latest step's answer does not end the turn. False if it was already withdrawn. */
export function withdrawAnswer(tx: TurnTransaction): boolean {
  const { step } = tx.turn.sampling;
  if (!step.result?.answered) return false;
  tx.edit('sampling').step = { ...step, result: { ...step.result, answered: undefined } };
  return true;
}

/** Says when the provider will be tried again, and gives up the turn's slot until then. */
export function pauseTurn(
  ledger: Ledger,
  turnId: string,
  { cause, delayMs }: { cause: string; delayMs: number },
): Promise<void> {
  return ledger.update(turnId, (tx) => {
    assertLive(tx.turn);
    const retryAt = (tx.edit('sampling').retryAt = new Date(tx.now + delayMs).toISOString());
    releaseSlot(tx);
    tx.waitOn('provider');
    const message = `The provider is unavailable. Trying again in ${formatDuration(delayMs)}, at ${retryAt}. ${cause}`;
    tx.emit({ type: 'Warning', retryAt, message });
  });
}

export function clearPause(tx: TurnTransaction): void {
  tx.edit('sampling').retryAt = null;
}
