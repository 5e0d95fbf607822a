import { isCancellation, sleep } from '@temporalio/workflow';
import { isProviderOutage, TurnFailure } from '../protocol/errors.ts';
import type { Plan, Sampled } from '../protocol/workflow.ts';
import { errorOf, isStop, sampling, localActivities } from './activities.ts';
import { acquireWorkspace } from './calls.ts';
import type { TurnState } from './state.ts';

const FIRST_WAIT_MS = 5000;
const LONGEST_WAIT_MS = 60_000;

/** Gets the next response. After a wait for the provider it returns an empty step, and is simply asked again. */
export async function sample(state: TurnState, plan: Plan): Promise<Sampled> {
  try {
    return await sampleWithinBudget(state, plan);
  } catch (error) {
    if (isCancellation(error) || isStop(error)) throw error;
    await waitForProvider(state, plan, error);
    return { step: state.progress.step, calls: [] };
  }
}

/** With only the attempts that broken responses before this one have left. */
async function sampleWithinBudget(state: TurnState, { maxRetries }: Plan): Promise<Sampled> {
  const { progress } = state;
  if (progress.error) throw new TurnFailure(progress.error);
  const { spent, delayMs } = progress.unfinished ?? {};
  if (delayMs) {
    state.waitOn('provider');
    await sleep(delayMs, { summary: 'backoff before a transport retry' });
  }
  state.waitOn('model');
  const step = progress.step + 1;
  const attempts = Math.max(1, maxRetries + 1 - (spent ?? 0));
  const summary = progress.fellBack ? `step ${step}, after the fallback to HTTP` : `step ${step}`;
  const sampled = await sampling(attempts, summary).sampleModel({ step, maxRetries, spent });
  Object.assign(progress, { step: sampled.step, unfinished: sampled.unfinished, error: sampled.error });
  progress.tokens = sampled.tokens ?? progress.tokens;
  progress.fellBack ||= sampled.fellBack;
  if (!sampled.unfinished && !sampled.error) progress.waitsInARow = undefined;
  return sampled;
}

/** Sleeps on a durable timer while the provider is unavailable and the turn may wait. Otherwise it lets the turn end. */
async function waitForProvider(state: TurnState, { waitForProviderMs = 0 }: Plan, thrown: unknown): Promise<void> {
  const { progress } = state;
  const { waitedMs = 0, waitsInARow = 0 } = progress;
  const error = errorOf(thrown);
  const leftMs = waitForProviderMs - waitedMs;
  const askedMs = error.retryAt ? Date.parse(error.retryAt) - Date.now() : 0;
  if (!isProviderOutage(error) || leftMs <= 0 || askedMs > leftMs) throw thrown;

  const delayMs =
    askedMs > 0
      ? Math.max(askedMs, Math.min(1000, leftMs))
      : Math.min(FIRST_WAIT_MS * 2 ** waitsInARow, LONGEST_WAIT_MS, leftMs);
  state.retryAt = new Date(Date.now() + delayMs).toISOString();
  state.waitOn('provider');
  await localActivities.pauseTurn({
    cause: `It failed with ${error.code}${error.httpStatus ? ` (${error.httpStatus})` : ''}.`,
    delayMs,
  });
  await sleep(delayMs, { summary: `wait for the provider: ${error.code}` });
  state.retryAt = undefined;
  Object.assign(progress, {
    waitedMs: waitedMs + delayMs,
    waitsInARow: waitsInARow + 1,
    unfinished: undefined,
    error: undefined,
  });
  await acquireWorkspace(state);
}
