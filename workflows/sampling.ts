import { sleep } from '@temporalio/workflow';
import type { Sampled } from '../protocol/workflow.ts';
import { sampling } from './activities.ts';
import type { TurnState } from './state.ts';

/** Gets the next response, with only the attempts that broken ones before it have left. */
export async function sample(state: TurnState, maxRetries: number): Promise<Sampled> {
  const { spent, delayMs } = state.progress.unfinished ?? {};
  if (delayMs) {
    state.waitingOn = 'provider';
    await sleep(delayMs, { summary: 'backoff before a transport retry' });
  }
  state.waitingOn = 'model';
  const step = state.progress.step + 1;
  const attempts = Math.max(1, maxRetries + 1 - (spent ?? 0));
  const sampled = await sampling(attempts, `step ${step}`).sampleModel({ step, maxRetries, spent });
  state.progress.step = sampled.step;
  state.progress.unfinished = sampled.unfinished;
  return sampled;
}
