import { appendingTurn } from './appending-turn.js';
import { mean } from './stats.js';

/** Steps that are not counted, while a new process warms up. */
export const WARM_UP_STEPS = 5;

/** The mean, so that work which an agent does only every few steps still counts. */
export const stepTime = (durations) => mean(durations.slice(WARM_UP_STEPS));

/** Has an agent's command run one appending turn. Gives its milliseconds a step, and those of the whole process. */
export async function timeSteps(model, run, workspace, steps) {
  const turn = appendingTurn(model, workspace, WARM_UP_STEPS + steps);
  const wholeMs = await run(turn);
  return { stepMs: stepTime(turn.finish()), wholeMs };
}
