// How soon a turn ends when it is aborted, or when its worker is killed.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster, type Cluster, type Row } from '../contenders.ts';
import type { Model } from '../model.ts';
import { atMost, figure, percentile95, spread } from '../report.ts';
import { newRepository } from '../scratch.ts';
import { until } from '../shared/async.ts';
import { exists, findProcess, mountNamespace } from '../shared/proc.ts';

const SLEEP = 'sleep 3600';

/** Returns once the turn's command has slept for a random time, so that what follows meets pawl's timers at any phase. */
async function startSleepingTurn(model: Model, cluster: Cluster, longestMs: number) {
  const workspace = newRepository();
  const { prompt, arrivals } = model.expectTurn(() => `echo began >> marks; ${SLEEP}`);
  const handle = await cluster.start({ prompt, workspace });
  const pid = await until('the command to start', () => findProcess((command) => command === SLEEP));
  assert.notEqual(mountNamespace(pid), mountNamespace('self'), 'It has no sandbox.');
  await sleep(Math.random() * longestMs);

  function verify() {
    assert(!exists(pid), 'The command outlived its turn.');
    assert.equal(fs.readFileSync(path.join(workspace, 'marks'), 'utf8'), 'began\n', 'The command must run once.');
    assert.equal(arrivals.length, 1, 'The model must not be asked again.');
  }
  const ending = handle.result().then((result) => ({ result, at: performance.now() }));
  return { handle, pid, ending, verify };
}

export const abort: Row = async (model, isQuick) => {
  const aborts = isQuick ? 5 : 60;
  const cluster = await startCluster(model);
  const untilGone = [];
  const untilEnded = [];
  while (untilGone.length < aborts) {
    const { handle, pid, ending, verify } = await startSleepingTurn(model, cluster, 500);
    // The client is already following the turn when it aborts, as `pawl run` is.
    await sleep(20);
    const abortedAt = performance.now();
    const gone = until('the command to end', () => !exists(pid) && performance.now(), { everyMs: 2 });
    const [goneAt, { result, at }] = await Promise.all([gone, ending, handle.abort()]);
    assert.equal(result.type, 'TurnAborted');
    verify();
    untilGone.push(goneAt - abortedAt);
    untilEnded.push(at - abortedAt);
  }
  const line = (what: string, times: number[], limitMs: number) => ({
    measure: `Abort until ${what}, 95th percentile of ${aborts}`,
    result: `${figure(percentile95(times))} ms; median ${spread(times, 'ms')}`,
    ...atMost(limitMs, 'ms')(percentile95(times)),
  });
  return [line('the process is gone', untilGone, 250), line('`TurnAborted`', untilEnded, 1000)];
};

export const killed: Row = async (model, isQuick) => {
  const kills = isQuick ? 1 : 7;
  const cluster = await startCluster(model);
  const seconds = [];
  while (seconds.length < kills) {
    await cluster.addWorker();
    const { handle, ending, verify } = await startSleepingTurn(model, cluster, 2000);
    const { host } = await handle.status();
    const worker = cluster.workers.find(({ hostId }) => hostId === host);
    assert(worker, `No worker is the turn's host, ${host}.`);
    const killedAt = performance.now();
    await worker.kill();
    const { result, at } = await ending;
    assert(result.status === 'failed' && result.error.code === 'Fatal', JSON.stringify(result));
    verify();
    seconds.push((at - killedAt) / 1000);
  }
  const measure = `Worker killed until Fatal is reported, judged by the slowest of ${kills}`;
  return [{ measure, result: spread(seconds, 's'), ...atMost(10, 's')(Math.max(...seconds)) }];
};
