import { localPawl } from '../contenders/pawl.js';
import { atMost, compare, figure } from '../lib/report.js';
import { newRepository } from '../lib/repository.js';
import { inTurns } from '../lib/stats.js';
import { timeSteps, WARM_UP_STEPS } from '../lib/step-time.js';

export const sizes = { full: { rounds: 5, steps: 50, files: 50_000 }, quick: { rounds: 1, steps: 15, files: 5000 } };

const FEW = 50;

export async function measure(model, { rounds, steps, files }) {
  function inRepositoryOf(count) {
    const [run, workspace] = [localPawl(model), newRepository(count)];
    return () => timeSteps(model, run, workspace, steps);
  }
  const { large, small } = await inTurns(rounds, { large: inRepositoryOf(files), small: inRepositoryOf(FEW) });
  const sideBySide = (pick, judge) => compare(large.map(pick), `${FEW} files`, small.map(pick), 'ms', judge);
  return [
    {
      measure: `A step in a repository of ${figure(files)} files`,
      ...sideBySide(
        ({ stepMs }) => stepMs,
        (ratio) => atMost(ratio, 1.5),
      ),
    },
    { measure: `The whole run of ${WARM_UP_STEPS + steps} steps there`, ...sideBySide(({ wholeMs }) => wholeMs) },
  ];
}
