import { createHash, randomUUID } from 'node:crypto';
import type { Kysely } from 'kysely';
import { UsageError } from '../protocol/errors.ts';
import { noUsage } from '../protocol/events.ts';
import { inheritOptions, optionsOf, titleOf, type TurnOptions, type TurnRequest } from '../protocol/request.ts';
import { pawlCommand } from '../protocol/text.ts';
import type { Schema } from './schema.ts';
import type { Store } from './store.ts';
import { turnFromRow, turnToRow, type Place, type Turn } from './turn.ts';

export interface Admission {
  id: string;
  taskQueue: string;
  request: TurnRequest;
  delayMs?: number;
  /** A sub-agent's turn gets these from its parent. */
  agent?: Pick<Turn, 'parent' | 'settings' | 'place'>;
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
export async function admit(
  store: Store,
  { id, taskQueue, request, delayMs = 0, agent }: Admission,
): Promise<{ turn: Turn; isNew: boolean }> {
  const fingerprint = fingerprintOf(request);
  return store.db.transaction().execute(async (db) => {
    await store.backend.serialize(db, `turn ${id}`);
    const known = await db.selectFrom('turns').selectAll().where('id', '=', id).executeTakeFirst();
    if (known && known.fingerprint !== fingerprint) throw anotherRequest(id);
    if (known) return { turn: turnFromRow(known), isNew: false };

    const place = request.resume
      ? await joinThread(db, request.resume, request.ifBusy, agent !== undefined)
      : await startThread(db, id, request);
    const { now } = await db.selectNoFrom(store.backend.now.as('now')).executeTakeFirstOrThrow();
    const turn: Turn = {
      ...place,
      id,
      fingerprint,
      taskQueue,
      createdAt: now,
      startsAt: now + delayMs,
      status: 'running',
      host: null,
      isSeated: false,
      waitingOn: 'worker',
      since: now,
      lastSeq: 0,
      controlSeq: 0,
      options: optionsOf(request),
      settings: null,
      place: null,
      nextItem: null,
      started: false,
      step: { number: 0, sampler: null, result: null },
      callsSinceBreak: [],
      revision: 0,
      startRevision: 0,
      inbox: [],
      warned: [],
      labels: request.labels ?? {},
      closing: null,
      usage: noUsage,
      activeMs: 0,
      title: titleOf(request),
      hasPrompt: request.prompt !== undefined,
      steerIds: [],
      hasFallenBack: false,
      compaction: { inARow: 0, limit: null },
      answerRepairs: 0,
      checkRepairs: 0,
      hasFailedCall: false,
      duties: 0,
      dueSetup: null,
      sessions: [],
      parent: null,
      agentSteps: 0,
      approvals: [],
      approvalCount: 0,
      standingAnswers: {},
      guardianRefusals: 0,
      retryAt: null,
      stop: null,
      fatal: null,
      error: null,
      ...agent,
    };
    const { fixed, changing } = turnToRow(turn, (state) => store.secrets.stringify(state));
    await db
      .insertInto('turns')
      .values({ ...fixed, ...changing })
      .execute();
    await db
      .insertInto('requests')
      .values({ turn_id: id, body: store.secrets.stringify(request) })
      .execute();
    const labels = Object.entries(turn.labels).map(([name, value]) => ({
      turn_id: id,
      name,
      value: store.secrets.redact(value),
    }));
    if (labels.length) await db.insertInto('labels').values(labels).execute();
    return { turn, isNew: true };
  });
}

async function startThread(db: Kysely<Schema>, id: string, { workspace }: TurnRequest) {
  if (!workspace) throw new UsageError('A new thread needs a workspace.');
  const threadUid = randomUUID();
  await db.insertInto('threads').values({ id, uid: threadUid, turns: 1 }).execute();
  return { threadId: id, threadUid, ordinal: 1, workspace };
}

async function joinThread(db: Kysely<Schema>, resumedId: string, ifBusy: TurnRequest['ifBusy'], isAgent: boolean) {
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
  const busy = (await turnsOf(db, threadId)).findLast((turn) => turn.status === 'running');
  if (busy && (ifBusy ?? 'reject') === 'reject') throw new ThreadBusy(busy.id);
  return { threadId, threadUid, ordinal, workspace };
}

/** The turns of a thread, oldest first. */
export async function turnsOf(db: Kysely<Schema>, threadId: string): Promise<Turn[]> {
  const rows = await db.selectFrom('turns').selectAll().where('thread_id', '=', threadId).orderBy('ordinal').execute();
  return rows.map(turnFromRow);
}

/** The options in force after these turns of a thread. Those of a resume that was refused are not passed on. */
export function optionsAfter(turns: Turn[]): TurnOptions {
  return turns
    .filter(({ ordinal, settings, error }) => ordinal === 1 || settings || !error)
    .reduce((earlier, turn) => turn.settings ?? inheritOptions(earlier, turn.options), {} as TurnOptions);
}

export async function requestOf(db: Kysely<Schema>, turnId: string): Promise<TurnRequest> {
  const { body } = await db
    .selectFrom('requests')
    .select('body')
    .where('turn_id', '=', turnId)
    .executeTakeFirstOrThrow();
  return JSON.parse(body) as TurnRequest;
}

/** Where the thread's files were last. */
export async function lastPlace(db: Kysely<Schema>, turn: Turn): Promise<Place | undefined> {
  if (turn.place || turn.ordinal === 1) return turn.place ?? undefined;
  return (await turnsOf(db, turn.threadId)).findLast(({ place }) => place)?.place ?? undefined;
}

/** The turns of the sub-agents that work for a user's turn, at any depth. */
export async function agentsOf(db: Kysely<Schema>, rootId: string): Promise<Turn[]> {
  return (await db.selectFrom('turns').selectAll().where('root_id', '=', rootId).execute()).map(turnFromRow);
}
