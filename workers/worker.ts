import { Client } from '@temporalio/client';
import { NativeConnection, Worker } from '@temporalio/worker';
import { builtFile } from '../activities/dist.ts';
import { createActivities } from '../activities/index.ts';
import { Runtime, type Log } from '../activities/runtime.ts';
import type { Tool } from '../activities/tools/tool.ts';
import type { Store } from '../store/store.ts';
import { openHost } from './host.ts';
import type { Setup } from './setup.ts';

export interface WorkerOptions {
  setup: Setup;
  store: Store;
  address: string;
  taskQueue: string;
  log: Log;
  tools?: Tool[];
}

export interface RunningWorker {
  /** Settles when the worker has stopped, and rejects if it broke. */
  stopped: Promise<void>;
  /** Takes no more work, and gives running tools `graceMs` to finish. */
  drain(graceMs: number): Promise<void>;
}

export async function startWorker({
  setup,
  store,
  address,
  taskQueue,
  log,
  tools,
}: WorkerOptions): Promise<RunningWorker> {
  const connection = await NativeConnection.connect({ address });
  const host = { ...openHost(setup.env, setup.configFile), queue: taskQueue };
  const runtime = new Runtime({ ...setup, store, host, log, tools, temporal: new Client({ connection }) });
  const worker = await Worker.create({
    connection,
    taskQueue,
    identity: `${process.pid}@${host.id}`,
    workflowBundle: { codePath: builtFile('workflow-bundle.js') },
    activities: createActivities(runtime),
    // A dead worker's sticky queue would otherwise hold the next workflow task for 10 s.
    stickyQueueScheduleToStartTimeout: '1s',
    maxHeartbeatThrottleInterval: '500ms',
    // pawl ends its own activities, and says why. Temporal's way would look like a cancel.
    shutdownGraceTime: '1 day',
  });
  const stopped = worker.run().finally(async () => {
    await runtime.close();
    await connection.close();
  });
  return {
    stopped,
    drain(graceMs) {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      runtime.drain(graceMs);
      return stopped;
    },
  };
}
