// A running call heartbeats rarely, since Temporal Cloud bills each heartbeat and the host's lease already says that its
// worker is alive. When that lease lapses, another worker fails the call's activity, long before Temporal would time it
// out. That is always safe: the workflow then asks the ledger what became of the call.
import type { Client } from '@temporalio/client';
import { turnsAwaitingHost, turnsOfLostHosts, type Ledger } from '../../ledger/index.ts';
import { turnError } from '../../protocol/errors.ts';
import type { Host } from '../../protocol/hosts.ts';
import { activityFailure } from '../failures.ts';

/** A worker counts as lost once neither the store nor Temporal has heard from it for this long. */
const SILENCE_MS = 5000;
/** By then a frozen worker's open polls, which swallow tasks, have expired. */
const FORGET_MS = 120_000;
const DEADLINE_MS = 3000;
/** Temporal's PENDING_ACTIVITY_STATE_STARTED. */
const STARTED: number = 2;

/** Tells Temporal of the calls that were lost with a worker. */
export class LostHosts {
  readonly #ledger: Ledger;
  readonly #temporal: Client;
  readonly #host: Host;
  readonly #leaseMs: number;

  constructor(ledger: Ledger, temporal: Client, host: Host, leaseMs: number) {
    this.#ledger = ledger;
    this.#temporal = temporal;
    this.#host = host;
    this.#leaseMs = leaseMs;
  }

  /** To be called before this worker polls, when any call that has started on its host is an earlier worker's. */
  async reportOwn(): Promise<void> {
    for (const turnId of await turnsAwaitingHost(this.#ledger, this.#host)) await this.#failCalls(turnId, -Infinity);
  }

  async reportOthers(): Promise<void> {
    const away = { fromMs: Math.max(0, SILENCE_MS - this.#leaseMs), toMs: FORGET_MS };
    for (const turnId of await turnsOfLostHosts(this.#ledger, this.#host, away))
      await this.#failCalls(turnId, SILENCE_MS);
  }

  /** A worker that has only lost the store heartbeats every second, and so keeps its calls. */
  async #failCalls(workflowId: string, silenceMs: number): Promise<void> {
    const temporal = this.#temporal;
    const failure = activityFailure(turnError('WorkerLost', 'The worker of this call died or fell silent.'));
    try {
      await temporal.withDeadline(Date.now() + DEADLINE_MS, async () => {
        const { runId, raw } = await temporal.workflow.getHandle(workflowId).describe();
        for (const { activityId, activityType, state, lastStartedTime, lastHeartbeatTime } of raw.pendingActivities ??
          []) {
          const { seconds = 0, nanos } = lastHeartbeatTime ?? lastStartedTime ?? {};
          const heardAt = Number(seconds) * 1000 + (nanos ?? 0) / 1e6;
          if (activityType?.name !== 'runTool' || state !== STARTED || Date.now() - heardAt < silenceMs) continue;
          await temporal.activity.fail({ workflowId, runId, activityId: activityId ?? '' }, failure);
        }
      });
    } catch (error) {
      // The workflow or the activity has just ended.
      if (!['WorkflowNotFoundError', 'ActivityNotFoundError'].includes((error as Error).name)) throw error;
    }
  }
}
