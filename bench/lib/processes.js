import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterRow } from './scratch.js';

const KEPT_CHARACTERS = 4000;

/** A process that is killed after the row at the latest. `tail` is the end of what it has printed. */
export function start(program, args, options) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const exited = once(child, 'exit');
  const running = { child, exited, tail: '', kill: () => (child.kill('SIGKILL'), exited) };
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (text) => (running.tail = (running.tail + text).slice(-KEPT_CHARACTERS)));
  afterRow(running.kill);
  return running;
}

/** Runs a program to its successful end, and gives the milliseconds from its start to its exit. */
export async function timeRun(program, args, options) {
  const started = performance.now();
  const running = start(program, args, options);
  const [code] = await running.exited;
  assert.equal(code, 0, `${args.join(' ')} exited with ${code}:\n${running.tail}`);
  return performance.now() - started;
}

/** Waits for `promise`, but fails if the process ends first. */
export function whileAlive(running, promise) {
  const died = running.exited.then(() => assert.fail(`${running.child.spawnargs.join(' ')} ended:\n${running.tail}`));
  return Promise.race([promise, died]);
}
