// Calls and model requests heartbeat rarely, since Temporal Cloud bills each heartbeat and the host's lease already says
// that their worker is alive. When that lease lapses, another worker fails their activities, long before Temporal would
// time them out. The effect is that of the timeout: a request is retried, and the ledger says what became of a call.
import type { Client } from '@temporalio/client';
import { newlyLostHosts, turnsWorkedOnBy, type Ledger } from '../../ledger/index.ts';
import { workerLost } from '../../protocol/errors.ts';
import type { Host } from '../../protocol/hosts.ts';
import { activityFailure } from '../failures.ts';

/** An activity is lost once neither the store nor Temporal has heard from its worker for this long. */
const SILENCE_MS: Record<string, number> = { runTool: 5000, sampleModel: 10_000 };
/** By then a frozen worker's open polls, which swallow tasks, have expired. */
const FORGET_MS = 120_000;
const DEADLINE_MS = 3000;
/** Temporal's PENDING_ACTIVITY_STATE_STARTED. */
const STARTED: number = 2;

/** Tells Temporal of the activities that were lost with a worker. */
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

  /** To be called before this worker polls, when whatever has started on its host is an earlier worker's. */
  reportOwn(): Promise<void> {
    return this.#report(this.#host.id, () => Infinity);
  }

  async reportOthers(): Promise<void> {
    for (const { id, awayMs } of await newlyLostHosts(this.#ledger, this.#host, FORGET_MS)) {
      // A worker that has only lost the store heartbeats every second, and so keeps its work.
      await this.#report(id, (heardAt) => Math.min(awayMs + this.#leaseMs, Date.now() - heardAt));
    }
  }

  async #report(hostId: string, silenceSince: (heardAt: number) => number): Promise<void> {
    const temporal = this.#temporal;

    async function failSilent(workflowId: string): Promise<void> {
      const { runId, raw } = await temporal.workflow.getHandle(workflowId).describe();
      for (const pending of raw.pendingActivities ?? []) {
        if (pending.state !== STARTED || !pending.lastWorkerIdentity?.endsWith(`@${hostId}`)) continue;
        const heard = [pending.lastStartedTime, pending.lastHeartbeatTime].map(
          (at) => Number(at?.seconds ?? 0) * 1000 + (at?.nanos ?? 0) / 1e6,
        );
        const limitMs = SILENCE_MS[pending.activityType?.name ?? ''];
        if (limitMs && silenceSince(Math.max(...heard)) >= limitMs)
          await temporal.activity.fail(
            { workflowId, runId, activityId: pending.activityId ?? '' },
            activityFailure(workerLost()),
          );
      }
    }

    for (const turnId of await turnsWorkedOnBy(this.#ledger, hostId, this.#host.taskQueue)) {
      await temporal
        .withDeadline(Date.now() + DEADLINE_MS, () => failSilent(turnId))
        .catch((error: unknown) => {
          // The workflow or the activity has just ended.
          if (!['WorkflowNotFoundError', 'ActivityNotFoundError'].includes((error as Error).name)) throw error;
        });
    }
  }
}
