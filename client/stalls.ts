import { pawlCommand } from '../protocol/text.ts';
import { absenceOf, liveHosts, type Store, type Turn, type WorkflowState } from '../store/index.ts';
import { howToStartWorker } from './checkup.ts';

const PATIENCE_MS = 3000;

/** Why a quiet turn is not moving, if something is in its way. `state` is undefined when Temporal does not answer. */
export async function stallOf(store: Store, turn: Turn, state: WorkflowState | undefined): Promise<string | undefined> {
  const { id, taskQueue, place, waitingOn } = turn;
  if (!state)
    return `Temporal does not answer, so turn ${id} is paused. If that lasts, end this command and run: ${pawlCommand('attach', id)}`;
  const now = await store.now();
  if (now - turn.since < PATIENCE_MS) return undefined;
  if (state === 'missing')
    return `Temporal has no workflow ${id}. Check the TEMPORAL_* variables, or end the turn: ${pawlCommand('abort', id)}`;
  if (turn.startsAt > now) return `Turn ${id} is to start at ${new Date(turn.startsAt).toISOString()}.`;
  if (!(await liveHosts(store, taskQueue)).length) {
    return `Turn ${id} is waiting for a worker: none is serving task queue "${taskQueue}" with this store. ${howToStartWorker(taskQueue)}`;
  }
  if (turn.ordinal > 1 && turn.nextItem === null)
    return `Turn ${id} is waiting for an earlier turn of its thread to end.`;
  if (waitingOn === 'worker' && !turn.started) return `Turn ${id} is waiting in the queue for a worker to have room.`;
  if (waitingOn === 'host' && (!place || (await absenceOf(store.db, place.hostQueue, now)))) {
    return `Turn ${id} is waiting for the host that has its workspace${place ? `, ${place.hostName}` : ''}.`;
  }
  return undefined;
}
