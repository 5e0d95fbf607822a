// A batch's row, and the transaction in which it changes.

import type { BatchEvent, BatchEventBody, BatchSummary, Counts, Guards } from '../../protocol/batch.ts';
import type { DeliverOptions } from '../../protocol/delivery.ts';
import { noSuchBatch } from '../../protocol/errors.ts';
import type { TurnStatus } from '../../protocol/operations.ts';
import type { Scheduling, TurnOptions } from '../../protocol/request.ts';
import type { Database } from '../../store/index.ts';
import type { Ledger, Readable } from '../ledger.ts';

const EVENTS_A_PAGE = 500;

/** A run, a retry or a delivery: one walk over the items that are waiting. */
export interface Pass {
  number: number;
  /** Set if it delivers, in place of starting turns. */
  deliver?: DeliverOptions;
  by?: string;
  traceparent?: string;
  guards: Guards;
  firstSeq: number;
  failures: number;
  tripped: string | null;
  /** It has said that it waits for merges. */
  wasHeld?: boolean;
  isAborted: boolean;
  abortedBy?: string;
  /** A worker has had it, so its workflow is known to have existed. */
  isTaken: boolean;
}

export interface BatchState {
  title: string;
  /** Those for turns. A delivery has its own. */
  guards: Guards;
  /** What retries have changed. */
  overrides: TurnOptions;
  /** The highest limit of any item's turn, as the batch was started. */
  maxCost?: number;
  scheduling: Scheduling;
  namespaceId?: string;
  pass: Pass;
  counts: Counts;
  /** Of the turns that have ended. */
  costUsd: number | null;
  lastSeq: number;
}

export interface Batch extends BatchState {
  id: string;
  fingerprint: string;
  taskQueue: string;
  status: TurnStatus;
  createdAt: number;
  team: string | null;
}

const selectBatches = (db: Database) =>
  db
    .selectFrom('batches')
    .select(['id', 'fingerprint', 'task_queue as taskQueue', 'status', 'team', 'created_at as createdAt', 'state']);

const batchFromRow = ({ state, ...columns }: Omit<Batch, keyof BatchState> & { state: string }): Batch => ({
  ...(JSON.parse(state) as BatchState),
  ...columns,
});

/** An item's first turn is called after its place in the list. */
export const firstTurnIdOf = (batchId: string, position: number) => `${batchId}~${position + 1}`;

export async function readBatch({ db }: Readable, id: string): Promise<Batch | undefined> {
  const row = await selectBatches(db).where('id', '=', id).executeTakeFirst();
  return row && batchFromRow(row);
}

/** Newest first. */
export async function listBatches({ db }: Readable, limit: number, team?: string): Promise<Batch[]> {
  const batches = team ? selectBatches(db).where('team', '=', team) : selectBatches(db);
  return (await batches.orderBy('created_at', 'desc').limit(limit).execute()).map(batchFromRow);
}

export function batchSummaryOf({
  id,
  title,
  status,
  counts,
  costUsd,
  pass,
  createdAt,
  taskQueue,
  team,
}: Batch): BatchSummary {
  const { guards, tripped, firstSeq } = pass;
  return {
    batchId: id,
    title,
    status,
    counts,
    costUsd,
    guards,
    tripped,
    createdAt: new Date(createdAt).toISOString(),
    taskQueue,
    team,
    firstSeq,
  };
}

export async function readBatchEvents({ db }: Readable, id: string, after: number): Promise<BatchEvent[]> {
  const events = db.selectFrom('batch_events').select('body').where('batch_id', '=', id).where('seq', '>', after);
  return (await events.orderBy('seq').limit(EVENTS_A_PAGE).execute()).map(({ body }) => JSON.parse(body) as BatchEvent);
}

type WithoutProgress<Body> = Body extends unknown ? Omit<Body, 'counts' | 'costUsd'> : never;

export interface BatchTransaction {
  db: Database;
  /** Changes to it are saved with the transaction. */
  batch: Batch;
  encode: (value: unknown) => string;
  emit: (event: WithoutProgress<BatchEventBody>) => void;
}

/** Changes to one batch never overlap. `create` makes its row, if it has none. */
export function updateBatch<Result>(
  { store, secrets, subscriptions }: Ledger,
  id: string,
  change: (tx: BatchTransaction) => Promise<Result>,
  create?: (db: Database, now: number) => Promise<void>,
): Promise<Result> {
  return store.transaction(async (db) => {
    await store.backend.serialize(db, `batch ${id}`);
    const now = await store.now(db);
    const batch = (await readBatch({ db }, id)) ?? (create && (await create(db, now), await readBatch({ db }, id)));
    if (!batch) throw noSuchBatch(id);
    const before = JSON.stringify(batch);
    const events: BatchEvent[] = [];
    const encode = (value: unknown) => secrets.stringify(value);
    const emit: BatchTransaction['emit'] = (event) => {
      const stamp = { batchId: id, seq: ++batch.lastSeq, at: new Date(now).toISOString() };
      events.push({ ...event, ...stamp, counts: { ...batch.counts }, costUsd: batch.costUsd });
    };
    const result = await change({ db, batch, encode, emit });

    if (events.length) {
      const rows = events.map((event) => ({ batch_id: id, seq: event.seq, body: encode(event) }));
      await db.insertInto('batch_events').values(rows).execute();
      const notices = events.filter(({ type }) => type === 'BatchComplete').map((body) => ({ type: body.type, body }));
      await subscriptions.enqueue({ db, now }, { taskQueue: batch.taskQueue, batchId: id }, notices);
    }
    const { id: _, fingerprint, taskQueue, status, createdAt, team, ...state } = batch;
    if (JSON.stringify(batch) !== before)
      await db
        .updateTable('batches')
        .set({ status, task_queue: taskQueue, state: encode(state) })
        .where('id', '=', id)
        .execute();
    return result;
  });
}
