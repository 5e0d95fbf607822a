import { absenceOf, liveHosts, readEvents, type Ledger, type Turn, type WorkflowState } from '../ledger/index.ts';
import { isEnvelope, type TurnEvent } from '../protocol/events.ts';
import { pawlCommand } from '../protocol/text.ts';
import { DISK_REMEDY, howToStartWorker } from './checkup.ts';
import type { FollowOptions } from './gateway.ts';

const FIRST_CHECK_MS = 2000;
const SLOWEST_CHECK_MS = 10_000;
/** However many turns a process follows, it asks Temporal about only a few a second. */
const CHECK_MS_A_FOLLOWER = 250;

let followers = 0;

/** Yields a turn's events up to its envelope. The store wakes it; `whenQuiet` runs, ever more rarely, while it does not. */
export async function* follow(
  ledger: Ledger,
  turnId: string,
  { after = 0, signal }: FollowOptions,
  whenQuiet: () => Promise<void>,
): AsyncGenerator<TurnEvent> {
  let hasNews = false;
  let wake = () => {};
  const onNews = () => ((hasNews = true), wake());
  const unwatch = ledger.watch({ topic: 'events', turnId }, onNews);
  signal?.addEventListener('abort', onNews);
  const readTurn = () => ledger.throughOutage(() => ledger.turn(turnId), signal);
  followers++;
  try {
    // A caller that has already seen the envelope would otherwise wait for ever.
    let turn = await readTurn();
    for (let cursor = after, patienceMs = FIRST_CHECK_MS; ;) {
      signal?.throwIfAborted();
      hasNews = false;
      const page = await ledger.throughOutage(() => readEvents(ledger, turnId, cursor), signal);
      for (const event of page.events) {
        yield event;
        if (isEnvelope(event)) return;
      }
      cursor = page.cursor;
      if (page.events.length) patienceMs = FIRST_CHECK_MS;
      if (page.hasMore || hasNews) continue;
      if (turn?.lifecycle.status !== 'running') return;

      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, Math.max(patienceMs, followers * CHECK_MS_A_FOLLOWER));
        wake = () => (clearTimeout(timer), resolve());
      });
      if (hasNews) continue;
      turn = await readTurn();
      if (turn?.lifecycle.status === 'running') await whenQuiet();
      patienceMs = Math.min(patienceMs * 1.5, SLOWEST_CHECK_MS);
    }
  } finally {
    followers--;
    unwatch();
    signal?.removeEventListener('abort', onNews);
  }
}

const PATIENCE_MS = 3000;

/** Why a quiet turn is not moving, if something is in its way. `state` is undefined when Temporal does not answer. */
export async function stallOf(
  ledger: Ledger,
  turn: Turn,
  state: WorkflowState | undefined,
): Promise<string | undefined> {
  const { id, taskQueue } = turn;
  const { waitingOn, since, nextItem } = turn.timeline;
  const { current } = turn.placement;
  const hasWorkers = (await liveHosts(ledger, taskQueue)).length > 0;
  // A full disk silences the workers, and a local Temporal too.
  const fullDisk = state && hasWorkers ? undefined : await ledger.fullDisk();
  if (fullDisk) return `Turn ${id} is paused. ${fullDisk} ${DISK_REMEDY}`;
  if (!state)
    return `Temporal does not answer, so turn ${id} is paused. If that lasts, end this command and run: ${pawlCommand('attach', id)}`;
  const now = await ledger.now();
  if (now - since < PATIENCE_MS) return undefined;
  if (state === 'missing')
    return `Temporal has no workflow ${id}. Check the TEMPORAL_* variables, or end the turn: ${pawlCommand('abort', id)}`;
  if (turn.startsAt > now) return `Turn ${id} is to start at ${new Date(turn.startsAt).toISOString()}.`;
  if (!hasWorkers) {
    return `Turn ${id} is waiting for a worker: none is serving task queue "${taskQueue}" with this store. ${howToStartWorker(taskQueue)}`;
  }
  if (turn.ordinal > 1 && nextItem === null) return `Turn ${id} is waiting for an earlier turn of its thread to end.`;
  if (waitingOn === 'worker' && !turn.lifecycle.hasStarted)
    return `Turn ${id} is waiting in the queue for a worker to have room.`;
  if (waitingOn === 'host' && (!current || (await absenceOf(ledger, current.hostQueue, now)))) {
    return `Turn ${id} is waiting for the host that has its workspace${current ? `, ${current.hostName}` : ''}.`;
  }
  return undefined;
}
