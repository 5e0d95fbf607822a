import type { Route } from '../activities/workspace/find-host.ts';
import { bookkeeping, onHost } from './activities.ts';
import { timeoutOf } from './failures.ts';
import type { TurnState } from './state.ts';

const ATTEMPTS = 6;

/** Gets the turn a host that has its files: the same one if it is there or comes back, else one that restores them. */
export function acquireWorkspace(state: TurnState, known?: Route): Promise<void> {
  // Overlapping calls that all miss their host look for it once.
  return (state.acquiring ??= acquire(state, known).finally(() => (state.acquiring = undefined)));
}

async function acquire(state: TurnState, known: Route | undefined): Promise<void> {
  for (let route = known; ; route = undefined) {
    state.waitingOn = 'host';
    route ??= await bookkeeping("wait for the workspace's host").findHost();
    if (!route.isPinned) state.waitingOn = 'worker';
    try {
      const hostQueue = await onHost(route, 'prepare the workspace', ATTEMPTS).acquireWorkspace();
      if (hostQueue) return void (state.progress.hostQueue = hostQueue);
    } catch (error) {
      if (timeoutOf(error) !== 'SCHEDULE_TO_START') throw error;
    }
  }
}
