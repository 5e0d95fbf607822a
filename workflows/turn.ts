import { TurnFailure } from '../protocol/errors.ts';
import type { Envelope } from '../protocol/events.ts';
import type { TurnInput } from '../protocol/workflow.ts';
import { runCalls } from './calls.ts';
import { close, continueIfLong, open } from './lifecycle.ts';
import { sample } from './sampling.ts';
import { TurnState } from './state.ts';
import { acquireWorkspace } from './workspace.ts';

/** One prompt, and all the work that follows it. */
export async function turn(input: TurnInput): Promise<Envelope> {
  const state = new TurnState(input);
  const opened = await open(input);
  const ending = await state.untilEnded(async () => {
    if ('error' in opened) throw new TurnFailure(opened.error);
    if (!state.progress.hostQueue) await acquireWorkspace(state, opened.route);
    for (;;) {
      const step = await sample(state, opened.maxRetries);
      await runCalls(state, step);
      if (step.error) throw new TurnFailure(step.error);
      if (step.answered) return;
      await continueIfLong(state, opened.fingerprint);
    }
  });
  return close(state, ending);
}
