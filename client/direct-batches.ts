import { setTimeout as sleep } from 'node:timers/promises';
import {
  abortBatch,
  admitBatch,
  batchReportOf,
  BatchRunner,
  batchSummaryOf,
  deliverBatch,
  listBatches,
  liveHosts,
  readBatch,
  readBatchEvents,
  retryBatch,
  type Batch,
  type Ledger,
  type Reconciler,
} from '../ledger/index.ts';
import {
  batchDeliverSchema,
  defaultsOf,
  itemsOf,
  parseBatch,
  retrySchema,
  withDefaults,
  type BatchRequest,
  type ItemProblem,
} from '../protocol/batch.ts';
import { noSuchBatch, UsageError } from '../protocol/errors.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Batches } from './batches.ts';
import { howToStartWorker } from './checkup.ts';

const EVENTS_POLL_MS = 150;
const RECONCILE_MS = 3000;
const CHECKS_A_WORKFLOW = 50;

interface BatchesParts {
  ledger: Ledger;
  reconciler: Reconciler;
  taskQueueFor: (id: string) => string;
  /** Where more work on a batch that has ended goes. */
  taskQueueAfter: (batch: Batch) => string;
  isShared: boolean;
}

export function directBatches({ ledger, reconciler, taskQueueFor, taskQueueAfter, isShared }: BatchesParts): Batches {
  const runnerOf = (id: string) => new BatchRunner(ledger, reconciler, id);

  async function stored(id: string): Promise<Batch> {
    const batch = await readBatch(ledger, id);
    if (!batch) throw noSuchBatch(id);
    return batch;
  }

  /** In local mode Temporal is not started only to read. */
  async function current(id: string): Promise<Batch> {
    if (isShared)
      await runnerOf(id)
        .reconcile()
        .catch(() => {});
    return stored(id);
  }

  async function started(batch: Batch, isNewPass = false) {
    await runnerOf(batch.id).reconcile(isNewPass);
    return batchSummaryOf(batch);
  }

  const noWorker = async (taskQueue: string) =>
    (await liveHosts(ledger, taskQueue)).length === 0 &&
    `No worker is serving task queue "${taskQueue}". ${howToStartWorker(taskQueue)}`;

  async function askWorker<Result>(type: string, taskQueue: string, input: unknown): Promise<Result> {
    const problem = isShared && (await noWorker(taskQueue));
    if (problem) throw new Error(problem);
    return reconciler.askWorker(type, taskQueue, input);
  }

  return {
    async start(id, given, { taskQueue = taskQueueFor(id), ...scheduling }, asker) {
      const request = JSON.parse(ledger.secrets.stringify(parseBatch(given))) as BatchRequest;
      const known = await readBatch(ledger, id);
      if (!known && ((await reconciler.openTypeOf(id)) ?? 'batch') !== 'batch')
        throw new UsageError(`The id ${id} belongs to a workflow that is no batch. Choose another.`, 'conflict');
      const namespaceId = known ? known.namespaceId : await reconciler.ownNamespaceId();
      return started(await admitBatch(ledger, { id, request, taskQueue, scheduling, namespaceId, asker }));
    },

    async dryRun(given, { taskQueue = taskQueueFor('') } = {}) {
      const request = parseBatch(given);
      const items = itemsOf(request);
      const problems: ItemProblem[] = [];
      for (let at = 0; at < items.length; at += CHECKS_A_WORKFLOW) {
        const chunk = items.slice(at, at + CHECKS_A_WORKFLOW);
        const requests = chunk.map(({ input }) => {
          const { prompt, images, outputSchema, setup, check, ...small } = withDefaults(defaultsOf(request), input);
          return { ...small, maxCost: small.maxCost ?? request.totalCost };
        });
        const found = await askWorker<(string | null)[]>('dryRun', taskQueue, requests);
        problems.push(...chunk.flatMap(({ name }, index) => (found[index] ? { name, problem: found[index] } : [])));
      }
      return problems;
    },

    list: async (limit, team) => (await listBatches(ledger, limit, team)).map(batchSummaryOf),
    summary: async (id) => batchSummaryOf(await current(id)),
    report: async (id) => batchReportOf(ledger, await current(id)),
    refresh: async (id, { taskQueue } = {}) =>
      askWorker('refreshPulls', taskQueue ?? taskQueueAfter(await stored(id)), id),

    async *events(id, { after, signal, onStalled }) {
      let cursor = after ?? (await stored(id)).pass.firstSeq - 1;
      for (let lookAt = performance.now() + RECONCILE_MS, stall: string | false = false; ;) {
        const { status, taskQueue } = await ledger.throughOutage(() => stored(id), signal);
        const events = await ledger.throughOutage(() => readBatchEvents(ledger, id, cursor), signal);
        for (const event of events) {
          yield event;
          if (event.type === 'BatchComplete') return;
          cursor = event.seq;
        }
        if (events.length === 0 && status !== 'running') return;
        if (events.length === 0 && performance.now() > lookAt) {
          await runnerOf(id)
            .reconcile()
            .catch(() => {});
          const before: string | false = stall;
          stall = isShared && (await noWorker(taskQueue).catch(() => false as const));
          if (stall && stall !== before) onStalled?.(stall);
          lookAt = performance.now() + RECONCILE_MS;
        }
        await sleep(EVENTS_POLL_MS, undefined, { signal });
      }
    },

    async abort(id, { by } = {}) {
      await abortBatch(ledger, id, by);
      await runnerOf(id).reconcile();
    },

    async retry(id, options, { taskQueue, ...who } = {}) {
      const asker = { ...who, taskQueue: taskQueue ?? taskQueueAfter(await current(id)) };
      return started(await retryBatch(ledger, id, parseOrRefuse(retrySchema, options, 'options'), asker), true);
    },

    async deliver(id, options, { taskQueue, ...who } = {}) {
      const asker = { ...who, taskQueue: taskQueue ?? taskQueueAfter(await current(id)) };
      return started(
        await deliverBatch(ledger, id, parseOrRefuse(batchDeliverSchema, options, 'options'), asker),
        true,
      );
    },
  };
}
