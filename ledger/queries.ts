import { sql } from 'kysely';
import type { TurnFilter, TurnSummary } from '../protocol/operations.ts';
import type { TurnRequest } from '../protocol/request.ts';
import type { Database } from '../store/index.ts';
import type { Ledger, Readable } from './ledger.ts';
import { readEnvelope } from './rollout.ts';
import { isRunning, turnFromRow, type Turn } from './turn.ts';

const TURNS_A_SAMPLE = 16;
const RECENT_TURNS = 4;

/** The last running turn, or else the last to end. A replacement that was refused ends before the turn that it spared. */
const LATEST_OF_THREAD = sql`
  select id from turns other where other.thread_id = turns.thread_id
  order by other.status = 'running' desc, case when other.status = 'running' then 0 else other.since end desc, other.ordinal desc
  limit 1`;

const allTurns = (db: Database) => db.selectFrom('turns').selectAll();

async function turnsIn(query: ReturnType<typeof allTurns>): Promise<Turn[]> {
  return (await query.execute()).map((row) => turnFromRow(row));
}

/** The turns of a thread, oldest first. */
export const turnsOf = ({ db }: Readable, threadId: string) =>
  turnsIn(allTurns(db).where('thread_id', '=', threadId).orderBy('ordinal'));

/** The latest turn of a thread that passes `test`. It is nearly always a recent one, and then the others are not read. */
export async function findLastTurn({ db }: Readable, threadId: string, test: (turn: Turn) => unknown) {
  const newestFirst = allTurns(db).where('thread_id', '=', threadId).orderBy('ordinal', 'desc');
  const recent = await turnsIn(newestFirst.limit(RECENT_TURNS));
  return recent.find(test) ?? (recent.length < RECENT_TURNS ? undefined : (await turnsIn(newestFirst)).find(test));
}

export const lastTurnOf = (from: Readable, threadId: string) => findLastTurn(from, threadId, () => true);

/** Saves decoding the others. A turn's options may hold `json` too, so the caller still has to look. */
const turnsMentioning = ({ db }: Readable, threadId: string, json: string) =>
  turnsIn(allTurns(db).where('thread_id', '=', threadId).where('state', 'like', `%${json}%`));

export const hasLostWork = async (from: Readable, threadId: string) =>
  (await turnsMentioning(from, threadId, '"hasLostWork":true')).some(({ placement }) => placement.hasLostWork);

export const mayHavePushed = async (from: Readable, threadId: string) =>
  (await turnsMentioning(from, threadId, '"pushPlan":{')).some(({ delivery }) => delivery.pushPlan);

export const runningTurnsOf = ({ db }: Readable, threadId: string) =>
  turnsIn(allTurns(db).where('thread_id', '=', threadId).where('status', '=', 'running').orderBy('ordinal'));

/** None once the thread has been pruned. */
export const turnsByThreadUid = ({ db }: Readable, uid: string) =>
  turnsIn(
    allTurns(db)
      .where('thread_id', '=', db.selectFrom('threads').select('id').where('uid', '=', uid))
      .orderBy('ordinal'),
  );

export async function turnsBefore(from: Readable, turn: Turn): Promise<Turn[]> {
  return (await turnsOf(from, turn.threadId)).filter(({ ordinal }) => ordinal < turn.ordinal);
}

/** The turns of the sub-agents that work for a user's turn, at any depth. */
export const agentsOf = ({ db }: Readable, rootId: string) => turnsIn(allTurns(db).where('root_id', '=', rootId));

export const runningTurnsOn = ({ db }: Readable, hostId: string) =>
  turnsIn(allTurns(db).where('status', '=', 'running').where('host', '=', hostId));

export async function requestOf({ db }: Readable, turnId: string): Promise<TurnRequest> {
  const { body } = await db
    .selectFrom('requests')
    .select('body')
    .where('turn_id', '=', turnId)
    .executeTakeFirstOrThrow();
  return JSON.parse(body) as TurnRequest;
}

/** Newest first. A sub-agent's turns are listed only under their own thread. */
export async function listTurns({ db }: Readable, filter: TurnFilter): Promise<TurnSummary[]> {
  const { status, threadId, waitingOn, errorCode, team, labels = {}, latest, before, limit = 100 } = filter;
  let query = allTurns(db).orderBy('created_at', 'desc').orderBy('id', 'desc').limit(limit);
  if (status) query = query.where('status', '=', status);
  if (waitingOn) query = query.where('status', '=', 'running').where('waiting_on', '=', waitingOn);
  if (errorCode)
    query = query.where('status', '=', 'failed').where('state', 'like', `%"error":{"code":"${errorCode}"%`);
  if (team) query = query.where('team', '=', team);
  query = threadId ? query.where('thread_id', '=', threadId) : query.where('root_id', 'is', null);
  for (const [name, value] of Object.entries(labels)) {
    query = query.where(
      'id',
      'in',
      db.selectFrom('labels').select('turn_id').where('name', '=', name).where('value', '=', value),
    );
  }
  if (latest) query = query.where(sql<boolean>`id = (${LATEST_OF_THREAD})`);
  if (before)
    query = query.where(sql<boolean>`(created_at, id) < (select created_at, id from turns where id = ${before})`);
  return (await turnsIn(query)).map(turnSummaryOf);
}

/** The summary, with what the turn has produced. */
export async function turnStatusOf(from: Readable, turn: Turn): Promise<TurnSummary> {
  const envelope = isRunning(turn) ? undefined : await readEnvelope(from, turn.id);
  const { lastAgentMessage = null, output = null } = envelope?.type === 'TurnComplete' ? envelope : {};
  const baseCommit = turn.placement.current?.baseCommit ?? null;
  return { ...turnSummaryOf(turn), baseCommit, changedFiles: envelope?.changedFiles ?? null, lastAgentMessage, output };
}

function turnSummaryOf(turn: Turn): TurnSummary {
  const { id, threadId, title, workspace, taskQueue, labels, lifecycle, sampling, timeline } = turn;
  return {
    turnId: id,
    threadId,
    title,
    status: lifecycle.status,
    error: lifecycle.error,
    host: turn.placement.host,
    waitingOn: timeline.waitingOn,
    since: new Date(timeline.since).toISOString(),
    createdAt: new Date(turn.createdAt).toISOString(),
    retryAt: sampling.retryAt,
    approvals: turn.approvals.pending.map(({ request }) => request),
    parentTurnId: turn.parent?.turnId ?? null,
    by: turn.by ?? null,
    team: turn.team ?? null,
    step: sampling.step.number,
    usage: sampling.usage,
    workspace,
    taskQueue,
    labels,
    delivery: turn.delivery.delivered,
    lastSeq: timeline.lastSeq,
    options: lifecycle.settings ?? turn.options,
  };
}

/**
 * Some of the open turns that nothing has happened to for `quietMs`, at random: some that owe Temporal a start or a
 * signal, some that hold a slot of this host, and some of all.
 */
export async function turnsToReconcile({ store }: Ledger, hostId: string, quietMs: number): Promise<Set<string>> {
  const owesTemporal = ['%"pendingStart":{%', '%"stop":"%', '%"unsignalled":[{%'];
  const quiet = store.db
    .selectFrom('turns')
    .select('id')
    .where('status', '=', 'running')
    .where('since', '<', sql<number>`${store.backend.now} - ${quietMs}`)
    .orderBy(sql`random()`)
    .limit(TURNS_A_SAMPLE);
  const samples = await Promise.all([
    quiet.where((turn) => turn.or(owesTemporal.map((pattern) => turn('state', 'like', pattern)))).execute(),
    quiet.where('host', '=', hostId).where('seated', '=', sql.lit(1)).execute(),
    quiet.execute(),
  ]);
  return new Set(samples.flat().map(({ id }) => id));
}

/** How many turns of a task queue are open, by what they wait on. */
export function countOpenTurns({ db }: Readable, taskQueue: string) {
  return db
    .selectFrom('turns')
    .select((turns) => ['waiting_on', turns.fn.countAll<number>().as('count')])
    .where('status', '=', 'running')
    .where('task_queue', '=', taskQueue)
    .groupBy('waiting_on')
    .execute();
}

export async function countRunning({ db }: Readable, turnIds: string[]): Promise<number> {
  if (turnIds.length === 0) return 0;
  return (
    await db.selectFrom('turns').select('id').where('id', 'in', turnIds).where('status', '=', 'running').execute()
  ).length;
}
