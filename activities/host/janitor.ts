import { randomUUID } from 'node:crypto';
import { readdir, rename, stat } from 'node:fs/promises';
import path from 'node:path';
import { checkpointRevision, closeIfAbandoned, quietTurns, turnsOf } from '../../store/index.ts';
import type { Runtime } from '../runtime.ts';
import { removeTree, threadsFolder } from '../workspace/folders.ts';

const QUIET_MS = 5000;
const TURNS_A_SWEEP = 32;

/** Closes turns that were terminated while nothing was running and nobody was following. They would keep their seats. */
export async function closeAbandonedTurns({ store, host, temporal }: Runtime): Promise<void> {
  for (const turnId of await quietTurns(store, host.id, QUIET_MS, TURNS_A_SWEEP))
    await closeIfAbandoned(store, temporal, turnId);
}

/** Removes the folders of idle threads, unless they hold the only copy of some work. */
export async function removeIdleWorkspaces(runtime: Runtime): Promise<void> {
  const { host, config, clones } = runtime;
  const idleMs = config.worker.workspace_idle;
  const threads = threadsFolder(host);
  for (const uid of await readdir(threads).catch(() => [])) {
    const folder = path.join(threads, uid);
    const touched = (await stat(folder).catch(() => undefined))?.mtimeMs ?? Infinity;
    if (Date.now() - touched < idleMs || !(await isDispensable(runtime, uid))) continue;
    // Renamed first, so that a turn that starts just now finds all of it or nothing.
    const doomed = path.join(threads, randomUUID());
    await rename(folder, doomed);
    await removeTree(doomed);
  }
  await clones.removeIdle(idleMs);
}

async function isDispensable({ store, host }: Runtime, uid: string): Promise<boolean> {
  const thread = await store.db.selectFrom('threads').select('id').where('uid', '=', uid).executeTakeFirst();
  if (!thread) return true;
  const turns = await turnsOf(store.db, thread.id);
  if (turns.some(({ status }) => status === 'running')) return false;
  const last = turns.findLast(({ place }) => place);
  if (last?.place?.hostId !== host.id) return true;
  return 'git' in last.workspace && (await checkpointRevision(store.db, thread.id)) >= last.revision;
}
