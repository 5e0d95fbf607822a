import assert from 'node:assert/strict';
import { readFileSync, readlinkSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { exists, findProcess } from './proc.js';
import { newRepository } from './repository.js';
import { until } from './until.js';

const SLEEP = ['sleep', '3600'];

/**
 * Starts a turn whose command sleeps, and returns once that has run for a random time of up to `spreadMs`, so that
 * what follows meets pawl's timers at any phase. `verify` is for after the turn's end.
 */
export async function startSleepingTurn(model, cluster, spreadMs) {
  const workspace = newRepository();
  const { prompt, arrivals } = model.expectTurn(() => ({ cmd: `echo began >> marks; ${SLEEP.join(' ')}` }));
  const handle = await cluster.startTurn({ prompt, workspace });
  const pid = await until('the command to start', () => findProcess(SLEEP));
  assert.notEqual(readlinkSync(`/proc/${pid}/ns/mnt`), readlinkSync('/proc/self/ns/mnt'), 'It has no sandbox.');
  await sleep(Math.random() * spreadMs);

  function verify() {
    assert(!exists(pid), 'The command outlived its turn.');
    assert.equal(readFileSync(path.join(workspace, 'marks'), 'utf8'), 'began\n', 'The command must run once.');
    assert.equal(arrivals.length, 1, 'The model must not be asked again.');
  }
  return { handle, pid, verify };
}

/** Follows a turn as a client does. Gives its envelope, and when that arrived. */
export async function timedResult(handle) {
  const result = await handle.result();
  return { result, at: performance.now() };
}
