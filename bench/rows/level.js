import assert from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { startCluster } from '../contenders/cluster.js';
import { appendingTurn } from '../lib/appending-turn.js';
import { inPool } from '../lib/pool.js';
import { residentMegabytes } from '../lib/proc.js';
import { whileAlive } from '../lib/processes.js';
import { atMost, compare, figure } from '../lib/report.js';
import { repositoryCopier } from '../lib/repository.js';
import { median } from '../lib/stats.js';

export const sizes = { full: { turns: 10_000, samplesAFifth: 40 }, quick: { turns: 50, samplesAFifth: 5 } };

const AT_ONCE = 16;

export async function measure(model, { turns, samplesAFifth }) {
  const cluster = await startCluster(model, { concurrency: AT_ONCE });
  const newWorkspace = repositoryCopier();
  const fifths = Array.from({ length: 5 }, () => []);
  const turnsAFifth = turns / fifths.length;
  let finished = 0;

  async function runOne() {
    const turn = appendingTurn(model, newWorkspace(), 1);
    await cluster.run(turn);
    turn.finish();
    const fifth = fifths[Math.floor(finished / turnsAFifth)];
    if (++finished % (turnsAFifth / samplesAFifth) === 0) fifth.push(residentMegabytes(cluster.worker.child.pid));
    if (finished % 1000 === 0) console.error(`level: ${figure(fifth.at(-1))} MB after ${figure(finished)} turns`);
    await rm(turn.workspace, { recursive: true });
  }
  await whileAlive(cluster.worker, inPool(turns, AT_ONCE, runOne));
  assert.equal(finished, turns);

  // The first fifth is left out, since heaps and bounded caches are still filling.
  const line = compare(fifths[4], 'second fifth', fifths[1], 'MB', (ratio) => atMost(ratio, 1.1));
  return [
    { measure: `A worker's memory in the last fifth of ${figure(turns)} finished turns`, ...line },
    { measure: 'The same, in each fifth', result: `${fifths.map((fifth) => figure(median(fifth))).join(', ')} MB` },
  ];
}
