import { createHash, randomUUID } from 'node:crypto';
import { UsageError } from '../../protocol/errors.ts';
import type { Placement } from '../../protocol/hosts.ts';
import { optionsOf, titleOf, type TurnRequest, type TurnSettings } from '../../protocol/request.ts';
import { pawlCommand } from '../../protocol/text.ts';
import type { Database } from '../../store/index.ts';
import type { Ledger } from '../ledger.ts';
import { turnsOf } from '../queries.ts';
import { columnsOf, initialParts, isRunning, turnFromRow, type Parent, type Turn, type TurnDetails } from '../turn.ts';

export interface Admission {
  id: string;
  taskQueue: string;
  request: TurnRequest;
  delayMs?: number;
  /** A sub-agent's turn gets these from its parent. */
  agent?: { parent: Parent; settings: TurnSettings; placement: Placement };
}

/** The same for the same fields, in whatever order they come. */
function fingerprintOf(request: TurnRequest): string {
  const sorted = (_: string, value: unknown) =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return createHash('sha256').update(JSON.stringify(request, sorted)).digest('base64url');
}

export const anotherRequest = (id: string) =>
  new UsageError(
    `The id ${id} belongs to another request. Choose a new id, or continue with: ${pawlCommand('resume', id)}`,
    'conflict',
  );

export class ThreadBusy extends UsageError {
  readonly turnId: string;

  constructor(turnId: string) {
    super(
      `Turn ${turnId} of this thread is still running. Wait for it, or pass --if-busy queue or --if-busy replace.`,
      'conflict',
    );
    this.turnId = turnId;
  }
}

/** Gives a request its id and its place in a thread, once. The client and the workflow both ask; either may be first. */
export function admit(
  { store, secrets }: Ledger,
  { id, taskQueue, request, delayMs = 0, agent }: Admission,
): Promise<{ turn: Turn; isNew: boolean }> {
  const fingerprint = fingerprintOf(request);
  return store.transaction(async (db) => {
    await store.backend.serialize(db, `turn ${id}`);
    const known = await db.selectFrom('turns').selectAll().where('id', '=', id).executeTakeFirst();
    if (known && known.fingerprint !== fingerprint) throw anotherRequest(id);
    if (known) return { turn: turnFromRow(known), isNew: false };

    const { threadId, ordinal, ...thread } = request.resume
      ? await joinThread(db, request.resume, request.ifBusy, agent !== undefined)
      : await startThread(db, id, request);
    const now = await store.now(db);
    const details: TurnDetails = {
      ...thread,
      startsAt: now + delayMs,
      options: optionsOf(request),
      labels: request.labels ?? {},
      title: titleOf(request),
      hasPrompt: request.prompt !== undefined,
      parent: agent?.parent ?? null,
    };
    const parts = initialParts(now);
    parts.lifecycle.settings = agent?.settings ?? null;
    parts.placement.current = agent?.placement ?? null;
    const row = {
      id,
      thread_id: threadId,
      ordinal,
      root_id: agent?.parent.rootId ?? null,
      fingerprint,
      task_queue: taskQueue,
      created_at: now,
      ...columnsOf(parts, details, secrets),
    };
    await db.insertInto('turns').values(row).execute();
    await db
      .insertInto('requests')
      .values({ turn_id: id, body: secrets.stringify(request) })
      .execute();
    const labels = Object.entries(details.labels).map(([name, value]) => ({
      turn_id: id,
      name,
      value: secrets.redact(value),
    }));
    if (labels.length) await db.insertInto('labels').values(labels).execute();
    return { turn: turnFromRow(row), isNew: true };
  });
}

async function startThread(db: Database, id: string, { workspace }: TurnRequest) {
  if (!workspace) throw new UsageError('A new thread needs a workspace.');
  const threadUid = randomUUID();
  await db.insertInto('threads').values({ id, uid: threadUid, turns: 1 }).execute();
  return { threadId: id, threadUid, ordinal: 1, workspace };
}

async function joinThread(db: Database, resumedId: string, ifBusy: TurnRequest['ifBusy'], isAgent: boolean) {
  const row = await db.selectFrom('turns').selectAll().where('id', '=', resumedId).executeTakeFirst();
  if (!row) throw new UsageError(`There is no turn ${resumedId} to resume.`, 'notFound');
  const { threadId, threadUid, workspace, parent } = turnFromRow(row);
  if (parent && !isAgent) throw new UsageError(`Turn ${resumedId} is a sub-agent's. Resume ${parent.rootId} instead.`);
  const { turns: ordinal } = await db
    .updateTable('threads')
    .set((thread) => ({ turns: thread('turns', '+', 1) }))
    .where('id', '=', threadId)
    .returning('turns')
    .executeTakeFirstOrThrow(() => new UsageError(`The thread of ${resumedId} has just been pruned.`, 'notFound'));
  const busy = (await turnsOf({ db }, threadId)).findLast(isRunning);
  if (busy && (ifBusy ?? 'reject') === 'reject') throw new ThreadBusy(busy.id);
  return { threadId, threadUid, ordinal, workspace };
}
