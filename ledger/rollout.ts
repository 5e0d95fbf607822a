import { sql } from 'kysely';
import { failure } from '../protocol/errors.ts';
import type { Envelope, EventOf, TurnEvent } from '../protocol/events.ts';
import type { Item } from '../protocol/items.ts';
import type { Readable } from './ledger.ts';

const EVENTS_A_PAGE = 100;
/** How the JSON of a compaction begins. */
const COMPACTION = '{"type":"compaction"';

export const DELTAS = ['AgentMessageDelta', 'ToolOutputDelta'];

/** A thread's items from position `from` on. */
export async function readItems({ db }: Readable, threadId: string, from = 0): Promise<Item[]> {
  const rows = await db
    .selectFrom('items')
    .select('body')
    .where('thread_id', '=', threadId)
    .where('position', '>=', from)
    .orderBy('position')
    .execute();
  return rows.map(({ body }) => JSON.parse(body) as Item);
}

/** The position of a thread's last compaction, if that carries what came before it. Otherwise 0. */
export async function startOfContext({ db }: Readable, threadId: string): Promise<number> {
  const last = await db
    .selectFrom('items')
    .select(['position', 'body'])
    .where('thread_id', '=', threadId)
    .where(sql`substr(body, 1, ${sql.lit(COMPACTION.length)})`, '=', COMPACTION)
    .orderBy('position', 'desc')
    .limit(1)
    .executeTakeFirst();
  return last && (JSON.parse(last.body) as { carried?: object }).carried ? last.position : 0;
}

export async function countItems({ db }: Readable, threadId: string): Promise<number> {
  const { last } = await db
    .selectFrom('items')
    .select((items) => items.fn.max<number | null>('position').as('last'))
    .where('thread_id', '=', threadId)
    .executeTakeFirstOrThrow();
  return (last ?? -1) + 1;
}

/** The next page of a turn's events, and the cursor of the page after it. */
export async function readEvents({ db }: Readable, turnId: string, after: number) {
  const rows = await db
    .selectFrom('events')
    .select(['seq', 'body'])
    .where('turn_id', '=', turnId)
    .where('seq', '>', after)
    .orderBy('seq')
    .limit(EVENTS_A_PAGE)
    .execute();
  const events = rows.map(({ body }) => JSON.parse(body) as TurnEvent);
  return { events, cursor: rows.at(-1)?.seq ?? after, hasMore: rows.length === EVENTS_A_PAGE };
}

export async function readLastingEvents({ db }: Readable, turnId: string): Promise<TurnEvent[]> {
  const rows = await db
    .selectFrom('events')
    .select('body')
    .where('turn_id', '=', turnId)
    .where('type', 'not in', DELTAS)
    .orderBy('seq')
    .execute();
  return rows.map(({ body }) => JSON.parse(body) as TurnEvent);
}

async function lastEvent<Type extends TurnEvent['type']>(
  { db }: Readable,
  turnId: string,
  ...types: Type[]
): Promise<EventOf<Type> | undefined> {
  const row = await db
    .selectFrom('events')
    .select('body')
    .where('turn_id', '=', turnId)
    .where('type', 'in', types)
    .orderBy('seq', 'desc')
    .limit(1)
    .executeTakeFirst();
  return row && (JSON.parse(row.body) as EventOf<Type>);
}

export async function readEnvelope(from: Readable, turnId: string): Promise<Envelope> {
  const envelope = await lastEvent(from, turnId, 'TurnComplete', 'TurnAborted');
  if (!envelope) throw failure('Fatal', `Turn ${turnId} has no envelope.`);
  return envelope;
}

export async function lastAnswerOf(from: Readable, turnId: string): Promise<string | null> {
  return (await lastEvent(from, turnId, 'AgentMessage'))?.text ?? null;
}
