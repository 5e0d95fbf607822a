import { log } from '@temporalio/workflow';
import { onHost } from './activities.ts';
import type { TurnState } from './state.ts';

const ATTEMPTS = 6;

export async function acquireWorkspace(state: TurnState): Promise<void> {
  ({ hostQueue: state.hostQueue } = await onHost(undefined, 'prepare the workspace', ATTEMPTS).acquireWorkspace());
}

/** Closing a turn must not need its host: without it, the diff is the last one known. */
export async function releaseWorkspace({ hostQueue }: TurnState): Promise<void> {
  if (!hostQueue) return;
  try {
    await onHost(hostQueue, 'take the diff', 2).releaseWorkspace();
  } catch (error) {
    log.warn('The host did not release the workspace.', { error });
  }
}
