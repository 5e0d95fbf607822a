import type { Changes, Checkpoint, TreeDiff } from '../protocol/hosts.ts';
import { summaryOf, type ToolCall } from '../protocol/items.ts';
import type { Patch } from '../protocol/operations.ts';
import type { Database } from '../store/index.ts';
import type { Ledger, Readable, TurnTransaction } from './ledger.ts';
import { turnsBefore } from './queries.ts';
import { isRunning, type Turn } from './turn.ts';

const TOO_LARGE =
  'The changes of this thread are over 32 MiB, so they are not checkpointed and would be lost with their host.';

/** A snapshot counts only while its turn still runs on the files that it was taken of. */
function updateInPlace<Result>(ledger: Ledger, turn: Turn, change: (tx: TurnTransaction) => Promise<Result>) {
  return ledger.update(turn.id, (tx) => {
    const hasMoved = tx.turn.placement.current?.copy !== turn.placement.current?.copy;
    if (!isRunning(tx.turn) || hasMoved) throw new Error('the turn has ended or moved');
    return change(tx);
  });
}

/** Marks the saved diff, and the checkpoint taken with it, as still true of `turn`. False if its files differ. */
export function confirmDiff(ledger: Ledger, turn: Turn, tree: string): Promise<boolean> {
  const { revision } = turn.placement;
  return updateInPlace(ledger, turn, async ({ db }) => {
    const saved = await db
      .selectFrom('diffs')
      .select(['tree', 'revision'])
      .where('turn_id', '=', turn.id)
      .executeTakeFirst();
    if (saved?.tree !== tree) return false;
    if (saved.revision >= revision) return true;
    await db.updateTable('diffs').set({ revision }).where('turn_id', '=', turn.id).execute();
    await relabelCheckpoint(db, turn.threadId, saved.revision, revision);
    return true;
  });
}

/** Saves what `turn` had changed at its revision, and a clone's checkpoint with it. Neither ever goes back. */
export function recordChanges(ledger: Ledger, turn: Turn, { tree, own, ofThread, earlier }: Changes): Promise<void> {
  const { revision } = turn.placement;
  return updateInPlace(ledger, turn, async (tx) => {
    const diff = {
      revision,
      tree,
      patch: tx.encodeBytes(own.patch),
      truncated: Number(own.truncated),
      thread_patch: ofThread ? tx.encodeBytes(ofThread.patch) : null,
      thread_truncated: Number(ofThread?.truncated ?? false),
      changed_files: tx.encode(own.changedFiles),
    };
    await tx.db
      .insertInto('diffs')
      .values({ turn_id: turn.id, ...diff })
      .onConflict((known) => known.column('turn_id').doUpdateSet(diff).where('diffs.revision', '<=', revision))
      .execute();
    if (!earlier) return;

    if (own.truncated || earlier.truncated) {
      tx.warnOnce(TOO_LARGE);
      // A checkpoint from earlier in the same call must not be confirmed along with this diff.
      return relabelCheckpoint(tx.db, turn.threadId, revision, revision - 1);
    }
    const checkpoint = { turn_id: turn.id, revision, earlier: tx.encodeBytes(earlier.patch), own: diff.patch };
    await tx.db
      .insertInto('checkpoints')
      .values({ thread_id: turn.threadId, ...checkpoint })
      .onConflict((known) =>
        known.column('thread_id').doUpdateSet(checkpoint).where('checkpoints.revision', '<=', revision),
      )
      .execute();
  });
}

async function relabelCheckpoint(db: Database, threadId: string, from: number, to: number): Promise<void> {
  await db
    .updateTable('checkpoints')
    .set({ revision: to })
    .where('thread_id', '=', threadId)
    .where('revision', '=', from)
    .execute();
}

export async function readDiff(
  { db }: Readable,
  turnId: string,
): Promise<(TreeDiff & { revision: number; tree: string }) | undefined> {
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

/** What a turn changed, or its whole thread up to it. A turn that touched nothing has no diff, so an earlier one's holds. */
export async function readPatch(from: Readable, turn: Turn, turnOnly: boolean): Promise<Patch> {
  const turns = turnOnly ? [turn] : [...(await turnsBefore(from, turn)), turn];
  let stale = false;
  for (const { id, placement } of turns.reverse()) {
    const row = await from.db.selectFrom('diffs').selectAll().where('turn_id', '=', id).executeTakeFirst();
    stale ||= (row?.revision ?? placement.startRevision) < placement.revision;
    if (!row) continue;
    return turnOnly || !row.thread_patch
      ? { bytes: Buffer.from(row.patch), truncated: row.truncated === 1, stale }
      : { bytes: Buffer.from(row.thread_patch), truncated: row.thread_truncated === 1, stale };
  }
  return { bytes: Buffer.alloc(0), truncated: false, stale };
}

export async function readCheckpoint({ db }: Readable, threadId: string): Promise<Checkpoint | undefined> {
  const row = await db.selectFrom('checkpoints').selectAll().where('thread_id', '=', threadId).executeTakeFirst();
  return (
    row && { turnId: row.turn_id, revision: row.revision, earlier: Buffer.from(row.earlier), own: Buffer.from(row.own) }
  );
}

export async function checkpointRevision({ db }: Readable, threadId: string): Promise<number> {
  const row = await db
    .selectFrom('checkpoints')
    .select('revision')
    .where('thread_id', '=', threadId)
    .executeTakeFirst();
  return row?.revision ?? 0;
}

/** The calls of a thread that ran after `revision`, in one line each, oldest first. */
export async function callsAfter({ db }: Readable, threadId: string, revision: number): Promise<string[]> {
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
