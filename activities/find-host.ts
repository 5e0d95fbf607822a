import { setTimeout as sleep } from 'node:timers/promises';
import { absenceOf, beginWaitForHost, lastPlacement, type Ledger, type Turn } from '../ledger/index.ts';
import type { Config } from '../protocol/config.ts';
import { formatDuration } from '../protocol/duration.ts';
import { turnError, TurnStopped } from '../protocol/errors.ts';
import { isClone } from '../protocol/events.ts';
import { hostQueueOf, intakeQueueOf, type Route } from '../protocol/workflow.ts';
import { activityFailure } from './failures.ts';
import type { HostLease } from './host/leases.ts';
import type { ActivityMonitor } from './monitor.ts';

const POLL_MS = 500;

/** Waits, on any worker, until the thread's host is back or is given up on. */
export function createFindHost({
  ledger,
  monitor,
  router,
}: {
  ledger: Ledger;
  monitor: ActivityMonitor;
  router: HostRouter;
}) {
  return (turnId: string): Promise<Route> =>
    monitor.run(turnId, async (signal) => {
      const turn = await beginWaitForHost(ledger, turnId);
      for (; ; await sleep(POLL_MS, undefined, { signal })) {
        await ledger.throughOutage(() => giveUpAfterFatal(ledger, turn), signal);
        const route = await ledger.throughOutage(() => router.routeOf(turn), signal);
        if (route) return route;
      }
    });
}

/** A call that was lost with the host ends the turn. The calls and sub-agents beside it must not wait that out, or hide it. */
async function giveUpAfterFatal(ledger: Ledger, { id, placement: { current }, parent }: Turn): Promise<void> {
  if (!current || !(await absenceOf(ledger, current.hostQueue, await ledger.now()))) return;
  const fatalOf = async (turnId: string) => (await ledger.turn(turnId))?.calls.fatal;
  const fatal = await fatalOf(id);
  if (fatal) throw activityFailure(fatal, { retry: false });
  if (parent && ((await fatalOf(parent.turnId)) ?? (await fatalOf(parent.rootId)))) throw new TurnStopped();
}

/** Says on which queue to ask for a turn's workspace. */
export class HostRouter {
  readonly #ledger: Ledger;
  readonly #lease: HostLease;
  readonly #patience: Pick<Config['worker'], 'restore_after' | 'wait_for_host'>;

  constructor(ledger: Ledger, lease: HostLease, patience: Config['worker']) {
    this.#ledger = ledger;
    this.#lease = lease;
    this.#patience = patience;
  }

  /** Undefined while the thread's host is away and still worth waiting for. */
  async routeOf(turn: Turn): Promise<Route | undefined> {
    const { host, uptimeMs } = this.#lease;
    if (host.isAlone) return { queue: host.queue };
    const anyHost = { queue: intakeQueueOf(host.taskQueue) };
    const last = await lastPlacement(this.#ledger, turn);
    if (!last) return anyHost;
    const queue = hostQueueOf(last.hostId);
    const absence = await absenceOf(this.#ledger, queue, await this.#ledger.now());
    if (absence === undefined) return anyHost;
    if (absence === 0) return { queue, isPinned: true };

    const awayMs = Math.min(absence, uptimeMs);
    const canMove = isClone(turn.workspace);
    if (awayMs < (canMove ? this.#patience.restore_after : this.#patience.wait_for_host)) return undefined;
    // A sub-agent fails instead, and its parent restores the files.
    if (canMove && !turn.parent) return anyHost;
    const message = `The workspace is on host ${last.hostName}, which has been away for ${formatDuration(absence)}. Start its worker, then resume the turn.`;
    throw activityFailure(turnError('WorkspaceUnavailable', message), { retry: false });
  }
}
