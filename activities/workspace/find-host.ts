import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../../protocol/duration.ts';
import { turnError } from '../../protocol/errors.ts';
import { hostQueueOf, intakeQueueOf } from '../../protocol/workflow.ts';
import { absenceOf, isLive, lastPlace, type Store, type Turn } from '../../store/index.ts';
import { activityFailure, TurnStopped } from '../failures.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';

const POLL_MS = 500;

/** Where to ask for a turn's workspace. */
export interface Route {
  queue: string;
  /** The queue is one host's, which may go away. Otherwise any host with room takes the turn. */
  isPinned?: true;
}

/** Undefined while the thread's host is away and still worth waiting for. */
export async function routeOf({ store, host, config, presence }: Runtime, turn: Turn): Promise<Route | undefined> {
  if (host.isAlone) return { queue: host.queue };
  const anyHost = { queue: intakeQueueOf(host.taskQueue) };
  const place = await lastPlace(store.db, turn);
  if (!place) return anyHost;
  const queue = hostQueueOf(place.hostId);
  const absence = await absenceOf(store.db, queue, await store.now());
  if (absence === undefined) return anyHost;
  if (absence === 0) return { queue, isPinned: true };

  const awayMs = Math.min(absence, presence.uptimeMs);
  const isClone = 'git' in turn.workspace;
  if (awayMs < (isClone ? config.worker.restore_after : config.worker.wait_for_host)) return undefined;
  // A sub-agent fails instead, and its parent restores the files.
  if (isClone && !turn.parent) return anyHost;
  const message = `The workspace is on host ${place.hostName}, which has been away for ${formatDuration(absence)}. Start its worker, then resume the turn.`;
  throw activityFailure(turnError('WorkspaceUnavailable', message), { retry: false });
}

/** Waits, on any worker, until the thread's host is back or is given up on. */
export function findHost(runtime: Runtime, turnId: string): Promise<Route> {
  const { store, draining } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: 1000, drain: draining }, async (signal) => {
    const turn = await store.update(turnId, (tx) => {
      if (!isLive(tx.turn)) throw new TurnStopped();
      tx.waitOn('host');
      return tx.turn;
    });
    for (; ; await sleep(POLL_MS, undefined, { signal })) {
      await store.throughOutage(() => giveUpIfDoomed(store, turn), signal);
      const route = await store.throughOutage(() => routeOf(runtime, turn), signal);
      if (route) return route;
    }
  });
}

/** A call that was lost with the host ends the turn. The calls and sub-agents beside it must not wait that out, or hide it. */
async function giveUpIfDoomed(store: Store, { id, place, parent }: Turn): Promise<void> {
  if (!place || !(await absenceOf(store.db, place.hostQueue, await store.now()))) return;
  const fatalOf = async (turnId: string) => (await store.turn(turnId))?.fatal;
  const fatal = await fatalOf(id);
  if (fatal) throw activityFailure(fatal, { retry: false });
  if (parent && ((await fatalOf(parent.turnId)) ?? (await fatalOf(parent.rootId)))) throw new TurnStopped();
}
