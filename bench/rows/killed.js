import assert from 'node:assert/strict';
import { startCluster } from '../contenders/cluster.js';
import { atMost, spread } from '../lib/report.js';
import { startSleepingTurn, timedResult } from '../lib/sleeping-turn.js';

export const sizes = { full: { kills: 7 }, quick: { kills: 1 } };

export async function measure(model, { kills }) {
  const cluster = await startCluster(model);
  const seconds = [];
  while (seconds.length < kills) {
    await cluster.addWorker();
    const { handle, verify } = await startSleepingTurn(model, cluster, 2000);
    const ending = timedResult(handle);
    const { host } = await handle.status();
    const killedAt = performance.now();
    await cluster.workers.find(({ hostId }) => hostId === host).kill();
    const { result, at } = await ending;
    assert.equal(result.error?.code, 'Fatal', JSON.stringify(result));
    verify();
    seconds.push((at - killedAt) / 1000);
  }
  return [
    {
      measure: `Worker killed until Fatal is reported, judged by the slowest of ${kills}`,
      result: spread(seconds, 's'),
      ...atMost(Math.max(...seconds), 10, 's'),
    },
  ];
}
