// A batch's workflow only keeps one of these activities running. All of its state is in the store.

import type { Forges } from '../forge/index.ts';
import {
  abortBatch,
  admitBatch,
  BatchRunner,
  batchSummaryOf,
  branchOf,
  countRunning,
  readBatch,
  readBatchItems,
  recordPullState,
  takeBatch,
  lastTurnOf,
  type Ledger,
  type Reconciler,
} from '../ledger/index.ts';
import { parseBatch, type BatchStep } from '../protocol/batch.ts';
import { describeError, noSuchBatch } from '../protocol/errors.ts';
import type { Host } from '../protocol/hosts.ts';
import type { Log } from '../protocol/operations.ts';
import type { TurnRequest } from '../protocol/request.ts';
import { withHeartbeat, type ActivityMonitor } from './monitor.ts';

/** How long one activity lasts. Then the workflow can continue as new. */
const ACTIVITY_MS = 60_000;
/** Turns wake the batch when they end. A delivery and an abort do not. */
const POLL_MS = 1000;
const REQUESTS_AT_ONCE = 8;

export interface BatchParts {
  ledger: Ledger;
  reconciler: Reconciler;
  monitor: ActivityMonitor;
  host: Host;
  forges: Forges;
  log: Log;
  /** Throws if this worker could not run the turn. */
  checkRequest: (request: TurnRequest, signal: AbortSignal) => Promise<void>;
}

async function mapInPool<Item, Result>(items: Item[], map: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  const queue = items.entries();
  const drain = async () => {
    for (const [index, item] of queue) results[index] = await map(item);
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, drain));
  return results;
}

export function createBatchActivities({ ledger, reconciler, monitor, host, forges, log, checkRequest }: BatchParts) {
  const signal = monitor.draining;

  /** For a batch that another Temporal client has started. */
  async function openBatch(id: string, input: unknown): Promise<void> {
    const request = parseBatch(input ?? undefined, 'batch input');
    await admitBatch(ledger, {
      id,
      request,
      taskQueue: host.taskQueue,
      namespaceId: await reconciler.ownNamespaceId(),
    });
  }

  async function runBatch(id: string, isAborted: boolean): Promise<BatchStep> {
    if (isAborted) await abortBatch(ledger, id);
    await takeBatch(ledger, id);
    const runner = new BatchRunner(ledger, reconciler, id);
    let refreshAt = 0;
    for (const until = performance.now() + ACTIVITY_MS; performance.now() < until && !signal.aborted;) {
      const { batch, active, isHeld } = await runner.step();
      if (batch.status !== 'running') return { type: 'ended', batch: batchSummaryOf(batch) };
      if (isHeld && performance.now() >= refreshAt) {
        const { intervalMs, hasNews } = await refreshPulls(id);
        refreshAt = performance.now() + intervalMs;
        if (hasNews) continue;
        // People may take days to merge, and that is a timer's job.
        if (active.length === 0) return { type: 'going', delayMs: intervalMs };
      }
      await untilOneEnds(batch.pass.deliver ? [] : active.map(({ turnId }) => turnId));
    }
    return { type: 'going', delayMs: 0 };
  }

  async function untilOneEnds(turnIds: string[]): Promise<void> {
    const cleanups: (() => void)[] = [];
    await new Promise<void>((wake) => {
      const wakeIfEnded = (turnId: string) =>
        void ledger.turn(turnId).then(
          (turn) => turn?.lifecycle.status === 'running' || wake(),
          () => {},
        );
      const timer = setTimeout(wake, POLL_MS);
      cleanups.push(
        () => clearTimeout(timer),
        ...turnIds.map((turnId) => ledger.watch({ topic: 'control', turnId }, () => wakeIfEnded(turnId))),
      );
      // One may have ended since the step read it.
      void countRunning(ledger, turnIds).then(
        (count) => count === turnIds.length || wake(),
        () => {},
      );
    });
    for (const cleanup of cleanups) cleanup();
  }

  /** Asks the forges about the pull requests that were open when they were last seen. */
  async function refreshPulls(id: string): Promise<{ intervalMs: number; hasNews: boolean; problems: string[] }> {
    const batch = await readBatch(ledger, id);
    if (!batch) throw noSuchBatch(id);
    const seen = { intervalMs: POLL_MS, hasNews: false, problems: [] as string[] };
    const open = (await readBatchItems(ledger, batch)).filter(({ pullRequest }) => pullRequest === 'open');
    await mapInPool(open, async ({ pullTurnId, delivery }) => {
      try {
        const turn = await ledger.turn(pullTurnId ?? '');
        const latest = turn && (await lastTurnOf(ledger, turn.threadId));
        const forge = latest && forges.of((await branchOf(ledger, latest)).url);
        if (!turn || !forge || !delivery?.number) return;
        seen.intervalMs = Math.max(seen.intervalMs, forge.pollIntervalMs);
        const { state } = await forge.open(signal).pull(delivery.number);
        if (state !== 'open') await recordPullState(ledger, turn.id, state).then(() => (seen.hasNews = true));
      } catch (error) {
        log.warn({ batchId: id, error: describeError(error) }, 'could not look at a pull request');
        if (seen.problems.length < 10) seen.problems.push(ledger.secrets.redact(describeError(error)));
      }
    });
    return seen;
  }

  /** For a dry run: what is wrong with each request, or null. */
  const checkRequests = (requests: TurnRequest[]) =>
    mapInPool(requests, (request) =>
      checkRequest(request, signal).then(
        () => null,
        (error: unknown) => (signal.throwIfAborted(), ledger.secrets.redact(describeError(error))),
      ),
    );

  return {
    openBatch: (id: string, input: unknown) => withHeartbeat(() => openBatch(id, input)),
    runBatch: (id: string, isAborted: boolean) => withHeartbeat(() => runBatch(id, isAborted), 2500),
    refreshPulls: (id: string) => withHeartbeat(async () => (await refreshPulls(id)).problems),
    checkRequests: (requests: TurnRequest[]) => withHeartbeat(() => checkRequests(requests)),
  };
}
