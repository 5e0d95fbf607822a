// A watch's memory: what it has acted on, and its rounds. It outlasts the workflow, so nothing counts twice.

import { DEFAULT_MAX_ROUNDS, watchIdOf, type WatchOptions, type WatchSummary } from '../protocol/delivery.ts';
import { UsageError, type TurnError } from '../protocol/errors.ts';
import type { TurnRequest } from '../protocol/request.ts';
import { pawlCommand } from '../protocol/text.ts';
import { withPullRequest } from './delivery/branches.ts';
import type { Ledger, Readable } from './ledger.ts';
import { turnsOf } from './queries.ts';
import type { Reconciler } from './reconciler.ts';

export interface Watch extends WatchSummary {
  /** The keys of the findings that have had their round. */
  handled: string[];
  /** That of the latest round's turn, until the round has been answered. */
  request: TurnRequest | null;
  /** Findings that wait for more to arrive, and for how many polls they have. */
  gathering: { keys: string[]; polls: number } | null;
  /** The latest pair of commits that git was asked to merge. */
  merge: { head: string; base: string; conflicts: string[] } | null;
  refusalsInARow: number;
}

export async function readWatch({ db }: Readable, threadId: string): Promise<Watch | undefined> {
  const row = await db.selectFrom('watches').select('state').where('thread_id', '=', threadId).executeTakeFirst();
  return row && (JSON.parse(row.state) as Watch);
}

export function watchSummaryOf({ threadId, status, url, taskQueue, maxRounds, rounds, error }: Watch): WatchSummary {
  return { threadId, status, url, taskQueue, maxRounds, rounds, error };
}

function save({ store, secrets }: Ledger, threadId: string, next: (known: Watch | undefined) => Watch): Promise<Watch> {
  return store.transaction(async (db) => {
    await store.backend.serialize(db, `watch ${threadId}`);
    const watch = next(await readWatch({ db }, threadId));
    const row = { thread_id: threadId, status: watch.status, state: secrets.stringify(watch) };
    await db
      .insertInto('watches')
      .values(row)
      .onConflict((known) => known.column('thread_id').doUpdateSet(row))
      .execute();
    return JSON.parse(row.state) as Watch;
  });
}

/** Changes a watch that is still on. */
const update = (ledger: Ledger, threadId: string, change: (watch: Watch) => Partial<Watch>) =>
  save(ledger, threadId, (watch) => {
    if (!watch) throw new UsageError(`Thread ${threadId} is not watched.`, 'notFound');
    return watch.status === 'watching' ? { ...watch, ...change(watch) } : watch;
  });

/** Turns the watch of a thread on. One that has ended goes on from where it was, with the rounds that it has used. */
export async function openWatch(
  ledger: Ledger,
  threadId: string,
  { maxRounds, taskQueue }: WatchOptions & { taskQueue: string },
): Promise<Watch> {
  const url = withPullRequest(await turnsOf(ledger, threadId))?.delivery.delivered?.url;
  if (!url) {
    const command = pawlCommand('deliver', threadId, '--pr');
    throw new UsageError(`Thread ${threadId} has no pull request. To open one: ${command}`, 'conflict');
  }
  return save(ledger, threadId, (known) => ({
    threadId,
    rounds: [],
    handled: [],
    request: null,
    gathering: null,
    merge: null,
    ...known,
    url,
    status: 'watching',
    error: null,
    refusalsInARow: 0,
    taskQueue: known?.status === 'watching' ? known.taskQueue : taskQueue,
    maxRounds: maxRounds ?? known?.maxRounds ?? DEFAULT_MAX_ROUNDS,
  }));
}

/** The same, with its workflow. Safe to repeat. */
export async function startWatch(
  ledger: Ledger,
  reconciler: Reconciler,
  threadId: string,
  options: Parameters<typeof openWatch>[2],
): Promise<Watch> {
  // The workflow of a watch that has ended may be about to close.
  const hadEnded = (await readWatch(ledger, threadId))?.status !== 'watching';
  const watch = await openWatch(ledger, threadId, options);
  await keepWatching(reconciler, watch, hadEnded);
  return watch;
}

export const keepWatching = (reconciler: Reconciler, { threadId, taskQueue }: Watch, replaces = false) =>
  reconciler.ensureWorkflow('watch', watchIdOf(threadId), taskQueue, { storedWatch: threadId }, replaces);

export const endWatch = (ledger: Ledger, threadId: string, status: Watch['status'], error: TurnError | null = null) =>
  update(ledger, threadId, () => ({ status, error }));

/** What a poll saw, where it led to no round. */
export const recordPoll = (ledger: Ledger, threadId: string, seen: Pick<Watch, 'gathering' | 'merge'>) =>
  update(ledger, threadId, () => ({ ...seen, error: null, refusalsInARow: 0 }));

export const recordPollFailure = (ledger: Ledger, threadId: string, error: TurnError) =>
  update(ledger, threadId, ({ refusalsInARow }) => ({
    error,
    refusalsInARow: error.code === 'ForgeUnavailable' ? refusalsInARow : refusalsInARow + 1,
  }));

/** Of two attempts that saw the same watch, one adds the round. */
export const beginRound = (
  ledger: Ledger,
  seen: Watch,
  request: TurnRequest,
  found: { key: string; cause: string }[],
) =>
  update(ledger, seen.threadId, ({ threadId, rounds, handled }) => {
    if (rounds.length !== seen.rounds.length) return {};
    const round = { turnId: `${threadId}~round-${rounds.length + 1}`, causes: found.map(({ cause }) => cause) };
    return {
      rounds: [...rounds, { ...round, outcome: null }],
      handled: [...handled, ...found.map(({ key }) => key)],
      request,
      gathering: null,
      error: null,
    };
  });

export const endRound = (ledger: Ledger, threadId: string, turnId: string, outcome: string, stop: TurnError | null) =>
  update(ledger, threadId, ({ rounds }) => {
    const last = rounds.at(-1);
    if (last?.turnId !== turnId) return {};
    return {
      rounds: rounds.with(-1, { ...last, outcome }),
      request: null,
      error: stop,
      ...(stop && { status: 'stopped' }),
    };
  });
