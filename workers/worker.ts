import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@temporalio/client';
import { NativeConnection, Worker, type WorkerOptions as TemporalOptions, type WorkerTuner } from '@temporalio/worker';
import type { TurnSlots } from '../activities/host/turn-slots.ts';
import type { Ledger } from '../ledger/index.ts';
import { cannotReach, type Cluster } from '../protocol/cluster.ts';
import { describeError } from '../protocol/errors.ts';
import type { HookFunctions } from '../protocol/hooks.ts';
import type { Host } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import { intakeQueueOf } from '../protocol/workflow.ts';
import { builtFile } from '../sandbox/index.ts';
import type { Tool } from '../tools/index.ts';
import type { Setup } from './config.ts';
import { holdHost, openHost, type Role } from './host.ts';
import { ensureSearchAttributes, hasSearchAttributes } from './search-attributes.ts';
import { wire, type Wiring } from './wiring.ts';

/** `max_active_turns` bounds the work, so Temporal's slots only have to be too many to run out. */
const ACTIVITY_SLOTS = 10_000;
const TURNS_A_POLL = 8;
const MOST_POLLS = 25;
const INTAKE_POLL_MS = 25;
const LOST_HOSTS_MS = 1000;
const RECONCILE_MS = 10_000;
const IDLE_SWEEP_MS = 10 * 60_000;

export interface StartOptions {
  setup: Setup;
  ledger: Ledger;
  cluster: Cluster;
  role: Role;
  taskQueue: string;
  log: Log;
  tools?: Tool[];
  hooks?: HookFunctions;
}

interface RunningWorker {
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
  ledger,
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
    const parts = wire({ setup, ledger, temporal, host, log, isSearchable, tools, hooks });
    const { monitor, hostLease, hostedTurns } = parts;
    undo.push(() => parts.close());
    await parts.start();

    const workers = await createPollers(host, parts, { connection, namespace: cluster.namespace });
    const drain = (graceMs: number) => {
      for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
      monitor.drain(graceMs);
    };
    const runs = workers.map((worker) => worker.run().finally(() => monitor.draining.aborted || drain(0)));
    const stopped = Promise.allSettled(runs)
      .then(close)
      .then(() => Promise.all(runs))
      .then(() => {});
    const idleMs = setup.config.worker.workspace_idle;
    const chore = choresUntil(monitor.draining, log);
    chore('removeIdleWorkspaces', Math.min(IDLE_SWEEP_MS, Math.max(1000, idleMs)), () =>
      hostedTurns.removeIdle(idleMs),
    );
    chore('giveUpUnclaimed', IDLE_SWEEP_MS, () => parts.outbox.giveUpUnclaimed());
    if (!host.isAlone) {
      chore('reconcile', RECONCILE_MS, () => parts.reconciler.sweep(host.id));
      // A host that cannot reach the store has said so already.
      chore('reportLostHosts', LOST_HOSTS_MS, async () => {
        if (hostLease.isFresh) await parts.lostHosts.reportOthers();
      });
    }
    return {
      host,
      stopped,
      drain: (graceMs) => (drain(graceMs), stopped),
      isReady: async () =>
        !monitor.draining.aborted &&
        hostLease.isCurrent &&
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
    // pawl's messages are small, and gzip would set up a compressor of its own for each, on both ends.
    connection = await NativeConnection.connect({ ...target, grpcCompression: { codec: 'none' } });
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
  host: Host,
  { activities, slots }: Wiring,
  target: Pick<TemporalOptions, 'connection' | 'namespace'>,
): Promise<Worker[]> {
  // Each open poll of a frozen worker swallows a task until that times out, so there are no more than the slots need.
  const polls = Math.min(MOST_POLLS, Math.max(2, Math.ceil(host.limits.maxActiveTurns / TURNS_A_POLL)));
  const common = {
    ...target,
    identity: `${process.pid}@${host.id}`,
    activities,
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
    await Worker.create({ ...common, taskQueue: intakeQueueOf(host.taskQueue), tuner: intakeTuner(slots) }),
  ];
}

/**
 * Lets a worker poll the intake queue only while its host has a free slot. Waiting turns so stay with Temporal, which
 * hands them out by priority and fairness to whichever host has room first.
 */
function intakeTuner(slots: TurnSlots): WorkerTuner {
  const polling = new Set<object>();
  const unused = { type: 'fixed-size', numSlots: 2 } as const;
  return {
    workflowTaskSlotSupplier: unused,
    localActivityTaskSlotSupplier: unused,
    nexusTaskSlotSupplier: unused,
    activityTaskSlotSupplier: {
      type: 'custom',
      async reserveSlot(_, signal) {
        const hasRoom = async () => !polling.size && (await slots.free().catch(() => 0)) > 0 && !polling.size;
        while (!(await hasRoom())) {
          await sleep(INTAKE_POLL_MS);
          signal.throwIfAborted();
        }
        const permit = {};
        polling.add(permit);
        return permit;
      },
      tryReserveSlot: () => null,
      // By then the activity has asked for its slot, which `free` counts.
      markSlotUsed: ({ permit }) => void setTimeout(() => polling.delete(permit), INTAKE_POLL_MS),
      releaseSlot: ({ permit }) => void polling.delete(permit),
    },
  };
}

/** Returns a function that repeats a chore. Its first run comes soon, however long its interval. */
function choresUntil(signal: AbortSignal, log: Log) {
  async function repeat(name: string, intervalMs: number, chore: () => Promise<void>) {
    for (
      let wait = Math.min(intervalMs, RECONCILE_MS);
      await sleep(wait, true, { signal }).catch(() => false);
      wait = intervalMs
    ) {
      await chore().catch((error: unknown) => log.warn({ error: describeError(error) }, `${name} failed`));
    }
  }
  return (...chore: Parameters<typeof repeat>) => void repeat(...chore);
}
