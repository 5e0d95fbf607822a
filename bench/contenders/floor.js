import assert from 'node:assert/strict';
import { once } from 'node:events';
import path from 'node:path';
import { start, whileAlive } from '../lib/processes.js';
import { newUser } from '../lib/scratch.js';
import { startTemporal } from '../lib/temporal.js';

const WORKER = path.join(import.meta.dirname, '../floor/worker.js');

/** A bare workflow's own server and worker. `run` gives, for each turn, its id and when each of its steps began. */
export async function startFloor(concurrency = 1) {
  const server = await startTemporal();
  const worker = start(process.execPath, [WORKER, server.address, String(concurrency)], {
    env: newUser(),
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  const nextMessage = async () => (await whileAlive(worker, once(worker.child, 'message')))[0];
  await nextMessage();
  return {
    address: server.address,
    async run({ turns = 1, steps }) {
      worker.child.send({ turns, steps });
      const report = await nextMessage();
      for (const { arrivals } of report.turns) assert.equal(arrivals.length, steps + 1);
      return report;
    },
    stop: () => worker.kill().then(server.stop),
  };
}
