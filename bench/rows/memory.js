import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster } from '../contenders/cluster.js';
import { inPool } from '../lib/pool.js';
import { residentMegabytes } from '../lib/proc.js';
import { atMost, figure, spread } from '../lib/report.js';
import { repositoryCopier } from '../lib/repository.js';
import { until } from '../lib/until.js';

export const sizes = { full: { turns: 1000, seconds: 20 }, quick: { turns: 30, seconds: 2 } };

const STARTS_AT_ONCE = 16;
const PATIENCE = { everyMs: 100, limitMs: 300_000 };

const waits = {
  'the model': {
    script: () => new Promise(() => {}),
    isWaiting: (turn) => turn.arrivals.length > 0,
  },
  'an approval': {
    script: () => ({ cmd: 'echo approved >> marks' }),
    options: { approval: 'always' },
    isWaiting: async (_turn, handle) => (await handle.status()).approvals.length === 1,
  },
};

async function sampleWhileWaiting(model, { script, options, isWaiting }, { turns, seconds }) {
  const cluster = await startCluster(model, { concurrency: turns });
  const newWorkspace = repositoryCopier();
  const waiting = await inPool(turns, STARTS_AT_ONCE, async () => {
    const turn = model.expectTurn(script);
    const handle = await cluster.startTurn({ prompt: turn.prompt, workspace: newWorkspace() }, options);
    await until('a turn to wait', () => isWaiting(turn, handle), PATIENCE);
    return { turn, handle };
  });

  const samples = [];
  while (samples.length < seconds) {
    await sleep(1000);
    samples.push(residentMegabytes(cluster.worker.child.pid));
  }
  assert(Math.min(...samples) > 0, `The worker has ended:\n${cluster.worker.tail}`);
  for (const { turn, handle } of waiting) {
    assert.equal((await handle.status()).status, 'running');
    assert(await isWaiting(turn, handle), 'Every turn must still be waiting.');
  }
  await cluster.stop();
  return { samples, repeats: waiting.filter(({ turn }) => turn.arrivals.length > 1).length };
}

export async function measure(model, size) {
  const lines = [];
  for (const [name, wait] of Object.entries(waits)) {
    const { samples, repeats } = await sampleWhileWaiting(model, wait, size);
    const verdict = atMost(Math.max(...samples), 1500, 'MB');
    lines.push({
      measure: `A worker's memory with ${figure(size.turns)} turns waiting on ${name}`,
      result: spread(samples, 'MB') + (repeats ? `, but ${repeats} turns had to ask the model again` : ''),
      ...verdict,
      isMet: verdict.isMet && !repeats,
    });
  }
  return lines;
}
