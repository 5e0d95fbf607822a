import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import { NativeConnection, Worker, type WorkerOptions as TemporalOptions } from '@temporalio/worker';
import type { Host } from '../activities/host/host.ts';
import { closeAbandonedTurns, removeIdleWorkspaces } from '../activities/host/janitor.ts';
import { createActivities } from '../activities/index.ts';
import { Runtime } from '../activities/runtime.ts';
import { cannotReach, type Cluster } from '../protocol/cluster.ts';
import { describeError } from '../protocol/errors.ts';
import type { HookFunctions } from '../protocol/hooks.ts';
import type { Log } from '../protocol/operations.ts';
import { intakeQueueOf } from '../protocol/workflow.ts';
import { builtFile } from '../sandbox/index.ts';
import type { Store } from '../store/index.ts';
import type { Tool } from '../tools/index.ts';
import type { Setup } from './config.ts';
import { holdHost, openHost, type Role } from './host.ts';
import { intakeTuner } from './intake.ts';
import { ensureSearchAttributes, hasSearchAttributes } from './search-attributes.ts';

/** Seats bound the work, so slots only have to be too many to run out. */
const ACTIVITY_SLOTS = 10_000;
const SEATS_A_POLL = 8;
const ABANDONED_SWEEP_MS = 10_000;
const IDLE_SWEEP_MS = 10 * 60_000;

export interface StartOptions {
  setup: Setup;
  store: Store;
  cluster: Cluster;
  role: Role;
  taskQueue: string;
  log: Log;
  tools?: Tool[];
  hooks?: HookFunctions;
}

export interface RunningWorker {
  host: Host;
  /** Settles when the worker has stopped, and rejects if it broke. */
  stopped: Promise<void>;
  /** Whether it is taking work, and both Temporal and the store answer. */
  isReady(): Promise<boolean>;
  /** Takes no more work, and gives running tools `graceMs` to finish. */
  drain(graceMs: number): Promise<void>;
}

export async function startWorker({
  setup,
  store,
  cluster,
  role,
  taskQueue,
  log,
  tools,
  hooks,
}: StartOptions): Promise<RunningWorker> {
  const host = openHost(setup, role, taskQueue);
  const undo: (() => unknown)[] = [];
  const close = async () => {
    for (const step of undo.splice(0).reverse()) await step();
  };
  try {
    const lock = host.isAlone ? undefined : await holdHost(host);
    undo.push(() => lock?.release());
    const { connection, temporal } = await connect(cluster);
    undo.push(() => connection.close());
    const isSearchable = await (host.isAlone
      ? hasSearchAttributes(temporal)
      : ensureSearchAttributes(temporal, connection, log));
    const runtime = new Runtime({ ...setup, store, host, log, tools, hooks, temporal, isSearchable });
    undo.push(() => runtime.close());
    await runtime.start();

    const workers = await createPollers(runtime, { connection, namespace: cluster.namespace });
    const drain = (graceMs: number) => {
      for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
      runtime.drain(graceMs);
    };
    const runs = workers.map((worker) => worker.run().finally(() => runtime.draining.aborted || drain(0)));
    const stopped = Promise.allSettled(runs)
      .then(close)
      .then(() => Promise.all(runs))
      .then(() => {});
    startChores(runtime);
    return {
      host,
      stopped,
      drain: (graceMs) => (drain(graceMs), stopped),
      isReady: async () =>
        !runtime.draining.aborted &&
        runtime.presence.isCurrent &&
        answers(temporal).then(
          () => true,
          () => false,
        ),
    };
  } catch (error) {
    await close();
    throw error;
  }
}

const answers = (client: Client) =>
  client.withDeadline(Date.now() + 3000, () =>
    client.workflowService.describeNamespace({ namespace: client.options.namespace }),
  );

async function connect(cluster: Cluster) {
  const { namespace, ...target } = cluster;
  let connection: NativeConnection | undefined;
  try {
    connection = await NativeConnection.connect(target);
    const temporal = new Client({ connection, namespace });
    await answers(temporal);
    return { connection, temporal };
  } catch (error) {
    await connection?.close();
    throw cannotReach(cluster, error);
  }
}

/** The shared queue has the workflows and all that any worker can do; the other two have what needs this host. */
async function createPollers(
  runtime: Runtime,
  target: Pick<TemporalOptions, 'connection' | 'namespace'>,
): Promise<Worker[]> {
  const { host, seats } = runtime;
  // Each open poll of a frozen worker swallows a task until that times out, so there are no more than the seats need.
  const polls = Math.max(2, Math.ceil(host.limits.maxActiveTurns / SEATS_A_POLL));
  const common = {
    ...target,
    identity: `${process.pid}@${host.id}`,
    activities: createActivities(runtime),
    maxHeartbeatThrottleInterval: '500ms',
    // pawl ends its own activities, and says why. Temporal's way would look like a cancel.
    shutdownGraceTime: '1 day',
  } satisfies Partial<TemporalOptions>;
  const shared = await Worker.create({
    ...common,
    taskQueue: host.taskQueue,
    workflowBundle: { codePath: builtFile('workflow-bundle.js') },
    // This runs workflows on the main thread. Another thread would load the SDK again, and one turn does not need it.
    ...(host.isAlone && { debugMode: true }),
    maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS,
    // A workflow task that waits for a slot outlasts its sticky queue, and then costs a replay.
    maxConcurrentWorkflowTaskExecutions: Math.max(40, host.limits.maxActiveTurns),
    maxConcurrentActivityTaskPolls: polls,
    maxConcurrentWorkflowTaskPolls: polls * 2,
    // A dead worker's sticky queue would otherwise hold the next workflow task for 10 s.
    stickyQueueScheduleToStartTimeout: '1s',
  });
  if (host.isAlone) return [shared];
  return [
    shared,
    await Worker.create({ ...common, taskQueue: host.queue, maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS }),
    await Worker.create({ ...common, taskQueue: intakeQueueOf(host.taskQueue), tuner: intakeTuner(seats) }),
  ];
}

function startChores(runtime: Runtime): void {
  const { host, config, draining: signal, log } = runtime;
  async function every(intervalMs: number, firstMs: number, chore: (runtime: Runtime) => Promise<void>) {
    for (let wait = firstMs; await sleep(wait, true, { signal }).catch(() => false); wait = intervalMs) {
      await chore(runtime).catch((error: unknown) => log.warn({ error: describeError(error) }, `${chore.name} failed`));
    }
  }
  const idleSweepMs = Math.min(IDLE_SWEEP_MS, Math.max(1000, config.worker.workspace_idle));
  void every(idleSweepMs, Math.min(idleSweepMs, ABANDONED_SWEEP_MS), removeIdleWorkspaces);
  if (!host.isAlone) void every(ABANDONED_SWEEP_MS, ABANDONED_SWEEP_MS, closeAbandonedTurns);
}
