import { sql, type Kysely } from 'kysely';
import type { TurnFilter, TurnSummary } from '../protocol/operations.ts';
import type { Schema } from './schema.ts';
import { turnFromRow, type Turn } from './turn.ts';

export function turnSummaryOf(turn: Turn): TurnSummary {
  const { id, threadId, status, error, host, waitingOn, usage, workspace, taskQueue, labels, lastSeq } = turn;
  return {
    turnId: id,
    threadId,
    title: turn.title,
    status,
    error,
    host,
    waitingOn,
    since: new Date(turn.since).toISOString(),
    createdAt: new Date(turn.createdAt).toISOString(),
    retryAt: turn.retryAt,
    approvals: turn.approvals.map(({ request }) => request),
    parentTurnId: turn.parent?.turnId ?? null,
    step: turn.step.number,
    usage,
    workspace,
    taskQueue,
    labels,
    lastSeq,
    options: turn.settings ?? turn.options,
  };
}

/** Newest first. A sub-agent's turns are listed only under their own thread. */
export async function listTurns(db: Kysely<Schema>, filter: TurnFilter): Promise<TurnSummary[]> {
  const { status, threadId, labels = {}, before, limit = 100 } = filter;
  let query = db.selectFrom('turns').selectAll().orderBy('created_at', 'desc').orderBy('id', 'desc').limit(limit);
  if (status) query = query.where('status', '=', status);
  query = threadId ? query.where('thread_id', '=', threadId) : query.where('root_id', 'is', null);
  for (const [name, value] of Object.entries(labels)) {
    query = query.where(
      'id',
      'in',
      db.selectFrom('labels').select('turn_id').where('name', '=', name).where('value', '=', value),
    );
  }
  if (before)
    query = query.where(sql<boolean>`(created_at, id) < (select created_at, id from turns where id = ${before})`);
  return (await query.execute()).map((row) => turnSummaryOf(turnFromRow(row)));
}
