import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster } from '../contenders/cluster.js';
import { exists } from '../lib/proc.js';
import { atMost, figure, spread } from '../lib/report.js';
import { startSleepingTurn, timedResult } from '../lib/sleeping-turn.js';
import { percentile95 } from '../lib/stats.js';
import { until } from '../lib/until.js';

export const sizes = { full: { aborts: 60 }, quick: { aborts: 5 } };

async function timeAbort(model, cluster) {
  const { handle, pid, verify } = await startSleepingTurn(model, cluster, 500);
  const ending = timedResult(handle);
  // The client is already following the turn when it aborts, as `pawl run` is.
  await sleep(20);
  const abortedAt = performance.now();
  const [goneAt, { result, at }] = await Promise.all([
    until('the command to end', () => !exists(pid) && performance.now(), { everyMs: 2 }),
    ending,
    handle.abort(),
  ]);
  assert.equal(result.type, 'TurnAborted');
  verify();
  return { goneMs: goneAt - abortedAt, endedMs: at - abortedAt };
}

export async function measure(model, { aborts }) {
  const cluster = await startCluster(model);
  const times = [];
  while (times.length < aborts) times.push(await timeAbort(model, cluster));
  const line = (what, values, limit) => ({
    measure: `Abort until ${what}, 95th percentile of ${aborts}`,
    result: `${figure(percentile95(values))} ms; median ${spread(values, 'ms')}`,
    ...atMost(percentile95(values), limit, 'ms'),
  });
  return [
    line(
      'the process is gone',
      times.map(({ goneMs }) => goneMs),
      250,
    ),
    line(
      '`TurnAborted`',
      times.map(({ endedMs }) => endedMs),
      1000,
    ),
  ];
}
