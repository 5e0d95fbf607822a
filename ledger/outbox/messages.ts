// A message in the outbox: claimed under a lease, and then removed, put off or given up.

import { sql } from 'kysely';
import { headOf } from '../../protocol/text.ts';
import type { GivenUp } from '../../protocol/webhooks.ts';
import type { Database } from '../../store/index.ts';
import type { Ledger, Readable } from '../ledger.ts';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
/** The waits between attempts, which add up to a little over a day. */
const BACKOFF_MS = [5000, 30_000, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 14 * HOUR];
const UNCLAIMED_MS = 72 * HOUR;
const ERROR_BYTES = 300;
const MOST_LISTED = 1000;

export interface Message {
  id: string;
  host: string;
  type: string;
  turnId: string | null;
  batchId: string | null;
  /** With the claimed one, which it tells from a later claim. */
  attempts: number;
  body: string;
}

const DESCRIPTION = ['id', 'host', 'type', 'turn_id as turnId', 'batch_id as batchId', 'attempts'] as const;

/** A lease only puts a message off, so a dead worker's comes due again by itself. */
export async function claimMessages(
  { store }: Ledger,
  receiver: string,
  { limit, leaseMs }: { limit: number; leaseMs: number },
): Promise<Message[]> {
  const { now } = store.backend;
  const due = await store.db
    .selectFrom('outbox')
    .select('id')
    .where('receiver', '=', receiver)
    .where('due_at', '<=', now)
    .orderBy('due_at')
    .limit(limit)
    .execute();
  if (!due.length) return [];
  const ids = due.map(({ id }) => id);
  return store.transaction(async (db) => {
    // Two claims of several rows could otherwise lock them in different orders.
    await store.backend.serialize(db, `outbox ${receiver}`);
    return db
      .updateTable('outbox')
      .set({ due_at: sql<number>`${now} + ${leaseMs}`, attempts: sql<number>`attempts + 1` })
      .where('id', 'in', ids)
      .where('due_at', '<=', now)
      .returning([...DESCRIPTION, 'body'])
      .execute();
  });
}

export async function recordSent({ store }: Ledger, { id }: Message): Promise<void> {
  await store.transaction((db) => db.deleteFrom('outbox').where('id', '=', id).execute());
}

const updateClaimed = (db: Database, { id, attempts }: Message) =>
  db.updateTable('outbox').where('id', '=', id).where('attempts', '=', attempts);

/** Says whether that was the last attempt. */
export function recordSendFailure({ store, secrets }: Ledger, message: Message, cause: string): Promise<boolean> {
  const error = headOf(secrets.redact(cause).replaceAll('\0', ''), ERROR_BYTES);
  const waitMs = BACKOFF_MS[message.attempts - 1];
  return store.transaction(async (db) => {
    const now = await store.now(db);
    const next = waitMs === undefined ? { due_at: null, given_up_at: now, body: '' } : { due_at: now + waitMs };
    await updateClaimed(db, message)
      .set({ ...next, error })
      .execute();
    return waitMs === undefined;
  });
}

/** For an attempt that a stopping worker cut short, which does not count. */
export async function releaseMessage({ store }: Ledger, message: Message): Promise<void> {
  const unclaimed = { due_at: store.backend.now, attempts: message.attempts - 1 };
  await store.transaction((db) => updateClaimed(db, message).set(unclaimed).execute());
}

/** Gives up what has long been due for a receiver that was taken out of the configuration. */
export async function giveUpUnclaimed({ store }: Ledger, known: string[]): Promise<Omit<Message, 'body'>[]> {
  const now = await store.now();
  const overdue = store.db
    .selectFrom('outbox')
    .select('receiver')
    .distinct()
    .where('due_at', '<', now - UNCLAIMED_MS);
  const gone = (await overdue.execute()).map(({ receiver }) => receiver).filter((one) => !known.includes(one));
  if (!gone.length) return [];
  return store.transaction((db) =>
    db
      .updateTable('outbox')
      .set({ due_at: null, given_up_at: now, body: '', error: 'no worker with this receiver has run for three days' })
      .where('receiver', 'in', gone)
      .where('due_at', '<', now - UNCLAIMED_MS)
      .returning(DESCRIPTION)
      .execute(),
  );
}

/** Newest first. */
export async function listGivenUp({ db }: Readable): Promise<GivenUp[]> {
  const rows = await db
    .selectFrom('outbox')
    .select([...DESCRIPTION, 'given_up_at', 'error'])
    .where('given_up_at', 'is not', null)
    .orderBy('given_up_at', 'desc')
    .limit(MOST_LISTED)
    .execute();
  return rows.map(({ given_up_at: at, error, ...message }) => ({
    ...message,
    at: new Date(at ?? 0).toISOString(),
    error: error ?? '',
  }));
}

export function countMessages({ db }: Readable): Promise<{ pending: number; givenUp: number }> {
  return db
    .selectFrom('outbox')
    .select(({ fn }) => [fn.count<number>('due_at').as('pending'), fn.count<number>('given_up_at').as('givenUp')])
    .executeTakeFirstOrThrow();
}
