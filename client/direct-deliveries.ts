import { LRUCache } from 'lru-cache';
import {
  deliveryStatusOf,
  endWatch,
  keepWatching,
  readWatch,
  requestDelivery,
  startDelivery,
  startWatch,
  watchSummaryOf,
  type Ledger,
  type Reconciler,
  type Turn,
} from '../ledger/index.ts';
import { deliverSchema, watchIdOf, watchOptionsSchema } from '../protocol/delivery.ts';
import { UsageError } from '../protocol/errors.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Deliveries } from './deliveries.ts';

interface DeliveriesParts {
  ledger: Ledger;
  reconciler: Reconciler;
  turnOf: (id: string) => Promise<Turn>;
  /** Where more work on a finished turn goes. */
  taskQueueAfter: (turn: Turn) => string;
}

/** How long a workflow that should be running is taken to be, before a poll starts it again. */
const RESTART_MS = 10_000;

export function directDeliveries({ ledger, reconciler, turnOf, taskQueueAfter }: DeliveriesParts): Deliveries {
  const openedAt = performance.now();
  const restartedAt = new LRUCache<string, number>({ max: 10_000 });

  function isTimeToRestart(workflowId: string): boolean {
    const now = performance.now();
    if (now - (restartedAt.get(workflowId) ?? openedAt) <= RESTART_MS) return false;
    restartedAt.set(workflowId, now);
    return true;
  }

  async function watchOf(turnId: string) {
    const { threadId } = await turnOf(turnId);
    const watch = await readWatch(ledger, threadId);
    if (!watch) throw new UsageError(`Thread ${threadId} is not watched.`, 'notFound');
    return watch;
  }

  return {
    async request(turnId, given, { by, taskQueue } = {}) {
      const options = parseOrRefuse(deliverSchema, given, 'options');
      const known = await turnOf(turnId);
      const turn = await requestDelivery(ledger, known.id, {
        ...options,
        by,
        taskQueue: taskQueue ?? taskQueueAfter(known),
      });
      await startDelivery(reconciler, turn);
      return deliveryStatusOf(turn);
    },
    async status(turnId) {
      const turn = await turnOf(turnId);
      const status = deliveryStatusOf(turn);
      if (status.workflowId && isTimeToRestart(status.workflowId))
        await startDelivery(reconciler, turn).catch(() => {});
      return status;
    },
    async watch(turnId, given, { taskQueue } = {}) {
      const options = parseOrRefuse(watchOptionsSchema, given, 'options');
      const turn = await turnOf(turnId);
      return watchSummaryOf(
        await startWatch(ledger, reconciler, turn.threadId, {
          ...options,
          taskQueue: taskQueue ?? taskQueueAfter(turn),
        }),
      );
    },
    async watchOf(turnId) {
      const watch = await watchOf(turnId);
      if (watch.status === 'watching' && isTimeToRestart(watchIdOf(watch.threadId)))
        await keepWatching(reconciler, watch).catch(() => {});
      return watchSummaryOf(watch);
    },
    unwatch: async (turnId) => watchSummaryOf(await endWatch(ledger, (await watchOf(turnId)).threadId, 'stopped')),
  };
}
