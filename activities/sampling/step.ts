import type { Provider } from '../../model/index.ts';
import { turnError, type TurnError } from '../../protocol/errors.ts';
import type { Transport } from '../../protocol/events.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import { deliverInbox, type Turn, type TurnTransaction } from '../../store/index.ts';
import { checkBudgets } from './budget.ts';

/** One try at one step. */
export interface Attempt {
  turnId: string;
  step: number;
  /** Unique to this try. */
  token: string;
  /** From 1, counted since a response last completed. */
  number: number;
  maxRetries: number;
}

export const ownsStep = (turn: Turn, { token }: Attempt) => turn.status === 'running' && turn.step.sampler === token;

export const transportOf = (turn: Turn, provider: Provider): Transport =>
  provider.websocket && !turn.hasFallenBack ? 'websocket' : 'http';

/** What the store already knows of a step. An earlier step than the latest has nothing left to do. */
export function knownResult({ step }: Turn, number: number): Sampled | undefined {
  if (number < step.number) return { step: step.number - 1, calls: [] };
  return (number === step.number && step.result) || undefined;
}

/** Makes this attempt the only one whose writes count. */
export async function takeStep(tx: TurnTransaction, attempt: Attempt, transport: Transport): Promise<void> {
  const { turn } = tx;
  if (turn.step.sampler && turn.step.sampler !== attempt.token) {
    tx.alert();
    // The time since then was spent waiting for a worker, which does not count.
    turn.since = tx.now;
    // Temporal keeps no event of a retried attempt, and a dead worker wrote none.
    const error = turnError('WorkerLost', 'The worker that was sampling died or fell silent.');
    if (attempt.number > 1)
      announceRetry(tx, { ...attempt, number: attempt.number - 1 }, { error, delayMs: 0, transport });
  }
  deliverInbox(tx);
  await checkBudgets(tx, attempt.step - 1);
  turn.step = { number: attempt.step, sampler: attempt.token, result: null };
  turn.retryAt = null;
  tx.waitOn('model');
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
