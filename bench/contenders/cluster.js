import assert from 'node:assert/strict';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { connect } from '../../dist/index.js';
import { start, whileAlive } from '../lib/processes.js';
import { afterRow, newFolder } from '../lib/scratch.js';
import { startTemporal } from '../lib/temporal.js';
import { newPawlHost, PAWL } from './pawl.js';

function readyHostId(stdout) {
  return new Promise((resolve) => {
    createInterface(stdout).on('line', (line) => line.includes('worker ready') && resolve(JSON.parse(line).host));
  });
}

/** A new Temporal server and SQLite store, with a client in this process and one `pawl worker` process. */
export async function startCluster(model, { concurrency = 16 } = {}) {
  const server = await startTemporal();
  const shared = { TEMPORAL_ADDRESS: server.address, PAWL_STORE: path.join(newFolder('store'), 'store.db') };
  const workers = [];

  async function addWorker() {
    const env = { ...newPawlHost(model), ...shared };
    const worker = start(process.execPath, [PAWL, 'worker', '--concurrency', String(concurrency)], { env });
    worker.hostId = await whileAlive(worker, readyHostId(worker.child.stdout));
    workers.push(worker);
    return worker;
  }

  const worker = await addWorker();
  const client = await connect({ env: { ...newPawlHost(model), ...shared } });
  let stopping;
  const stop = () =>
    (stopping ??= (async () => {
      await client.close();
      await Promise.all([...workers.map(({ kill }) => kill()), server.stop()]);
    })());
  afterRow(stop);

  const startTurn = ({ prompt, workspace }, options) =>
    client.start({ prompt, workspace: { path: workspace }, sandbox: 'workspace-write', maxSteps: 10_000, ...options });

  async function completion(handle) {
    const { status, error } = await handle.result();
    assert.equal(status, 'completed', JSON.stringify(error));
    return handle;
  }

  const run = async (turn) => completion(await startTurn(turn));
  return { address: server.address, client, worker, workers, addWorker, startTurn, completion, run, stop };
}
