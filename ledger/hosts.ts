import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import type { Host } from '../protocol/hosts.ts';
import { hostQueueOf } from '../protocol/workflow.ts';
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
  await store.backend.leaseDb.transaction().execute((db) =>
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

/** Names its host, so that a step can be found when that is lost. */
export const newSamplerToken = (hostId: string) => `${hostId} ${randomUUID()}`;

/** The ids of the turns that may have a call on a host, or a step that it is sampling. */
export async function turnsWorkedOnBy({ db }: Readable, hostId: string, taskQueue: string): Promise<string[]> {
  const turns = await db
    .selectFrom('turns')
    .select('id')
    .where('status', '=', 'running')
    .where('task_queue', '=', taskQueue)
    .where((eb) =>
      eb.or([
        eb('host', '=', hostId).and('waiting_on', 'in', ['tool', 'host', 'worker']),
        eb('waiting_on', '=', 'model').and('state', 'like', `%"sampler":"${hostId} %`),
      ]),
    )
    .execute();
  return turns.map(({ id }) => id);
}

/** The hosts that went away within `sinceMs`. Only the first live host gets them, so that no loss is reported twice. */
export async function newlyLostHosts(
  { store }: Ledger,
  { queue, taskQueue }: Pick<Host, 'queue' | 'taskQueue'>,
  sinceMs: number,
): Promise<{ id: string; awayMs: number }[]> {
  const { now } = store.backend;
  const hosts = store.db.selectFrom('hosts').select('queue').where('task_queue', '=', taskQueue);
  const lost = await hosts
    .select(sql<number>`${now} - alive_until`.as('awayMs'))
    .where('alive_until', '<', now)
    .where('alive_until', '>', sql<number>`${now} - ${sinceMs}`)
    .execute();
  if (!lost.length) return [];
  const first = await hosts.where('alive_until', '>', now).orderBy('queue').limit(1).executeTakeFirst();
  if (first?.queue !== queue) return [];
  return lost.map((host) => ({ id: host.queue.slice(hostQueueOf('').length), awayMs: host.awayMs }));
}
