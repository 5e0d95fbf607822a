import { codex } from '../contenders/codex.js';
import { startFloor } from '../contenders/floor.js';
import { localPawl } from '../contenders/pawl.js';
import { atMost, compare } from '../lib/report.js';
import { newRepository } from '../lib/repository.js';
import { gaps, inTurns } from '../lib/stats.js';
import { stepTime, timeSteps, WARM_UP_STEPS } from '../lib/step-time.js';

export const sizes = { full: { rounds: 5, steps: 50 }, quick: { rounds: 2, steps: 15 } };

export async function measure(model, { rounds, steps }) {
  const agent = (run) => async () => (await timeSteps(model, run, newRepository(), steps)).stepMs;
  const times = await inTurns(rounds, {
    pawl: agent(localPawl(model)),
    codex: agent(codex(model)),
    plainCodex: agent(codex(model, { loginShell: false })),
    async floor() {
      const floor = await startFloor();
      const { turns } = await floor.run({ steps: WARM_UP_STEPS + steps });
      await floor.stop();
      return stepTime(gaps(turns[0].arrivals));
    },
  });
  return [
    {
      measure: 'A sandboxed step that appends to a file, local mode',
      ...compare(times.pawl, 'Codex', times.codex, 'ms', (ratio) => atMost(ratio, 0.8)),
    },
    {
      measure: 'The same step, against Codex with no login shell',
      ...compare(times.pawl, 'Codex', times.plainCodex, 'ms'),
    },
    { measure: 'The same step, against the floor', ...compare(times.pawl, 'floor', times.floor, 'ms') },
  ];
}
