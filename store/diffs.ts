import type { Kysely } from 'kysely';
import type { Schema } from './schema.ts';
import type { Store } from './store.ts';

/** What a turn had changed as of one revision of its files. */
export interface Diff {
  revision: number;
  tree: string;
  patch: Buffer;
  truncated: boolean;
  changedFiles: string[];
}

export async function saveDiff(store: Store, turnId: string, diff: Diff): Promise<void> {
  // Latin-1 maps bytes to characters one to one, so the rest of the patch stays exact.
  const patch = Buffer.from(store.secrets.redact(diff.patch.toString('latin1')), 'latin1');
  const row = {
    revision: diff.revision,
    tree: diff.tree,
    patch,
    truncated: Number(diff.truncated),
    changed_files: store.secrets.stringify(diff.changedFiles),
  };
  await store.update(turnId, ({ db }) =>
    db
      .insertInto('diffs')
      .values({ turn_id: turnId, ...row })
      .onConflict((known) => known.column('turn_id').doUpdateSet(row).where('diffs.revision', '<=', diff.revision))
      .execute(),
  );
}

/** Marks the saved diff as still true at `revision`. False if it is of another tree. */
export async function confirmDiff(store: Store, turnId: string, { tree, revision }: Pick<Diff, 'tree' | 'revision'>) {
  const { numUpdatedRows } = await store.update(turnId, ({ db }) =>
    db.updateTable('diffs').set({ revision }).where('turn_id', '=', turnId).where('tree', '=', tree).executeTakeFirst(),
  );
  return numUpdatedRows > 0n;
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
