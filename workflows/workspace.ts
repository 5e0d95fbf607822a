import type { Route } from '../activities/workspace/find-host.ts';
import { TurnFailure } from '../protocol/errors.ts';
import { bookkeeping, onHost } from './activities.ts';
import { dispatch } from './dispatch.ts';
import { timeoutOf } from './failures.ts';
import type { TurnState } from './state.ts';

const ATTEMPTS = 6;

/** Gets the turn a host that has its files: the same one if it is there or comes back, else one that restores them and sets them up. */
export function acquireWorkspace(state: TurnState, known?: Route): Promise<void> {
  // Overlapping calls that all miss their host look for it once.
  return (state.acquiring ??= acquire(state, known).finally(() => (state.acquiring = undefined)));
}

async function acquire(state: TurnState, known: Route | undefined): Promise<void> {
  for (let route = known; ; route = undefined) {
    state.waitOn('host');
    route ??= await bookkeeping("wait for the workspace's host").findHost();
    if (!route.isPinned) state.waitOn('worker');
    const acquired = await onHost(route, 'prepare the workspace', ATTEMPTS)
      .acquireWorkspace()
      .catch((error: unknown) => {
        if (timeoutOf(error) !== 'SCHEDULE_TO_START') throw error;
      });
    if (!acquired) continue;
    state.progress.hostQueue = acquired.queue;
    if (!acquired.setup) return;
    const standing = await dispatch(state, acquired.setup.key, acquired.setup.summary);
    if (standing && 'fatal' in standing && standing.fatal) throw new TurnFailure(standing.fatal);
    if (standing) return;
  }
}
