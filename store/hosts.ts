import { sql, type Kysely } from 'kysely';
import type { Schema } from './schema.ts';
import type { Store } from './store.ts';
import { turnFromRow, type Turn } from './turn.ts';

/** Says that a host is there, and can be counted on for `leaseMs`. */
export async function announceHost(
  store: Store,
  host: { queue: string; name: string; taskQueue: string },
  leaseMs: number,
) {
  const row = {
    name: host.name,
    task_queue: host.taskQueue,
    alive_until: sql<number>`${store.backend.now} + ${leaseMs}`,
  };
  await store.db.transaction().execute((db) =>
    db
      .insertInto('hosts')
      .values({ queue: host.queue, ...row })
      .onConflict((known) => known.column('queue').doUpdateSet(row))
      .execute(),
  );
}

export async function forgetHost(store: Store, queue: string): Promise<void> {
  await store.db.transaction().execute((db) => db.deleteFrom('hosts').where('queue', '=', queue).execute());
}

/** For how long a host has been away: 0 while it is there, and undefined if it never was. */
export async function absenceOf(db: Kysely<Schema>, queue: string, now: number): Promise<number | undefined> {
  const host = await db.selectFrom('hosts').select('alive_until').where('queue', '=', queue).executeTakeFirst();
  return host && Math.max(0, now - host.alive_until);
}

/** The names of the hosts that serve a task queue now. */
export async function liveHosts(store: Store, taskQueue: string): Promise<string[]> {
  const hosts = await store.db
    .selectFrom('hosts')
    .select('name')
    .where('task_queue', '=', taskQueue)
    .where('alive_until', '>', store.backend.now)
    .execute();
  return hosts.map(({ name }) => name);
}

export async function countSeated(db: Kysely<Schema>, hostId: string): Promise<number> {
  const { count } = await db
    .selectFrom('turns')
    .select((turns) => turns.fn.countAll<number>().as('count'))
    .where('host', '=', hostId)
    .where('seated', '=', sql.lit(1))
    .executeTakeFirstOrThrow();
  return count;
}

export async function runningTurnsOn(db: Kysely<Schema>, hostId: string): Promise<Turn[]> {
  const rows = await db
    .selectFrom('turns')
    .selectAll()
    .where('status', '=', 'running')
    .where('host', '=', hostId)
    .execute();
  return rows.map(turnFromRow);
}

/** Some of the open turns that nothing has happened to for `quietMs`: a host's own first, the rest at random. */
export async function quietTurns(store: Store, hostId: string, quietMs: number, limit: number): Promise<string[]> {
  const rows = await store.db
    .selectFrom('turns')
    .select('id')
    .where('status', '=', 'running')
    .where('since', '<', sql<number>`${store.backend.now} - ${quietMs}`)
    .orderBy(sql`case when host = ${hostId} and seated = 1 then 0 else 1 end, random()`)
    .limit(limit)
    .execute();
  return rows.map(({ id }) => id);
}

/** How many turns of a task queue are open, by what they wait on. */
export function countOpenTurns(db: Kysely<Schema>, taskQueue: string) {
  return db
    .selectFrom('turns')
    .select((turns) => ['waiting_on', turns.fn.countAll<number>().as('count')])
    .where('status', '=', 'running')
    .where('task_queue', '=', taskQueue)
    .groupBy('waiting_on')
    .execute();
}
