import { sql } from 'kysely';
import type { Fleet } from '../protocol/fleet.ts';
import { hostQueueOf } from '../protocol/workflow.ts';
import type { Ledger, TurnTransaction } from './ledger.ts';

const DAY_MS = 86_400_000;

const dayOf = (time: number) => new Date(time).toISOString().slice(0, 10);

/** For a turn that ends. A sub-agent's usage is in its root turn's. */
export async function recordSpend({ db, turn, now }: TurnTransaction): Promise<void> {
  const { inputTokens, outputTokens, costUsd } = turn.sampling.usage;
  const model = turn.lifecycle.settings?.model;
  if (turn.parent || !model) return;
  const [tokens, nanodollars] = [inputTokens + outputTokens, costUsd === undefined ? null : Math.round(costUsd * 1e9)];
  await db
    .insertInto('spend')
    .values({
      day: dayOf(now),
      team: turn.team ?? '',
      model: model.replaceAll('\0', ''),
      nanodollars,
      tokens,
      turns: 1,
    })
    .onConflict((known) =>
      known.columns(['day', 'team', 'model']).doUpdateSet({
        nanodollars: sql`coalesce(spend.nanodollars + excluded.nanodollars, spend.nanodollars, excluded.nanodollars)`,
        tokens: sql`spend.tokens + excluded.tokens`,
        turns: sql`spend.turns + 1`,
      }),
    )
    .execute();
}

/** Hosts are everyone's. With a `team`, the queue and the spend are only its own. */
export async function readFleet({ store }: Ledger, days: number, team?: string): Promise<Fleet> {
  const { db } = store;
  const now = await store.now();
  const open = db.selectFrom('turns').where('status', '=', 'running').where('root_id', 'is', null);
  const count = db.fn.countAll<number>().as('count');
  const spent = db
    .selectFrom('spend')
    .selectAll()
    .where('day', '>', dayOf(now - days * DAY_MS))
    .orderBy('day');
  const [hosts, slots, queue, spend] = await Promise.all([
    db
      .selectFrom('hosts')
      .selectAll()
      .where('alive_until', '>', now - DAY_MS)
      .orderBy('name')
      .execute(),
    open.select(['host', count]).where('seated', '=', sql.lit(1)).groupBy('host').execute(),
    (team ? open.where('team', '=', team) : open)
      .select(['task_queue', 'waiting_on', count])
      .groupBy(['task_queue', 'waiting_on'])
      .execute(),
    (team ? spent.where('team', '=', team) : spent).execute(),
  ]);
  return {
    hosts: hosts.map((host) => ({
      name: host.name,
      taskQueue: host.task_queue,
      isAlive: host.alive_until > now,
      slots: host.slots,
      slotsInUse: slots.find((taken) => hostQueueOf(taken.host ?? '') === host.queue)?.count ?? 0,
    })),
    queue: queue.map((row) => ({ taskQueue: row.task_queue, waitingOn: row.waiting_on ?? 'worker', count: row.count })),
    spend: spend.map(({ nanodollars, ...row }) => ({
      ...row,
      team: row.team || null,
      costUsd: nanodollars === null ? null : nanodollars / 1e9,
    })),
  };
}
