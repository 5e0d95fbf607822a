import { isUtf8 } from 'node:buffer';
import { createHash, randomBytes } from 'node:crypto';
import { sql } from 'kysely';
import { summaryOf } from '../protocol/call-summary.ts';
import { fileListOf, type DiffGaps, type FileList } from '../protocol/diffs.ts';
import type { BoundedDiff, Changes, Checkpoint, TreeDiff } from '../protocol/hosts.ts';
import type { ToolCall } from '../protocol/items.ts';
import type { Patch } from '../protocol/operations.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { Database, Schema } from '../store/index.ts';
import type { Ledger, Readable, TurnTransaction } from './ledger.ts';
import { applyDelta, createDelta } from './patches/delta.ts';
import { asUtf8, pack, unpack } from './patches/format.ts';
import { placeholderOf, redactedFiles, redactPatch, restoreKeys, withoutFiles } from './patches/redaction.ts';
import { findLastTurn, turnsBefore } from './queries.ts';
import { isRunning, type Turn } from './turn.ts';

export const TURN_DIFF_BYTES = 1024 * 1024;

interface CheckpointDetails {
  tree?: string;
  isMerge?: true;
  omitted?: FileList;
  /** Set if the patches have placeholders for keys. */
  salt?: string;
}

const TOO_LARGE =
  'The changes of this thread are over 32 MiB, so they are not checkpointed and would be lost with their host.';

/** Commits `write` only if the turn still runs on the files that its snapshot was taken of. Its row is locked last. */
async function saveInPlace(ledger: Ledger, turn: Turn, write: (db: Database) => Promise<void>, warning?: string) {
  const check = (tx: TurnTransaction) => {
    const hasMoved = tx.turn.placement.current?.copy !== turn.placement.current?.copy;
    if (!isRunning(tx.turn) || hasMoved) throw new Error('the turn has ended or moved');
    if (warning) tx.warnOnce(warning);
  };
  await ledger.update(turn.id, check, async (db) => {
    await ledger.store.backend.serialize(db, `diffs of ${turn.threadUid}`);
    await write(db);
  });
}

/** Marks the saved diff, and the checkpoint taken with it, as still true of `turn`. False if its files differ. */
export async function confirmDiff(ledger: Ledger, turn: Turn, tree: string): Promise<boolean> {
  const { revision } = turn.placement;
  const readSaved = (db: Database) =>
    db
      .selectFrom('diffs')
      .select('revision')
      .where('turn_id', '=', turn.id)
      .where('tree', '=', tree)
      .executeTakeFirst();
  let saved = await readSaved(ledger.db);
  if (!saved) return false;
  await saveInPlace(ledger, turn, async (db) => {
    saved = await readSaved(db);
    if (!saved || saved.revision >= revision) return;
    await db.updateTable('diffs').set({ revision }).where('turn_id', '=', turn.id).execute();
    await relabelCheckpoint(db, turn.threadId, saved.revision, revision);
  });
  return saved !== undefined;
}

/** Saves what `turn` had changed at its revision, and a clone's checkpoint with it. Neither ever goes back. */
export async function recordChanges(ledger: Ledger, turn: Turn, changes: Changes): Promise<void> {
  const { revision } = turn.placement;
  // Encoded before the transaction, since a large patch takes a while.
  const diff = { revision, ...(await encodeDiff(ledger, turn, changes)) };
  const patches = changes.checkpoint && encodeCheckpoint(changes.checkpoint, ledger.secrets);
  const isTooLarge = changes.checkpoint && !patches;

  async function write(db: Database): Promise<void> {
    await db
      .insertInto('diffs')
      .values({ turn_id: turn.id, ...diff })
      .onConflict((known) =>
        known.column('turn_id').doUpdateSet(asInserted(diff)).where('diffs.revision', '<=', revision),
      )
      .execute();
    // A checkpoint from earlier in the same call must not be confirmed along with this diff.
    if (isTooLarge) await relabelCheckpoint(db, turn.threadId, revision, revision - 1);
    if (!patches) return;
    const checkpoint = { turn_id: turn.id, revision, ...patches };
    await db
      .insertInto('checkpoints')
      .values({ thread_id: turn.threadId, ...checkpoint })
      .onConflict((known) =>
        known.column('thread_id').doUpdateSet(asInserted(checkpoint)).where('checkpoints.revision', '<=', revision),
      )
      .execute();
  }
  await saveInPlace(ledger, turn, write, isTooLarge ? TOO_LARGE : undefined);
}

/** For an upsert, whose patches are then sent once and not twice. */
const asInserted = (row: object) =>
  Object.fromEntries(Object.keys(row).map((column) => [column, sql.ref(`excluded.${column}`)]));

/** Makes the thread's checkpoint a patch that a merge gave, for the base that the turn has just been placed on. */
export async function replaceCheckpoint(tx: TurnTransaction, patch: Buffer): Promise<void> {
  const { threadId, placement } = tx.turn;
  const details = tx.encode({ isMerge: true } satisfies CheckpointDetails);
  const checkpoint = { turn_id: threadId, revision: placement.revision, earlier: patch, own: Buffer.alloc(0), details };
  await tx.db
    .insertInto('checkpoints')
    .values({ thread_id: threadId, ...checkpoint })
    .onConflict((known) => known.column('thread_id').doUpdateSet(asInserted(checkpoint)))
    .execute();
}

async function encodeDiff(ledger: Ledger, turn: Turn, { tree, own, ofThread }: Changes) {
  const { secrets } = ledger;
  const redact = (diff: BoundedDiff) => {
    const { patch, files } = redactPatch(diff, secrets);
    return { patch, gaps: { omitted: fileListOf(diff.omitted), redacted: fileListOf(files) } };
  };
  const ofTurn = redact(own);
  const thread = ofThread && redact(ofThread);
  const inUtf8 = isUtf8(own.patch) ? undefined : redact({ ...own, patch: asUtf8(own.patch, own.blobs) });
  return {
    tree,
    patch: ofTurn.patch,
    truncated: Number(own.truncated),
    // A character more than an event takes, so that the cut shows.
    utf8_patch: inUtf8?.patch.subarray(0, TURN_DIFF_BYTES + 4) ?? null,
    thread_patch: null,
    thread_delta: thread
      ? createDelta(await threadPatchAt(ledger, turn, turn.ordinal - 1), unpack(thread.patch))
      : null,
    digest: digestOf((thread ?? ofTurn).patch),
    thread_truncated: Number(ofThread?.truncated ?? false),
    changed_files: secrets.stringify(own.changedFiles),
    gaps: secrets.stringify({ turn: ofTurn.gaps, thread: thread?.gaps, event: inUtf8?.gaps }),
  };
}

/** Leaves out context, line numbers and the ids of blobs, so that one change has one digest in many repositories. */
function digestOf(patch: Buffer): string | null {
  const lines = patch.toString('latin1').replace(/^(?: |@@|index ).*\n?/gm, '');
  return lines ? createHash('sha256').update(lines, 'latin1').digest('hex').slice(0, 12) : null;
}

/** Undefined if it is not whole. */
function encodeCheckpoint({ tree, ...patches }: NonNullable<Changes['checkpoint']>, secrets: Secrets) {
  if (patches.earlier.truncated || patches.own.truncated) return undefined;
  const salt = randomBytes(8).toString('hex');
  const earlier = redactPatch(patches.earlier, secrets, placeholderOf(salt));
  const own = redactPatch(patches.own, secrets, placeholderOf(salt));
  const hasKeys = earlier.files.length + own.files.length > 0;
  const details: CheckpointDetails = {
    tree,
    omitted: fileListOf(patches.own.omitted),
    salt: hasKeys ? salt : undefined,
  };
  return { earlier: earlier.patch, own: own.patch, details: secrets.stringify(details) };
}

/**
 * The thread's change up to its turn `ordinal`, unpacked. Each row has only a delta from the one before, which cannot change
 * once its turn has ended, so a thread's storage grows with its changes and not with their sum at every turn.
 */
async function threadPatchAt({ db }: Readable, { threadId }: Turn, ordinal: number): Promise<Buffer> {
  const rows = await db
    .selectFrom('diffs')
    .innerJoin('turns', 'turns.id', 'diffs.turn_id')
    .select(['turn_id', 'thread_delta'])
    .where('thread_id', '=', threadId)
    .where('ordinal', '<=', ordinal)
    .orderBy('ordinal')
    .execute();
  const start = rows.findLastIndex((row) => !row.thread_delta);
  const first = rows[start];
  const whole = first && (await diffRow({ db }, first.turn_id));
  let patch = unpack(Buffer.from(whole?.thread_patch ?? whole?.patch ?? []));
  for (const { thread_delta: delta } of rows.slice(start + 1)) if (delta) patch = applyDelta(patch, Buffer.from(delta));
  return patch;
}

const diffRow = ({ db }: Readable, turnId: string) =>
  db.selectFrom('diffs').selectAll().where('turn_id', '=', turnId).executeTakeFirst();

/** A row of format 1 does not say what was redacted, so there the mark is looked for. */
function gapsOf(row: Schema['diffs'], of: 'turn' | 'thread' | 'event', patch: Buffer): DiffGaps {
  if (row.gaps === null) {
    const redacted = fileListOf(redactedFiles(patch));
    return redacted ? { redacted } : {};
  }
  const gaps = JSON.parse(row.gaps) as { turn: DiffGaps; thread?: DiffGaps; event?: DiffGaps };
  return gaps[of] ?? gaps.turn;
}

async function relabelCheckpoint(db: Database, threadId: string, from: number, to: number): Promise<void> {
  await db
    .updateTable('checkpoints')
    .set({ revision: to })
    .where('thread_id', '=', threadId)
    .where('revision', '=', from)
    .execute();
}

/** A turn's own change, for its `TurnDiff`. */
export async function readDiff(
  from: Readable,
  turnId: string,
): Promise<(TreeDiff & { revision: number; tree: string; gaps: DiffGaps }) | undefined> {
  const row = await diffRow(from, turnId);
  if (!row) return undefined;
  const patch = Buffer.from(row.utf8_patch ?? row.patch);
  return {
    revision: row.revision,
    tree: row.tree,
    patch,
    truncated: row.truncated === 1,
    changedFiles: JSON.parse(row.changed_files) as string[],
    gaps: gapsOf(row, 'event', patch),
  };
}

/** What a turn changed, or its whole thread up to it. A turn that touched nothing has no diff, so an earlier one's holds. */
export async function readPatch(from: Readable, turn: Turn, turnOnly: boolean): Promise<Patch> {
  const turns = turnOnly ? [turn] : [...(await turnsBefore(from, turn)), turn];
  let stale = false;
  for (const { id, ordinal, placement } of turns.reverse()) {
    const row = await diffRow(from, id);
    stale ||= (row?.revision ?? placement.startRevision) < placement.revision;
    if (!row) continue;
    if (turnOnly || !(row.thread_patch ?? row.thread_delta)) {
      const bytes = Buffer.from(row.patch);
      return { bytes, truncated: row.truncated === 1, stale, ...gapsOf(row, 'turn', bytes) };
    }
    const bytes = row.thread_delta
      ? pack(applyDelta(await threadPatchAt(from, turn, ordinal - 1), Buffer.from(row.thread_delta)))
      : Buffer.from(row.thread_patch ?? []);
    return { bytes, truncated: row.thread_truncated === 1, stale, ...gapsOf(row, 'thread', bytes) };
  }
  return { bytes: Buffer.alloc(0), truncated: false, stale };
}

/** With those keys put back that `secrets` has. */
export async function readCheckpoint(
  from: Readable,
  threadId: string,
  secrets?: Secrets,
): Promise<Checkpoint | undefined> {
  const row = await from.db.selectFrom('checkpoints').selectAll().where('thread_id', '=', threadId).executeTakeFirst();
  if (!row) return undefined;
  const { turn_id: turnId, revision, details } = row;
  // In format 1, only the diff that was saved with a checkpoint has its tree.
  const diff = details ? undefined : await diffRow(from, turnId);
  const { tree, isMerge, omitted, salt }: Partial<CheckpointDetails> = details
    ? (JSON.parse(details) as CheckpointDetails)
    : { tree: diff?.revision === revision ? diff.tree : undefined };

  const decode = (stored: Buffer) => {
    const patch = salt && secrets ? restoreKeys(Buffer.from(stored), secrets, salt) : Buffer.from(stored);
    return { patch, redacted: details && !salt ? [] : redactedFiles(patch, salt) };
  };
  const [earlier, own] = [decode(row.earlier), decode(row.own)];
  const names = [...new Set([...earlier.redacted, ...own.redacted])];
  const files = fileListOf(names);
  const redacted = files && {
    files,
    rest: { earlier: withoutFiles(earlier.patch, earlier.redacted), own: withoutFiles(own.patch, names) },
  };
  return { turnId, revision, earlier: earlier.patch, own: own.patch, tree, isMerge, omitted, redacted };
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

/** Whether earlier turns of the thread may have changed files that no saved diff has. */
export async function isThreadDiffStale(from: Readable, turn: Turn): Promise<boolean> {
  const last = await findLastTurn(
    from,
    turn.threadId,
    ({ ordinal, placement }) => ordinal < turn.ordinal && placement.revision > placement.startRevision,
  );
  if (!last) return false;
  const saved = await from.db.selectFrom('diffs').select('revision').where('turn_id', '=', last.id).executeTakeFirst();
  return (saved?.revision ?? 0) < last.placement.revision;
}
