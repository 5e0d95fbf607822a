// A watched pull request: a failed check or a review starts a round, and a merge or a close ends the watch.
import type { TurnHandle } from 'pawl';
import { until } from '../shared/async.ts';
import { deliveryOf, type Watch } from './checker/evidence.ts';
import { promptFor } from './plans.ts';
import type { Random } from './random.ts';
import type { Parts, Thread } from './threads.ts';
import { PATIENCE_MS, retry } from './timing.ts';

/** A fault may keep a turn from opening the pull request. */
const MOST_TRIES = 3;

type Status = Awaited<ReturnType<TurnHandle['watchStatus']>>;

async function openPull(thread: Thread, { threads }: Parts) {
  for (let number = 1; number <= MOST_TRIES; number++) {
    const turn = await threads.run(thread, threads.plan(thread, number, 'patch'));
    const { number: pull, commit = '' } = deliveryOf(turn) ?? {};
    if (pull) return { pull, commit, turnId: turn.id };
    if (turn.trouble) break;
  }
  return undefined;
}

export async function runWatch(thread: Thread, random: Random, parts: Parts): Promise<Watch | undefined> {
  const opened = await openPull(thread, parts);
  if (!opened) return undefined;
  const { client, threads, turns } = parts;
  const [handle, repository] = [client.get(opened.turnId), thread.repository!];
  const watch: Watch = {
    thread: thread.id,
    cause: random.pick(['failed check', 'review']),
    ending: random.pick(['merged', 'closed']),
    rounds: [],
  };

  /** Also returns once the watch is over. */
  const watchUntil = (what: string, isReached: (status: Status) => unknown) =>
    until(
      `${what} of the watch`,
      async () => {
        const status = await retry(() => handle.watchStatus());
        Object.assign(watch, { status: status.status, rounds: status.rounds.map(({ turnId }) => turnId) });
        return status.status !== 'watching' || Boolean(isReached(status));
      },
      { everyMs: 300, limitMs: PATIENCE_MS },
    );

  try {
    await retry(() => handle.watch());
    // The round's prompt quotes what started it.
    const plan = threads.plan(thread, MOST_TRIES + 1, 'commands');
    if (watch.cause === 'review') await repository.review(opened.pull, promptFor(plan));
    else await repository.failCheck(opened.commit, promptFor(plan));
    await watchUntil('the round', ({ rounds }) => rounds.length);
    const [id] = watch.rounds;
    if (id) await turns.adopt({ id, thread: thread.id, startedBy: 'watch' }, plan);
    await watchUntil('the comment', ({ rounds }) => rounds[0]?.outcome);
    // Gitea refuses a merge while it looks for conflicts.
    await retry(() => (watch.ending === 'merged' ? repository.merge(opened.pull) : repository.close(opened.pull)));
    await watchUntil('the end', () => false);
  } catch (error) {
    watch.trouble = String(error);
  }
  return watch;
}
