import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { Runtime } from '@temporalio/worker';
import { PawlClient } from '../../client/client.ts';
import { DirectGateway } from '../../client/direct.ts';
import { readItems } from '../../ledger/rollout.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { storeLocation } from '../../store/location.ts';
import { createWorker } from '../../workers/create-worker.ts';
import { removePromiseHook } from '../../workers/local/promise-hook.ts';
import { createLog, installTemporalRuntime } from '../../workers/log.ts';
import { EventLog } from './events.ts';
import { emptyDatabase } from './postgres.ts';
import { afterTest, Scratch } from './scratch.ts';

const log = createLog(new Secrets(), process.stderr, process.env.TEST_LOG ?? 'silent');
installTemporalRuntime(log);
// Workflows then run on this thread, which saves half a second a test. Tests of worker processes cover the other way.
process.env.TEMPORAL_DEBUG = '1';
// A runtime that never had a worker to shut it down would keep the process alive.
afterAll(() => Runtime.instance().shutdown());

/** A scratch set-up with a worker and a client in this process, on the tests' Temporal server. */
export class Lab extends Scratch {
  /** `config` is as for `configure`; `tools` are offered beside the built-in ones. */
  static async start(script, { tools, customTools, hookFunctions, ...config } = {}) {
    const lab = await this.create(script);
    lab.configure(config);
    await lab.connect();
    await lab.startWorker({ tools, customTools, hooks: hookFunctions });
    return lab;
  }

  address = process.env.TEST_TEMPORAL_ADDRESS;
  taskQueue = `test-${randomUUID()}`;

  /** With TEST_STORE=postgres, a test that names no store gets a PostgreSQL database in place of SQLite. */
  async connect() {
    if (process.env.TEST_STORE === 'postgres') this.env.PAWL_STORE ??= await emptyDatabase();
    this.temporal = new Client({ connection: await Connection.connect({ address: this.address }) });
    const access = { isShared: true, temporal: async () => this.temporal, taskQueueFor: () => this.taskQueue };
    this.gateway = await DirectGateway.open(this.env, access);
    this.client = new PawlClient(this.gateway);
    afterTest(() => Promise.all([this.gateway.close(), this.temporal.connection.close()]));
  }

  /** Workers with different `host` names stand for different machines that share the store. */
  async startWorker({ host, tools, customTools, ...options } = {}) {
    const env = {
      ...this.env,
      PAWL_STORE: storeLocation(this.env),
      ...(host && { PAWL_HOME: `${this.root}/host-${host}` }),
    };
    const cluster = { address: this.address, namespace: 'default' };
    const worker = await createWorker(
      { env, log, taskQueue: this.taskQueue, tools: customTools, ...options },
      { cluster, rawTools: tools },
    );
    removePromiseHook();
    afterTest(() => worker.drain({ graceMs: 0 }));
    return (this.worker = Object.assign(worker, { home: env.PAWL_HOME }));
  }

  /** Starts a turn and follows it. `ended` resolves to the same log, once it has the envelope. */
  async begin({ id = randomUUID(), ...fields } = {}) {
    const defaults = fields.resume ? {} : { prompt: 'Do the task.', workspace: { path: this.workspace } };
    await this.gateway.start(id, { ...defaults, ...fields });
    return this.follow(id);
  }

  follow(id) {
    const turn = Object.assign(new EventLog(), { id, workflow: this.temporal.workflow.getHandle(id) });
    const stop = new AbortController();
    turn.ended = (async () => {
      for await (const event of this.gateway.events(id, { signal: stop.signal })) turn.events.push(event);
      return turn;
    })();
    turn.ended.catch(() => {});
    afterTest(() => stop.abort());
    return turn;
  }

  /** Runs a turn to its end. */
  async run(fields) {
    return (await this.begin(fields)).ended;
  }

  items(threadId) {
    return readItems(this.gateway.ledger, threadId);
  }

  /** The activities that a workflow scheduled: their type and their number of attempts. */
  async activities(turn) {
    const { events } = await turn.workflow.fetchHistory();
    return events
      .flatMap((event) => event.activityTaskScheduledEventAttributes ?? [])
      .map((task) => ({ type: task.activityType.name, attempts: task.retryPolicy.maximumAttempts }));
  }
}
