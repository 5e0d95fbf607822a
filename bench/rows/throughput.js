import { startCluster } from '../contenders/cluster.js';
import { startFloor } from '../contenders/floor.js';
import { appendingTurn } from '../lib/appending-turn.js';
import { gateFor } from '../lib/gate.js';
import { atLeast, compare } from '../lib/report.js';
import { repositoryCopier } from '../lib/repository.js';
import { inTurns } from '../lib/stats.js';

export const sizes = { full: { rounds: 3, turns: 200, steps: 10 }, quick: { rounds: 1, turns: 20, steps: 5 } };

async function runPawl(model, count, steps) {
  const cluster = await startCluster(model, { concurrency: count });
  const newWorkspace = repositoryCopier();
  const gate = gateFor(count);
  const turns = Array.from({ length: count }, () =>
    appendingTurn(model, newWorkspace(), steps, (step) => step === 1 && gate.pass()),
  );
  const startedAt = performance.now();
  await Promise.all(turns.map(cluster.run));
  const wholeMs = performance.now() - startedAt;
  await cluster.stop();
  for (const turn of turns) turn.finish();
  return { turns, wholeMs, openedAt: await gate.opened };
}

async function runFloor(turns, steps) {
  const floor = await startFloor(turns);
  return floor.run({ turns, steps }).finally(floor.stop);
}

export async function measure(model, { rounds, turns, steps }) {
  const { pawl, floor } = await inTurns(rounds, {
    pawl: () => runPawl(model, turns, steps),
    floor: () => runFloor(turns, steps),
  });
  const rate = (ms) => (turns * steps * 1000) / ms;
  const stepping = (run) => rate(Math.max(...run.turns.map(({ arrivals }) => arrivals.at(-1))) - run.openedAt);
  const whole = (run) => rate(run.wholeMs);
  return [
    {
      measure: `Steps a second with ${turns} turns at once, one worker, SQLite store`,
      ...compare(pawl.map(stepping), 'floor', floor.map(stepping), 'a second', (ratio) => atLeast(ratio, 0.6)),
    },
    {
      measure: `The same, with the start and end of these ${steps}-step turns`,
      ...compare(pawl.map(whole), 'floor', floor.map(whole), 'a second'),
    },
  ];
}
