import type { Kysely } from 'kysely';
import type { Patch } from '../protocol/operations.ts';
import { turnsOf } from './admission.ts';
import type { Schema } from './schema.ts';
import type { Turn } from './turn.ts';

/** What a turn changed, or its whole thread up to it. A turn that touched nothing has no diff, so an earlier one's holds. */
export async function readPatch(db: Kysely<Schema>, turn: Turn, turnOnly: boolean): Promise<Patch> {
  const turns = turnOnly ? [turn] : (await turnsOf(db, turn.threadId)).filter(({ ordinal }) => ordinal <= turn.ordinal);
  let stale = false;
  for (const { id, revision, startRevision } of turns.reverse()) {
    const row = await db.selectFrom('diffs').selectAll().where('turn_id', '=', id).executeTakeFirst();
    stale ||= (row?.revision ?? startRevision) < revision;
    if (!row) continue;
    return turnOnly || !row.thread_patch
      ? { bytes: Buffer.from(row.patch), truncated: row.truncated === 1, stale }
      : { bytes: Buffer.from(row.thread_patch), truncated: row.thread_truncated === 1, stale };
  }
  return { bytes: Buffer.alloc(0), truncated: false, stale };
}
