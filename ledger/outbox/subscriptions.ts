// Who wants to hear of a task queue's events, and the rows that an event leaves for them in its own transaction.

import { randomUUID } from 'node:crypto';
import type { Secrets } from '../../protocol/secrets.ts';
import { TRACE } from '../../protocol/webhooks.ts';
import { LOCAL_QUEUE_PREFIX } from '../../protocol/workflow.ts';
import type { Database, Store } from '../../store/index.ts';

export interface Subscription {
  /** A hash, since the receiver's URL may be a secret. */
  receiver: string;
  host: string;
  types: readonly string[];
}

/** What is sent of a turn's trace: all of it, or only a delivery that came after its end. */
export interface TraceRequest {
  lateDelivery?: { from: number; to: number };
}

export interface Notice {
  type: string;
  body: object;
}

/** Each local turn has a queue of its own, and a later command sends what an earlier one could not. */
export const audienceOf = (taskQueue: string) =>
  taskQueue.startsWith(LOCAL_QUEUE_PREFIX) ? LOCAL_QUEUE_PREFIX : taskQueue;

export const traceNotice = (body: TraceRequest): Notice => ({ type: TRACE, body });

export class Subscriptions {
  readonly #store: Store;
  readonly #secrets: Secrets;
  /** A worker's own, which spare it a query for each event. */
  readonly #own = new Map<string, Subscription[]>();

  constructor(store: Store, secrets: Secrets) {
    this.#store = store;
    this.#secrets = secrets;
  }

  /** Stores a worker's subscriptions for clients, which write events too. The latest worker to start decides. */
  async register(taskQueue: string, subscriptions: Subscription[]): Promise<void> {
    const row = { task_queue: audienceOf(taskQueue), body: JSON.stringify(subscriptions) };
    this.#own.set(row.task_queue, subscriptions);
    if (JSON.stringify(await registered(this.#store.db, row.task_queue)) === row.body) return;
    await this.#store.transaction((db) =>
      db
        .insertInto('subscriptions')
        .values(row)
        .onConflict((known) => known.column('task_queue').doUpdateSet(row))
        .execute(),
    );
  }

  /** Adds a message to the outbox for each subscriber of each notice. */
  async enqueue(
    { db, now }: { db: Database; now: number },
    source: { taskQueue: string; turnId?: string; batchId?: string },
    notices: Notice[],
  ): Promise<void> {
    if (!notices.length) return;
    const audience = audienceOf(source.taskQueue);
    const subscriptions = this.#own.get(audience) ?? (await registered(db, audience));
    const rows = subscriptions.flatMap(({ receiver, host, types }) =>
      notices
        .filter(({ type }) => types.includes(type))
        .map(({ type, body }) => ({
          id: `msg_${randomUUID()}`,
          receiver,
          host,
          type,
          turn_id: source.turnId ?? null,
          batch_id: source.batchId ?? null,
          body: this.#secrets.stringify(body),
          attempts: 0,
          due_at: now,
        })),
    );
    if (rows.length) await db.insertInto('outbox').values(rows).execute();
  }
}

async function registered(db: Database, audience: string): Promise<Subscription[]> {
  const row = await db.selectFrom('subscriptions').select('body').where('task_queue', '=', audience).executeTakeFirst();
  return row ? (JSON.parse(row.body) as Subscription[]) : [];
}
