import { sql } from 'kysely';
import type { Ledger, Readable } from './ledger.ts';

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
