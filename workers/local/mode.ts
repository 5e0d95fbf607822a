import { createHash } from 'node:crypto';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { countOpenTurns, Ledger, Reconciler } from '../../ledger/index.ts';
import { channelArgsFor } from '../../protocol/cluster.ts';
import type { TurnOptions } from '../../protocol/request.ts';
import { LOCAL_QUEUE_PREFIX } from '../../protocol/workflow.ts';
import { tryLock } from '../../sandbox/index.ts';
import { pawlHome } from '../../store/index.ts';
import { checkSetup, loadSetup, type SetupOptions } from '../config.ts';
import { isDevRunning } from './dev-server.ts';
import { removePromiseHook } from './promise-hook.ts';
import { joinLocalServer } from './server.ts';

const DETACH_GRACE_MS = 30_000;
const WORKFLOW_END_MS = 2000;

/** Runs `create` on the first call only. */
function once<Value>(create: () => Promise<Value>) {
  const get = () => (get.started ??= create());
  get.started = undefined as Promise<Value> | undefined;
  return get;
}

/** A server and workers that last as long as one command needs them. Each part starts when it is first asked for. */
export class LocalMode {
  readonly #options: SetupOptions;
  readonly #setup = once(() => loadSetup(this.#options));
  readonly #server = once(() => joinLocalServer(this.#options));
  readonly #ledger = once(() => Ledger.open(this.#options.env, this.#options.secrets));
  readonly #serving = new Map<string, () => Promise<void>>();

  readonly #workerKit = once(async () => {
    const [{ startWorker }, { createFileLog, installTemporalRuntime }] = await Promise.all([
      import('../worker.ts'),
      import('../log.ts'),
    ]);
    const log = createFileLog(this.#options.secrets, path.join(pawlHome(this.#options.env), 'local', 'worker.log'));
    installTemporalRuntime(log);
    return { startWorker, log };
  });

  readonly temporal = once(async (): Promise<Client> => {
    const [{ address }, { default: sdk }] = await Promise.all([this.#server(), import('@temporalio/client')]);
    return new sdk.Client({
      connection: await sdk.Connection.connect({ address, channelArgs: channelArgsFor(address) }),
    });
  });

  constructor(options: SetupOptions) {
    this.#options = options;
  }

  /** Refuses a turn that could not run here. Otherwise it starts the server, and loads the worker meanwhile. */
  async prepareFor(options: TurnOptions): Promise<void> {
    await checkSetup(await this.#setup(), options);
    await Promise.all([this.#server(), sleep(20).then(() => Promise.all([this.temporal(), this.#workerKit()]))]);
  }

  /** Whether `pawl dev` is there to work on turns that no command follows. */
  hasDevWorker(): boolean {
    return isDevRunning(this.#options.env);
  }

  /** Whether some command is serving the queue. */
  isServed(taskQueue: string): boolean {
    const right = tryToServe(this.#options.env, taskQueue);
    right?.release({ isOver: false });
    return !right;
  }

  /** Serves the queue of a workflow until `close`, unless another command already does. Says whether this one does. */
  async serve(taskQueue: string, workflowId: string): Promise<boolean> {
    if (this.#serving.has(taskQueue)) return true;
    const right = tryToServe(this.#options.env, taskQueue);
    if (!right) return false;
    const [setup, { address }, ledger, { startWorker, log }] = await Promise.all([
      this.#setup(),
      this.#server(),
      this.#ledger(),
      this.#workerKit(),
    ]);
    const worker = await startWorker({
      // Each worker closes its own sandbox.
      setup: { ...setup, sandbox: setup.sandbox.clone() },
      ledger,
      log,
      role: 'local',
      cluster: { address, namespace: 'default' },
      taskQueue,
    });
    removePromiseHook();
    this.#serving.set(taskQueue, async () => {
      const isOver = (await countOpenTurns(ledger, taskQueue)).length === 0;
      if (isOver) await this.#workflowEnd(workflowId);
      await worker.drain(isOver ? 0 : DETACH_GRACE_MS);
      right.release({ isOver });
    });
    return true;
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#serving.values(), (stop) => stop()));
    await Promise.allSettled([
      this.temporal.started?.then((client) => client.connection.close()),
      this.#ledger.started?.then((ledger) => ledger.close()),
      this.#server.started?.then((server) => server.leave()),
    ]);
  }

  /** The outcome is stored a moment before a workflow ends, and no other worker would ever end it. */
  async #workflowEnd(workflowId: string): Promise<void> {
    const reconciler = new Reconciler(await this.#ledger(), this.temporal);
    const isOpen = () =>
      reconciler.stateOf(workflowId).then(
        (state) => state === 'running' || state === 'unrelated',
        () => false,
      );
    for (const until = performance.now() + WORKFLOW_END_MS; performance.now() < until && (await isOpen());)
      await sleep(10);
  }
}

/** Each local turn has a queue of its own, so that only a command that was asked to ever works on it. */
export const localQueueOf = (turnId: string) =>
  LOCAL_QUEUE_PREFIX + createHash('sha256').update(turnId).digest('hex').slice(0, 16);

/** The sole right to serve a local queue. Undefined while another command has it. */
function tryToServe(env: NodeJS.ProcessEnv, taskQueue: string) {
  const file = path.join(pawlHome(env), 'local', `${taskQueue}.lock`);
  const lock = tryLock(file);
  return (
    lock && {
      release({ isOver }: { isOver: boolean }): void {
        if (isOver) rmSync(file, { force: true });
        lock.release();
      },
    }
  );
}
