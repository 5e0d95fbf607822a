import { isEnvelope, type TurnEvent } from '../protocol/events.ts';
import { readEvents, type Store, type Turn } from '../store/index.ts';
import type { FollowOptions } from './gateway.ts';

const FIRST_CHECK_MS = 2000;
const SLOWEST_CHECK_MS = 10_000;
/** However many turns a process follows, it asks Temporal about only a few a second. */
const CHECK_MS_A_FOLLOWER = 250;

let followers = 0;

/** Yields a turn's events up to its envelope. The store wakes it; `whenQuiet` runs, ever more rarely, while it does not. */
export async function* follow(
  store: Store,
  turnId: string,
  { after = 0, signal }: FollowOptions,
  whenQuiet: (turn: Turn) => Promise<void>,
): AsyncGenerator<TurnEvent> {
  let hasNews = false;
  let wake = () => {};
  const onNews = () => ((hasNews = true), wake());
  const unwatch = store.watch({ topic: 'events', turnId }, onNews);
  signal?.addEventListener('abort', onNews);
  const readTurn = () => store.throughOutage(() => store.turn(turnId), signal);
  followers++;
  try {
    // A caller that has already seen the envelope would otherwise wait for ever.
    let turn = await readTurn();
    for (let cursor = after, patienceMs = FIRST_CHECK_MS; ;) {
      signal?.throwIfAborted();
      hasNews = false;
      const page = await store.throughOutage(() => readEvents(store.db, turnId, cursor), signal);
      for (const event of page.events) {
        yield event;
        if (isEnvelope(event)) return;
      }
      cursor = page.cursor;
      if (page.events.length) patienceMs = FIRST_CHECK_MS;
      if (page.hasMore || hasNews) continue;
      if (turn?.status !== 'running') return;

      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, Math.max(patienceMs, followers * CHECK_MS_A_FOLLOWER));
        wake = () => (clearTimeout(timer), resolve());
      });
      if (hasNews) continue;
      turn = await readTurn();
      if (turn?.status === 'running') await whenQuiet(turn);
      patienceMs = Math.min(patienceMs * 1.5, SLOWEST_CHECK_MS);
    }
  } finally {
    followers--;
    unwatch();
    signal?.removeEventListener('abort', onNews);
  }
}
