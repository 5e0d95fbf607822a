import { sql } from 'kysely';
import type { Host } from '../protocol/hosts.ts';
import { hostQueueOf } from '../protocol/workflow.ts';
import type { Ledger, Readable } from './ledger.ts';

const WATCHING_HOSTS = 3;

/** Says that a host is there, and can be counted on for `leaseMs`. */
export async function announceHost(
  { store }: Ledger,
  host: { queue: string; name: string; taskQueue: string; limits?: { maxActiveTurns: number } },
  leaseMs: number,
) {
  const row = {
    name: host.name,
    task_queue: host.taskQueue,
    slots: host.limits?.maxActiveTurns ?? null,
    alive_until: sql<number>`${store.backend.now} + ${leaseMs}`,
  };
  await store.transaction((db) =>
    db
      .insertInto('hosts')
      .values({ queue: host.queue, ...row })
      .onConflict((known) => known.column('queue').doUpdateSet(row))
      .execute(),
  );
}

export async function forgetHost({ store }: Ledger, queue: string): Promise<void> {
  await store.transaction((db) => db.deleteFrom('hosts').where('queue', '=', queue).execute());
}

/** For how long a host has been away: 0 while it is there, and undefined if it never was. */
export async function absenceOf({ db }: Readable, queue: string, now: number): Promise<number | undefined> {
  const host = await db.selectFrom('hosts').select('alive_until').where('queue', '=', queue).executeTakeFirst();
  return host && Math.max(0, now - host.alive_until);
}

/** The names of the hosts that serve a task queue now. */
export async function liveHosts({ store }: Ledger, taskQueue: string): Promise<string[]> {
  const hosts = await store.db
    .selectFrom('hosts')
    .select('name')
    .where('task_queue', '=', taskQueue)
    .where('alive_until', '>', store.backend.now)
    .execute();
  return hosts.map(({ name }) => name);
}

export async function countTakenSlots({ db }: Readable, hostId: string): Promise<number> {
  const { count } = await db
    .selectFrom('turns')
    .select((turns) => turns.fn.countAll<number>().as('count'))
    .where('host', '=', hostId)
    .where('seated', '=', sql.lit(1))
    .executeTakeFirstOrThrow();
  return count;
}

type HostKey = Pick<Host, 'id' | 'queue' | 'taskQueue'>;

/** A turn that waits on anything else has no call on its host. */
const turnsWithCalls = ({ db }: Readable, taskQueue: string) =>
  db
    .selectFrom('turns')
    .select('id')
    .where('status', '=', 'running')
    .where('task_queue', '=', taskQueue)
    .where('waiting_on', 'in', ['tool', 'host', 'worker']);

/** The ids of the turns that may have a call on this host. */
export async function turnsAwaitingHost(from: Readable, { id, taskQueue }: HostKey): Promise<string[]> {
  return (await turnsWithCalls(from, taskQueue).where('host', '=', id).execute()).map((turn) => turn.id);
}

/** The same for the hosts that have been away for so long. Only the first few live hosts get them, so that a fleet does not all ask. */
export async function turnsOfLostHosts(
  { store }: Ledger,
  { queue, taskQueue }: HostKey,
  away: { fromMs: number; toMs: number },
): Promise<string[]> {
  const { db, backend } = store;
  const hosts = db.selectFrom('hosts').select('queue').where('task_queue', '=', taskQueue);
  const lost = await hosts
    .where('alive_until', '<', sql<number>`${backend.now} - ${away.fromMs}`)
    .where('alive_until', '>', sql<number>`${backend.now} - ${away.toMs}`)
    .execute();
  if (!lost.length) return [];
  const first = await hosts.where('alive_until', '>', backend.now).orderBy('queue').limit(WATCHING_HOSTS).execute();
  if (!first.some((host) => host.queue === queue)) return [];
  const isOnLostHost = sql<boolean>`${hostQueueOf('')} || host in (${sql.join(lost.map((host) => host.queue))})`;
  return (await turnsWithCalls(store, taskQueue).where(isOnLostHost).execute()).map((turn) => turn.id);
}
