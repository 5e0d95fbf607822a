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
import { deliverSchema, watchOptionsSchema } from '../protocol/delivery.ts';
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

/** How long a workflow that should be running is taken to be, before a look starts it again. */
const RESTART_MS = 10_000;

export function directDeliveries({ ledger, reconciler, turnOf, taskQueueAfter }: DeliveriesParts): Deliveries {
  let restartedAt = performance.now();
  const isTimeToRestart = () =>
    performance.now() - restartedAt > RESTART_MS && Boolean((restartedAt = performance.now()));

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
      if (isTimeToRestart()) await startDelivery(reconciler, turn).catch(() => {});
      return deliveryStatusOf(turn);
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
      if (watch.status === 'watching' && isTimeToRestart()) await keepWatching(reconciler, watch).catch(() => {});
      return watchSummaryOf(watch);
    },
    unwatch: async (turnId) => watchSummaryOf(await endWatch(ledger, (await watchOf(turnId)).threadId, 'stopped')),
  };
}
