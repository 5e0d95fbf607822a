import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LEASE_MS } from './cluster.js';
import { promptFor } from './model.js';
import { marksFile, planLastTurn, planTurn } from './plans.js';
import { processesNaming } from './processes.js';
import { randomFor } from './random.js';
import { now, PATIENCE_MS, persistently } from './time.js';

/** Enough to keep the machine busy while some wait out a fault. */
const TURNS_AT_ONCE = 24;
/** Few, because these must succeed, and overload would be a fault of its own. */
const RESUMES_AT_ONCE = 6;
const LONGEST_THREAD = 15;

const inLanes = (length, work) => Promise.all(Array.from({ length }, work));

/** Runs threads of turns through the public client. Emits each event under its type, with the turn's id. */
export class Workload extends EventEmitter {
  turns = new Map();
  #threads = [];

  constructor({ seed, cluster, model }) {
    super();
    Object.assign(this, { seed, cluster, model });
  }

  runWhile(isWanted) {
    return inLanes(TURNS_AT_ONCE, async () => {
      while (isWanted()) {
        const thread = { id: `t${this.#threads.length}` };
        this.#threads.push(thread);
        const length = randomFor(this.seed, thread.id).between(1, LONGEST_THREAD);
        for (let number = 1; number <= length && isWanted(); number++) {
          const id = `${thread.id}n${number}`;
          const turn = await this.#run(thread, { id }, planTurn(this.seed, id, this.cluster.marks));
          if (turn.trouble) break;
        }
      }
    });
  }

  resumeEveryThread() {
    const waiting = [...this.#threads];
    return inLanes(RESUMES_AT_ONCE, async () => {
      for (let thread; (thread = waiting.shift());) {
        const id = `${thread.id}last`;
        await this.#run(thread, { id, isLast: true }, planLastTurn(id, this.cluster.marks));
      }
    });
  }

  async #run(thread, fields, plan) {
    const { client, repository } = this.cluster;
    const turn = { ...fields, thread: thread.id, survivors: [] };
    const options = { id: turn.id, prompt: promptFor(turn.id) };
    this.turns.set(turn.id, turn);
    this.model.plans.set(turn.id, plan);
    try {
      const handle = await persistently(() =>
        thread.latest
          ? client.resume(thread.latest, options)
          : client.start({ ...options, workspace: { git: { url: `file://${repository}` } } }),
      );
      thread.latest = turn.id;
      await this.#follow(turn, handle);
    } catch (error) {
      turn.trouble = String(error);
    }
    return turn;
  }

  async #follow(turn, handle) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    let latest;
    let hasLostCall = false;
    await persistently(async () => {
      for await (const event of handle.events({ after: latest?.seq, signal })) {
        if (event.seq) latest = event;
        hasLostCall ||= event.outcome === 'lost';
        this.emit(`event:${event.type}`, turn.id);
      }
    });
    Object.assign(turn, { endedAt: now(), envelope: latest });
    // pawl waits for every other command to be gone. A lost one is killed by a timer, which a busy machine may delay.
    if (hasLostCall) await sleep(LEASE_MS);
    turn.survivors = processesNaming(marksFile(this.cluster.marks, turn.id));
  }

  /** Read afresh, since a follower stops at the first envelope and would miss whatever came after it. */
  async readEvents() {
    const events = [];
    for (const { id, trouble } of this.turns.values()) {
      const reading = persistently(() => this.cluster.client.get(id).record());
      const record = await (trouble ? reading.catch(() => undefined) : reading);
      events.push(...(record?.events ?? []));
    }
    return events;
  }
}
