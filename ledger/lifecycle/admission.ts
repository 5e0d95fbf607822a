import { createHash, randomUUID } from 'node:crypto';
import type { Asker } from '../../protocol/callers.ts';
import { parseDuration } from '../../protocol/duration.ts';
import { UsageError } from '../../protocol/errors.ts';
import { isClone } from '../../protocol/events.ts';
import type { Placement } from '../../protocol/hosts.ts';
import {
  MOST_LABELS,
  optionsOf,
  titleOf,
  type Scheduling,
  type TurnRequest,
  type TurnSettings,
} from '../../protocol/request.ts';
import { REDACTED } from '../../protocol/secrets.ts';
import { pawlCommand } from '../../protocol/text.ts';
import type { Database } from '../../store/index.ts';
import type { Ledger } from '../ledger.ts';
import { lastTurnOf, runningTurnsOf } from '../queries.ts';
import { commandsIn, refuseKeysIn } from '../redaction.ts';
import { columnsOf, initialParts, isRunning, turnFromRow, type Parent, type Turn, type TurnDetails } from '../turn.ts';

export interface Admission {
  id: string;
  taskQueue: string;
  request: TurnRequest;
  /** Given by a client that will start the workflow. Without it, the workflow is there already. */
  scheduling?: Scheduling;
  namespaceId?: string;
  asker?: Asker;
  /** A sub-agent's turn gets these from its parent. */
  agent?: { parent: Parent; settings: TurnSettings; placement: Placement };
}

/** The same for the same fields, in whatever order they come. */
export function fingerprintOf(request: object): string {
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
  { id, taskQueue, request, scheduling, namespaceId, agent, asker: { by, team, traceparent } = {} }: Admission,
): Promise<{ turn: Turn; isNew: boolean }> {
  const fingerprint = fingerprintOf(request);
  return store.transaction(async (db) => {
    await store.backend.serialize(db, `turn ${id}`);
    const known = await db.selectFrom('turns').selectAll().where('id', '=', id).executeTakeFirst();
    if (known && (known.fingerprint !== fingerprint || (team && known.team !== team))) throw anotherRequest(id);
    if (known) return { turn: turnFromRow(known), isNew: false };
    // A team is looked up by id alone, and Temporal forgets a batch's id long before the store does.
    if (await db.selectFrom('batches').select('id').where('id', '=', id).executeTakeFirst())
      throw new UsageError(`The id ${id} belongs to a batch. Choose another.`, 'conflict');
    refuseKeysIn(request, secrets);

    const {
      threadId,
      ordinal,
      labels: inherited,
      ...thread
    } = request.resume
      ? await joinThread(db, request.resume, request.ifBusy, agent !== undefined)
      : { ...(await startThread(db, id, request)), team };
    if (request.update && !isClone(thread.workspace))
      throw new UsageError('update: only a clone can be updated. Merge the base into the folder yourself.');
    const now = await store.now(db);
    const details: TurnDetails = {
      ...thread,
      startsAt: now + (parseDuration(scheduling?.startDelay ?? '') ?? 0),
      options: optionsOf(request),
      labels: mergeLabels(inherited, request.labels),
      namespaceId,
      by,
      traceparent,
      title: titleOf(request),
      hasPrompt: request.prompt !== undefined,
      parent: agent?.parent ?? null,
    };
    const parts = initialParts(now);
    parts.lifecycle.settings = agent?.settings ?? null;
    parts.lifecycle.pendingStart = scheduling ?? null;
    parts.lifecycle.verbatimCommands = commandsIn(request).filter((command) => command.includes(REDACTED));
    parts.placement.current = agent?.placement ?? null;
    const row = {
      id,
      thread_id: threadId,
      ordinal,
      root_id: agent?.parent.rootId ?? null,
      team: details.team ?? null,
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
  return { threadId: id, threadUid, ordinal: 1, workspace, labels: {} };
}

async function joinThread(db: Database, resumedId: string, ifBusy: TurnRequest['ifBusy'], isAgent: boolean) {
  const row = await db.selectFrom('turns').selectAll().where('id', '=', resumedId).executeTakeFirst();
  if (!row) throw new UsageError(`There is no turn ${resumedId} to resume.`, 'notFound');
  const { threadId, threadUid, workspace, parent, team } = turnFromRow(row);
  if (parent && !isAgent) throw new UsageError(`Turn ${resumedId} is a sub-agent's. Resume ${parent.rootId} instead.`);
  const { turns: ordinal } = await db
    .updateTable('threads')
    .set((thread) => ({ turns: thread('turns', '+', 1) }))
    .where('id', '=', threadId)
    .returning('turns')
    .executeTakeFirstOrThrow(() => new UsageError(`The thread of ${resumedId} has just been pruned.`, 'notFound'));
  const busy = (await runningTurnsOf({ db }, threadId)).at(-1);
  if (busy && (ifBusy ?? 'reject') === 'reject') throw new ThreadBusy(busy.id);
  const latest = await lastTurnOf({ db }, threadId);
  return { threadId, threadUid, ordinal, workspace, team, labels: latest?.labels ?? {} };
}

/** A turn's own labels win, and push out the oldest inherited ones where there would be too many. */
function mergeLabels(inherited: Record<string, string>, own: Record<string, string> = {}): Record<string, string> {
  const kept = Object.entries(inherited).filter(([name]) => !Object.hasOwn(own, name));
  return Object.fromEntries([...kept, ...Object.entries(own)].slice(-MOST_LABELS));
}

export function confirmStart(ledger: Ledger, turnId: string): Promise<void> {
  return ledger.update(turnId, (tx) => void (tx.edit('lifecycle').pendingStart = null));
}

/** Takes back the admission of a turn whose workflow Temporal refused, so that its id is free again. */
export function withdrawTurn(ledger: Ledger, { id, threadId }: Turn): Promise<void> {
  return ledger.update(id, async ({ db, turn }) => {
    if (!turn.lifecycle.pendingStart || !isRunning(turn)) return;
    await db.deleteFrom('turns').where('id', '=', id).execute();
    const others = db.selectFrom('turns').select('thread_id').where('thread_id', '=', threadId);
    await db.deleteFrom('threads').where('id', '=', threadId).where('id', 'not in', others).execute();
  });
}
