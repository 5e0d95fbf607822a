import type { Envelope } from '../protocol/events.ts';
import type { Plan, TurnInput } from '../protocol/workflow.ts';
import { acceptDecisions } from './approvals.ts';
import { acquireWorkspace, runCalls } from './calls.ts';
import { thenDeliver } from './delivery.ts';
import { awaitPlan, close, conclude, continueIfLong, open } from './lifecycle.ts';
import { sample } from './sampling.ts';
import { TurnState } from './state.ts';
import { acceptSteering } from './steering.ts';

/** One prompt, and all the work that follows it. */
export async function turn(input: TurnInput): Promise<Envelope> {
  const state = new TurnState(input);
  acceptSteering(state);
  acceptDecisions(state);
  const opening = await open(state, input);
  const ending = await state.untilEnded(async () => {
    const plan = await awaitPlan(state, opening);
    await thenDeliver(state, plan, work(state, plan));
  });
  return close(state, ending);
}

async function work(state: TurnState, plan: Plan): Promise<void> {
  if (!state.progress.hostQueue) await acquireWorkspace(state, plan.route);
  for (;;) {
    const step = await sample(state, plan);
    await runCalls(state, plan, step);
    if (step.answered && (await conclude(state))) return;
    await continueIfLong(state);
  }
}
