import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { DirectGateway } from '../../client/direct.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { readItems } from '../../store/rollout.ts';
import { Store } from '../../store/store.ts';
import { createLog, installTemporalRuntime } from '../../workers/log.ts';
import { storeLocation } from '../../workers/paths.ts';
import { loadSetup } from '../../workers/setup.ts';
import { startWorker } from '../../workers/worker.ts';
import { EventLog } from './events.ts';
import { afterTest, Scratch } from './scratch.ts';

const address = process.env.TEST_TEMPORAL_ADDRESS;
const log = createLog(new Secrets(), process.stderr, process.env.TEST_LOG ?? 'silent');
installTemporalRuntime(log);

/** A scratch set-up with a worker and a client in this process, on the tests' Temporal server. */
export class Lab extends Scratch {
  /** `config` is as for `configure`; `tools` are offered beside the built-in ones. */
  static async start(script, { tools, ...config } = {}) {
    const lab = await this.create(script);
    lab.configure(config);
    await lab.connect();
    await lab.startWorker({ tools });
    return lab;
  }

  taskQueue = `test-${randomUUID()}`;

  async connect() {
    this.temporal = new Client({ connection: await Connection.connect({ address }) });
    this.gateway = await DirectGateway.open({
      store: storeLocation(this.env),
      temporal: async () => this.temporal,
      taskQueueFor: () => this.taskQueue,
    });
    afterTest(() => Promise.all([this.gateway.close(), this.temporal.connection.close()]));
  }

  async startWorker({ tools } = {}) {
    const secrets = new Secrets();
    const setup = await loadSetup({ env: this.env, secrets });
    const store = await Store.open(storeLocation(this.env), secrets);
    const worker = await startWorker({ setup, store, address, taskQueue: this.taskQueue, log, tools });
    afterTest(() => worker.drain(0).then(() => store.close()));
    return (this.worker = worker);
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
    return readItems(this.gateway.store.db, threadId);
  }

  /** The activities that a workflow scheduled: their type and their number of attempts. */
  async activities(turn) {
    const { events } = await turn.workflow.fetchHistory();
    return events
      .flatMap((event) => event.activityTaskScheduledEventAttributes ?? [])
      .map((task) => ({ type: task.activityType.name, attempts: task.retryPolicy.maximumAttempts }));
  }
}
