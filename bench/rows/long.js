import { startCluster } from '../contenders/cluster.js';
import { appendingTurn } from '../lib/appending-turn.js';
import { atMost, compare, figure } from '../lib/report.js';
import { newRepository } from '../lib/repository.js';
import { timeToSend } from '../lib/send-time.js';
import { mean } from '../lib/stats.js';

export const sizes = {
  full: { rounds: 3, warmUp: 200, late: 1000, window: 40 },
  quick: { rounds: 1, warmUp: 10, late: 60, window: 10 },
};

const EARLY = 10;

export async function measure(model, { rounds, warmUp, late, window }) {
  const cluster = await startCluster(model);
  // In a new process the early steps are slow, which would hide growth.
  await cluster.run(appendingTurn(model, newRepository(), warmUp));

  const windows = [EARLY, late].map((first) => ({ first, raw: [], net: [] }));
  for (let round = 0; round < rounds; round++) {
    const bodies = new Map();
    const turn = appendingTurn(model, newRepository(), late + window, (step, body) => {
      const middleOf = windows.find(({ first }) => step === first + window / 2);
      if (middleOf) bodies.set(middleOf, body);
    });
    await cluster.run(turn);
    const durations = turn.finish();
    for (const [{ first, raw, net }, body] of bodies) {
      const ms = mean(durations.slice(first - 1, first - 1 + window));
      raw.push(ms);
      net.push(ms - (await timeToSend(model, body, turn.prompt)));
    }
  }

  const [early, later] = windows;
  return [
    {
      measure: `Step ${figure(late)}, the time to send the prompt aside`,
      ...compare(later.net, `step ${EARLY}`, early.net, 'ms', (ratio) => atMost(ratio, 1.2)),
    },
    { measure: 'The same, with nothing set aside', ...compare(later.raw, `step ${EARLY}`, early.raw, 'ms') },
  ];
}
