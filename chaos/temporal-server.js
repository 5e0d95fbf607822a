import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { devServerArgs, freePort } from '../dist/workers/local/dev-server.js';
import { findProgram } from '../dist/workers/programs.js';
import { until } from './time.js';

/** A dev server that keeps its data and its port from `stop()` to `start()`. */
export async function temporalServer(root) {
  const program = await findProgram('temporal', { progress: console.error });
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const args = devServerArgs({ port, database: path.join(root, 'temporal.db') });
  const log = fs.openSync(path.join(root, 'evidence', 'temporal.log'), 'a');
  // Short waits between attempts to connect, so that a restart is noticed at once.
  const connection = Connection.lazy({ address, channelArgs: { 'grpc.max_reconnect_backoff_ms': 500 } });
  const client = new Client({ connection });
  let child;
  let exited;
  let isRemoved = false;

  const answers = () =>
    client
      .withDeadline(Date.now() + 1000, () => client.workflowService.describeNamespace({ namespace: 'default' }))
      .catch(() => false);

  function start() {
    return until('Temporal', () => {
      // It also takes ports of its own choice, and exits if one is gone by then.
      if (!isRemoved && (!child || child.exitCode !== null || child.signalCode)) {
        child = spawn(program, args, { stdio: ['ignore', log, log] });
        exited = once(child, 'exit');
      }
      return answers();
    });
  }

  async function stop(signal) {
    child?.kill(signal);
    await exited;
  }

  const remove = () => ((isRemoved = true), stop('SIGKILL'));
  return { address, client, start, stop, remove };
}
