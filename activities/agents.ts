import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  admitAgent,
  closeTurn,
  endSuspendedCall,
  filesOf,
  readAgentResult,
  rootIdOf,
  type Ledger,
  type Reconciler,
} from '../ledger/index.ts';
import type { CallEnded, CallKey } from '../protocol/workflow.ts';
import type { StartAgent } from '../tools/index.ts';
import type { Workspaces } from '../workspace/index.ts';
import type { ActivityMonitor } from './monitor.ts';
import { SerialQueues } from './serial.ts';

const POLL_MS = 500;

/** What `spawn_agent` does. One at a time for a user's turn, so that its limit on sub-agents holds. */
export function agentStarter(ledger: Ledger, workspaces: Workspaces): StartAgent {
  const byRoot = new SerialQueues();
  return async (parentId, task, signal) => {
    const parent = await ledger.throughOutage(() => ledger.turn(parentId));
    if (!parent) throw new Error(`Turn ${parentId} is gone.`);
    // A snapshot of many files takes long and changes none of them, so a stop does not wait for it.
    const startTree = async () => {
      signal.throwIfAborted();
      const stopped = once(signal, 'abort').then(() => Promise.reject(signal.reason as Error));
      return Promise.race([workspaces.snapshot(filesOf(parent)), stopped]);
    };
    return byRoot.run(rootIdOf(parent), () =>
      ledger.throughOutage(() => admitAgent(ledger, parent, { ...task, startTree })),
    );
  };
}

/**
 * Waits until a sub-agent's turn has ended in the store, also where this run of the workflow did not start it.
 * A Fatal ends its call here, since the host that would read it may be what was lost.
 */
export function createAwaitAgent({
  ledger,
  reconciler,
  monitor,
}: {
  ledger: Ledger;
  reconciler: Reconciler;
  monitor: ActivityMonitor;
}) {
  return (turnId: string, key: CallKey, agentId: string): Promise<CallEnded | null> =>
    monitor.run(turnId, async (signal) => {
      while ((await ledger.turn(agentId))?.lifecycle.status === 'running') {
        // The parent has tried to start the sub-agent's workflow by now, so one that is not there never will be.
        if ((await reconciler.reconcile(agentId)) !== 'running')
          await closeTurn(ledger, agentId, { type: 'aborted', reason: 'terminated' });
        await sleep(POLL_MS, undefined, { signal });
      }
      const result = await readAgentResult(ledger, agentId);
      return result.fatal ? endSuspendedCall(ledger, turnId, key, result) : null;
    });
}
