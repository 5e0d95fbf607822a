import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { isLive, type Ledger, type Reconciler, type Turn } from '../ledger/index.ts';
import type { StopReason } from '../protocol/calls.ts';
import { describeError, TurnStopped } from '../protocol/errors.ts';
import type { Log } from '../protocol/operations.ts';
import type { HostLease } from './host/leases.ts';

const HEARTBEAT_MS = 1000;
const WORKFLOW_POLL_MS = 2000;
/** Of the heartbeat timeout, so that one heartbeat may go missing. */
const RARE_HEARTBEAT_SHARE = 0.375;

interface MonitorOptions {
  /** While the host's lease shows the worker to be alive, heartbeats are rare. See host/lost-hosts.ts. */
  isLeased?: boolean;
  /** The work has effects, so a terminate must not wait for the next heartbeat. */
  watchesWorkflow?: boolean;
  /** No other worker can take the work over, so a shutdown gives it time to finish. */
  hasGrace?: boolean;
  /** Whether the work has become pointless, although the turn goes on. */
  isOver?: (turn: Turn) => boolean;
}

/** Tells a worker's running activities when to stop: on an abort, a terminate, or the worker's own shutdown. */
export class ActivityMonitor {
  readonly #ledger: Ledger;
  readonly #reconciler: Reconciler;
  readonly #hostLease: HostLease;
  readonly #log: Log;
  readonly #draining = new AbortController();
  readonly #graceOver = new AbortController();
  readonly #background = new Set<Promise<unknown>>();

  constructor(ledger: Ledger, reconciler: Reconciler, hostLease: HostLease, log: Log) {
    this.#hostLease = hostLease;
    this.#ledger = ledger;
    this.#reconciler = reconciler;
    this.#log = log;
    setMaxListeners(0, this.#draining.signal, this.#graceOver.signal);
  }

  /**
   * Runs an activity's work with a heartbeat, and with a signal that fires when it must stop.
   * An abort comes through the store within milliseconds; Temporal's own cancellation is the fallback.
   */
  async run<Result>(
    turnId: string,
    work: (signal: AbortSignal) => Promise<Result>,
    { isLeased, watchesWorkflow, hasGrace, isOver }: MonitorOptions = {},
  ): Promise<Result> {
    const ledger = this.#ledger;
    const context = Context.current();
    const drain = hasGrace ? this.#graceOver.signal : this.draining;
    const controller = new AbortController();
    const interrupt = (reason: StopReason) => controller.abort(reason);
    const ended = new AbortController();
    const complain = (error: unknown) =>
      this.#log.warn({ turnId, error: describeError(error) }, 'could not check on a turn');

    const lookAtTurn = async () => {
      const turn = await ledger.throughOutage(() => ledger.turn(turnId), ended.signal);
      if (!turn || !isLive(turn) || isOver?.(turn)) interrupt('stopped');
    };

    const watchWorkflow = async () => {
      for (; !ended.signal.aborted; await sleep(WORKFLOW_POLL_MS)) {
        // While Temporal is away, the work goes on.
        const state = await this.#reconciler.stateOf(turnId).catch(() => 'running');
        if (state === 'running') continue;
        interrupt('stopped');
        return this.inBackground(this.#reconciler.reconcile(turnId));
      }
    };
    let watching: Promise<void> | undefined;
    const watchSoon = watchesWorkflow
      ? setTimeout(() => void (watching ??= watchWorkflow()), WORKFLOW_POLL_MS)
      : undefined;

    const unwatch = ledger.watch({ topic: 'control', turnId }, () => void lookAtTurn().catch(complain));
    const onCancel = () => {
      if (context.cancellationDetails?.cancelRequested) return interrupt('stopped');
      // After a timeout, an outage or a reset, Temporal has merely lost sight of work that is still wanted.
      watching ??= watchWorkflow();
    };
    const onDrain = () => interrupt('drained');
    context.cancellationSignal.addEventListener('abort', onCancel);
    drain.addEventListener('abort', onDrain);
    if (drain.aborted) onDrain();
    try {
      return await withHeartbeat(
        () => work(controller.signal),
        HEARTBEAT_MS,
        () => isLeased === true && this.#hostLease.isFresh,
      );
    } catch (error) {
      throw controller.signal.reason === 'stopped' ? new TurnStopped() : error;
    } finally {
      // Without a reason, every activity would build a DOMException and its stack.
      ended.abort('ended');
      clearTimeout(watchSoon);
      unwatch();
      context.cancellationSignal.removeEventListener('abort', onCancel);
      drain.removeEventListener('abort', onDrain);
    }
  }

  /** Fires when the worker starts to shut down: whatever another worker can take over stops. */
  get draining(): AbortSignal {
    return this.#draining.signal;
  }

  drain(graceMs: number): void {
    this.#draining.abort();
    setTimeout(() => this.#graceOver.abort(), graceMs).unref();
  }

  /** Work that no activity waits for, but that a shutdown does. */
  inBackground(work: Promise<unknown>): void {
    const tracked = work
      .catch((error: unknown) => this.#log.warn({ error: describeError(error) }, 'background work failed'))
      .finally(() => this.#background.delete(tracked));
    this.#background.add(tracked);
  }

  async untilIdle(): Promise<void> {
    while (this.#background.size) await Promise.all(this.#background);
  }
}

/** For work that has to finish even if the turn is stopped. */
export async function withHeartbeat<Result>(
  work: () => Promise<Result>,
  intervalMs = HEARTBEAT_MS,
  isLeased = () => false,
): Promise<Result> {
  const context = Context.current();
  const rareMs = (context.info.heartbeatTimeoutMs ?? 0) * RARE_HEARTBEAT_SHARE;
  let lastAt = performance.now();
  const timer = setInterval(() => {
    if (isLeased() && performance.now() - lastAt < rareMs) return;
    lastAt = performance.now();
    context.heartbeat();
  }, intervalMs);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

/** Runs `work` with a signal that also fires when `ms` have passed. */
export function withDeadline<Result>(
  ms: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const timeUp = () => controller.abort('timeUp' satisfies StopReason);
  // A longer delay would overflow, and fire at once.
  const timer = setTimeout(timeUp, Math.min(Math.max(ms, 0) + 1, 2 ** 31 - 1));
  if (ms <= 0) timeUp();
  return work(AbortSignal.any([signal, controller.signal])).finally(() => clearTimeout(timer));
}
