import type { Kysely } from 'kysely';
import { summaryOf, type ToolCall } from '../protocol/items.ts';
import type { Schema } from './schema.ts';
import type { TurnTransaction } from './transaction.ts';

/** What a turn had changed as of one revision of its files. */
interface Diff {
  revision: number;
  tree: string;
  patch: Buffer;
  truncated: boolean;
  changedFiles: string[];
}

/** Two patches that turn a fresh clone into a thread's files: those of earlier turns, and those of `turnId`. */
export interface Checkpoint {
  turnId: string;
  revision: number;
  earlier: Buffer;
  own: Buffer;
}

export async function saveDiff(
  tx: TurnTransaction,
  { revision, tree, patch, truncated, changedFiles }: Diff,
  ofThread?: Pick<Diff, 'patch' | 'truncated'>,
): Promise<void> {
  const row = {
    revision,
    tree,
    patch: tx.encodeBytes(patch),
    truncated: Number(truncated),
    thread_patch: ofThread ? tx.encodeBytes(ofThread.patch) : null,
    thread_truncated: Number(ofThread?.truncated ?? false),
    changed_files: tx.encode(changedFiles),
  };
  await tx.db
    .insertInto('diffs')
    .values({ turn_id: tx.turn.id, ...row })
    .onConflict((known) => known.column('turn_id').doUpdateSet(row).where('diffs.revision', '<=', revision))
    .execute();
}

export async function saveCheckpoint(
  tx: TurnTransaction,
  { revision, earlier, own }: Omit<Checkpoint, 'turnId'>,
): Promise<void> {
  const row = { turn_id: tx.turn.id, revision, earlier: tx.encodeBytes(earlier), own: tx.encodeBytes(own) };
  await tx.db
    .insertInto('checkpoints')
    .values({ thread_id: tx.turn.threadId, ...row })
    .onConflict((known) => known.column('thread_id').doUpdateSet(row).where('checkpoints.revision', '<=', revision))
    .execute();
}

/** The diff at `revision` has no checkpoint. One from earlier in the same call must not be confirmed along with it. */
export async function holdCheckpointBack({ db, turn }: TurnTransaction, revision: number): Promise<void> {
  await db
    .updateTable('checkpoints')
    .set({ revision: revision - 1 })
    .where('thread_id', '=', turn.threadId)
    .where('revision', '=', revision)
    .execute();
}

/** Marks the saved diff, and the checkpoint taken with it, as still true at `revision`. False if the files differ. */
export async function confirmDiff({ db, turn }: TurnTransaction, { tree, revision }: Pick<Diff, 'tree' | 'revision'>) {
  const saved = await db
    .selectFrom('diffs')
    .select(['tree', 'revision'])
    .where('turn_id', '=', turn.id)
    .executeTakeFirst();
  if (saved?.tree !== tree) return false;
  if (saved.revision >= revision) return true;
  await db.updateTable('diffs').set({ revision }).where('turn_id', '=', turn.id).execute();
  await db
    .updateTable('checkpoints')
    .set({ revision })
    .where('thread_id', '=', turn.threadId)
    .where('revision', '=', saved.revision)
    .execute();
  return true;
}

export async function readDiff(db: Kysely<Schema>, turnId: string): Promise<Diff | undefined> {
  const row = await db.selectFrom('diffs').selectAll().where('turn_id', '=', turnId).executeTakeFirst();
  return (
    row && {
      revision: row.revision,
      tree: row.tree,
      patch: Buffer.from(row.patch),
      truncated: row.truncated === 1,
      changedFiles: JSON.parse(row.changed_files) as string[],
    }
  );
}

export async function readCheckpoint(db: Kysely<Schema>, threadId: string): Promise<Checkpoint | undefined> {
  const row = await db.selectFrom('checkpoints').selectAll().where('thread_id', '=', threadId).executeTakeFirst();
  return (
    row && { turnId: row.turn_id, revision: row.revision, earlier: Buffer.from(row.earlier), own: Buffer.from(row.own) }
  );
}

export async function checkpointRevision(db: Kysely<Schema>, threadId: string): Promise<number> {
  const row = await db
    .selectFrom('checkpoints')
    .select('revision')
    .where('thread_id', '=', threadId)
    .executeTakeFirst();
  return row?.revision ?? 0;
}

/** The calls of a thread that ran after `revision`, in one line each, oldest first. */
export async function callsAfter(db: Kysely<Schema>, threadId: string, revision: number): Promise<string[]> {
  const rows = await db
    .selectFrom('calls')
    .innerJoin('turns', 'turns.id', 'calls.turn_id')
    .select('call')
    .where((eb) =>
      eb.or([
        eb('thread_id', '=', threadId),
        eb('root_id', 'in', db.selectFrom('turns').select('id').where('thread_id', '=', threadId)),
      ]),
    )
    .where('calls.revision', '>', revision)
    .orderBy('calls.revision')
    .execute();
  return rows.map((row) => JSON.parse(row.call) as ToolCall).map((call) => `${call.tool}: ${summaryOf(call)}`);
}
