import { sql } from 'kysely';
import type { Pruned } from '../protocol/operations.ts';
import { hostQueueOf } from '../protocol/workflow.ts';
import type { Database, Store } from '../store/index.ts';
import type { Ledger } from './ledger.ts';

const MOST_LISTED = 1000;

const threadsOfRunningBatches = (db: Database) =>
  db
    .selectFrom('batch_items')
    .innerJoin('batches', 'batches.id', 'batch_id')
    .select('thread_id')
    .where('status', '=', 'running')
    .where('thread_id', 'is not', null);

/** Users' threads all of whose turns ended before `cutoff`, and that no watch or batch is at work on. */
const oldThreads = (db: Database, cutoff: number) =>
  db
    .selectFrom('turns')
    .select('thread_id')
    .where('root_id', 'is', null)
    .where('thread_id', 'not in', db.selectFrom('watches').select('thread_id').where('status', '=', 'watching'))
    .where('thread_id', 'not in', threadsOfRunningBatches(db))
    .groupBy('thread_id')
    .having(sql<boolean>`max(case when status = 'running' or since >= ${cutoff} then 1 else 0 end) = 0`);

/** Removes old threads with their sub-agents, each whole or not at all. Workers remove their folders later. */
export async function pruneThreads({ store }: Ledger, olderThanMs: number, dryRun: boolean): Promise<Pruned> {
  const cutoff = Math.max(0, (await store.now()) - olderThanMs);
  const threadIds: string[] = [];
  for (const { thread_id: id } of await oldThreads(store.db, cutoff).orderBy('thread_id').execute()) {
    if (dryRun || (await removeIfOld(store, id, cutoff))) threadIds.push(id);
  }
  if (!dryRun) await store.transaction((db) => removeEmptyBatches(db, cutoff));
  if (!dryRun) await store.transaction((db) => db.deleteFrom('outbox').where('given_up_at', '<', cutoff).execute());
  if (!dryRun) await store.transaction((db) => removeUnusedHosts(db, cutoff));
  return { count: threadIds.length, threadIds: threadIds.slice(0, MOST_LISTED) };
}

/** A thread waits for a host only while that has a row, so the row stays for as long as any turn names it. */
async function removeUnusedHosts(db: Database, cutoff: number): Promise<void> {
  const queueOfHost = sql<string>`${sql.lit(hostQueueOf(''))} || host`.as('queue');
  const named = db.selectFrom('turns').select(queueOfHost).distinct().where('host', 'is not', null);
  const served = db.selectFrom('turns').select('task_queue').where('status', '=', 'running');
  await db
    .deleteFrom('hosts')
    .where('alive_until', '<', cutoff)
    .where('queue', 'not in', named)
    .where('queue', 'not in', served)
    .execute();
}

/** A batch goes with the last of its threads. */
async function removeEmptyBatches(db: Database, cutoff: number): Promise<void> {
  const withThreads = db.selectFrom('batch_items').innerJoin('threads', 'threads.id', 'thread_id').select('batch_id');
  const ended = db.deleteFrom('batches').where('status', '<>', 'running').where('created_at', '<', cutoff);
  await ended.where('id', 'not in', withThreads).execute();
}

function removeIfOld(store: Store, id: string, cutoff: number): Promise<boolean> {
  return store.transaction(async (db) => {
    // A resume takes this lock too, so it either shows in the second look or finds no thread.
    await db.selectFrom('threads').select('id').where('id', '=', id).modifyEnd(store.backend.forUpdate).execute();
    if (!(await oldThreads(db, cutoff).where('thread_id', '=', id).executeTakeFirst())) return false;
    const turns = db.selectFrom('turns').select('id').where('thread_id', '=', id);
    await db
      .deleteFrom('threads')
      .where('id', 'in', db.selectFrom('turns').select('thread_id').where('root_id', 'in', turns))
      .execute();
    await db.deleteFrom('threads').where('id', '=', id).execute();
    return true;
  });
}
