import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { describeError } from '../protocol/errors.ts';
import { closeAbandoned, isLive, workflowState, type Turn } from '../store/index.ts';
import { TurnStopped } from './failures.ts';
import type { Runtime } from './runtime.ts';

const WORKFLOW_POLL_MS = 1000;

/** Why running work is told to stop. */
export type Interruption = 'stopped' | 'drained';

interface Oversight {
  heartbeatMs: number;
  /** Fires when this worker can no longer wait for the work. */
  drain: AbortSignal;
  /** Whether the work has become pointless, although the turn goes on. */
  isOver?: (turn: Turn) => boolean;
}

/** For work that has to finish even if the turn is stopped. */
export async function withHeartbeat<Result>(intervalMs: number, work: () => Promise<Result>): Promise<Result> {
  const context = Context.current();
  const timer = setInterval(() => context.heartbeat(), intervalMs);
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

/**
 * Runs an activity's work with a heartbeat, and with a signal that fires when it must stop.
 * An abort comes through the store within milliseconds; Temporal's own cancellation is the fallback.
 */
export async function oversee<Result>(
  runtime: Runtime,
  turnId: string,
  { heartbeatMs, drain, isOver }: Oversight,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const { store, log } = runtime;
  const context = Context.current();
  const controller = new AbortController();
  const interrupt = (reason: Interruption) => controller.abort(reason);
  const ended = new AbortController();
  const complain = (error: unknown) => log.warn({ turnId, error: describeError(error) }, 'could not check on a turn');

  async function lookAtTurn() {
    const turn = await store.throughOutage(() => store.turn(turnId), ended.signal);
    if (!turn || !isLive(turn) || isOver?.(turn)) interrupt('stopped');
  }

  // After a timeout, an outage or a reset, Temporal has merely lost sight of work that is still wanted.
  async function outliveActivity() {
    if (context.cancellationDetails?.cancelRequested) return interrupt('stopped');
    for (; !ended.signal.aborted; await sleep(WORKFLOW_POLL_MS)) {
      const state = await workflowState(runtime.temporal, turnId).catch(complain);
      if (!state || state === 'running') continue;
      interrupt('stopped');
      return runtime.inBackground(closeAbandoned(store, turnId));
    }
  }

  const unwatch = store.watch({ topic: 'control', turnId }, () => void lookAtTurn().catch(complain));
  const onCancel = () => void outliveActivity();
  const onDrain = () => interrupt('drained');
  context.cancellationSignal.addEventListener('abort', onCancel);
  drain.addEventListener('abort', onDrain);
  if (drain.aborted) onDrain();
  try {
    return await withHeartbeat(heartbeatMs, () => work(controller.signal));
  } catch (error) {
    throw controller.signal.reason === 'stopped' ? new TurnStopped() : error;
  } finally {
    // Without a reason, every activity would build a DOMException and its stack.
    ended.abort('ended');
    unwatch();
    context.cancellationSignal.removeEventListener('abort', onCancel);
    drain.removeEventListener('abort', onDrain);
  }
}
