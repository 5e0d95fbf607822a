import assert from 'node:assert/strict';
import { readFileSync, readlinkSync, rmSync } from 'node:fs';
import path from 'node:path';
import { gaps } from './stats.js';

const FILE = 'steps.txt';

/**
 * A turn whose every step appends its number to a file. The first appends its mount namespace, to prove the sandbox.
 * `finish` checks the work, and gives the milliseconds of each step: from its model request to the next one.
 */
export function appendingTurn(model, workspace, steps, onRequest) {
  const { prompt, arrivals } = model.expectTurn(async (step, body) => {
    await onRequest?.(step, body);
    if (step > steps) return undefined;
    return { cmd: `${step === 1 ? 'readlink /proc/self/ns/mnt' : `echo ${step}`} >> ${FILE}` };
  });

  function finish() {
    const file = path.join(workspace, FILE);
    const [namespace, ...numbers] = readFileSync(file, 'utf8').trimEnd().split('\n');
    rmSync(file);
    assert.match(namespace, /^mnt:/);
    assert.notEqual(namespace, readlinkSync('/proc/self/ns/mnt'), 'The commands ran outside a sandbox.');
    const expected = Array.from({ length: steps - 1 }, (_, index) => String(index + 2));
    assert.deepEqual(numbers, expected, 'Each step must append its line once.');
    assert.equal(arrivals.length, steps + 1, 'Each step must ask the model once.');
    return gaps(arrivals);
  }

  return { prompt, workspace, arrivals, finish };
}
