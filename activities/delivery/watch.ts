// One poll of a watched pull request. All that it learns is stored, so any worker can take the next one.

import {
  commentOf,
  conflictFinding,
  findingsOn,
  markerOf,
  promptFor,
  type Finding,
  type Forge,
  type ForgeRepository,
  type PullRequest,
} from '../../forge/index.ts';
import {
  beginRound,
  branchOf,
  endRound,
  endWatch,
  isRunning,
  openWatch,
  readWatch,
  recordPoll,
  recordPollFailure,
  recordPullState,
  requestDelivery,
  startDelivery,
  turnsOf,
  watchSummaryOf,
  withPullRequest,
  type Turn,
  type Watch,
} from '../../ledger/index.ts';
import { watchOptionsSchema, type WatchInput, type WatchStep } from '../../protocol/delivery.ts';
import { failure, noSuchTurn, turnError, TurnFailure } from '../../protocol/errors.ts';
import { isClone } from '../../protocol/events.ts';
import { turnReference } from '../../protocol/request.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';
import { diagnose } from '../failures.ts';
import { withHeartbeat } from '../monitor.ts';
import {
  awaitWriteSlot,
  destinationOf,
  noForge,
  reportOf,
  sharingRateLimit,
  type DeliveryParts,
} from './destination.ts';

/** Findings wait this many polls for others that are still coming, as from checks that have not ended. */
const MOST_GATHERING_POLLS = 5;
const MOST_REFUSALS = 10;
const TURN_POLL_MS = 5000;
const WAIT_FOR_PROVIDER = '1h';

/** What one poll works with. */
interface Poll {
  watch: Watch;
  turns: Turn[];
  /** The latest turn that was delivered to the pull request. */
  delivered: Turn;
  url: string;
  forge: Forge;
  repository: ForgeRepository;
  pull: PullRequest;
}

export function createWatchActivities(parts: DeliveryParts) {
  const { ledger, reconciler, monitor, branches, host } = parts;
  const signal = monitor.draining;

  /** For a watch that another Temporal client has started. Returns its thread. */
  async function beginWatch(input: WatchInput): Promise<string> {
    const { turnId, ...options } = parseOrRefuse(
      watchOptionsSchema.extend({ turnId: turnReference }),
      input,
      'watch input',
    );
    const turn = await ledger.turn(turnId);
    if (!turn) throw noSuchTurn(turnId);
    await openWatch(ledger, turn.threadId, { ...options, taskQueue: host.taskQueue });
    return turn.threadId;
  }

  async function pollWatch(threadId: string): Promise<WatchStep> {
    const known = await readWatch(ledger, threadId);
    if (!known) throw failure('ThreadNotFound', `Thread ${threadId} has been pruned.`);
    const delayMs = known.status === 'watching' ? await pollOrRecordFailure(known) : 0;
    const watch = (await readWatch(ledger, threadId)) ?? known;
    return watch.status === 'watching' ? { type: 'waiting', delayMs } : { type: 'ended', watch: watchSummaryOf(watch) };
  }

  async function pollOrRecordFailure(watch: Watch): Promise<number> {
    let intervalMs = TURN_POLL_MS;
    try {
      const turns = await turnsOf(ledger, watch.threadId);
      const delivered = withPullRequest(turns);
      const number = delivered?.delivery.delivered?.number;
      if (!delivered || !number) throw failure('DeliveryRefused', 'The thread has no pull request.');
      const thread = await branchOf(ledger, turns.at(-1) ?? delivered);
      const { url, forge } = await destinationOf(parts, thread.url);
      if (!forge) throw noForge(thread.url);
      intervalMs = forge.pollIntervalMs;
      const isBusy =
        (await startStoredRound(watch, turns)) ||
        turns.some((turn) => isRunning(turn) || turn.delivery.dueDelivery) ||
        (await redeliverRound(watch, turns));
      if (isBusy) return Math.min(intervalMs, TURN_POLL_MS);

      const repository = forge.open(signal);
      await sharingRateLimit(ledger, forge, async () =>
        actOnPull({ watch, turns, delivered, url, forge, repository, pull: await repository.pull(number) }),
      );
      return intervalMs;
    } catch (thrown) {
      if (!(thrown instanceof TurnFailure)) throw thrown;
      const error = diagnose(thrown, ledger.secrets);
      const { refusalsInARow } = await recordPollFailure(ledger, watch.threadId, error);
      if (refusalsInARow >= MOST_REFUSALS) await endWatch(ledger, watch.threadId, 'stopped', error);
      return Math.max(intervalMs, error.retryAt ? Date.parse(error.retryAt) - Date.now() : 0);
    }
  }

  /** Starts the latest round's turn if it is stored and not started. Says whether it did. */
  async function startStoredRound({ rounds, request, taskQueue }: Watch, turns: Turn[]): Promise<boolean> {
    const id = rounds.at(-1)?.turnId;
    if (!id || !request || turns.some((turn) => turn.id === id)) return false;
    await reconciler.start({ id, taskQueue, request, scheduling: {}, asker: { by: turns.at(-1)?.by } });
    return true;
  }

  /** A round whose work is done must not be wasted by an outage of the forge. Says whether it is being delivered again. */
  async function redeliverRound({ rounds, request, taskQueue }: Watch, turns: Turn[]): Promise<boolean> {
    const round = turns.at(-1);
    if (!request || !round || round.id !== rounds.at(-1)?.turnId || !round.sampling.step.result?.answered) return false;
    const { delivered, deliveryError } = round.delivery;
    if (delivered?.number || (deliveryError ?? round.lifecycle.error)?.code !== 'ForgeUnavailable') return false;
    await startDelivery(reconciler, await requestDelivery(ledger, round.id, { taskQueue }));
    return true;
  }

  async function actOnPull(poll: Poll): Promise<unknown> {
    const { watch, delivered, pull } = poll;
    const round = watch.request && poll.turns.find(({ id }) => id === watch.rounds.at(-1)?.turnId);
    if (pull.state !== delivered.delivery.pullState) await recordPullState(ledger, delivered.id, pull.state);
    if (round) await reportRound(poll, round);
    if (pull.state !== 'open') return endWatch(ledger, watch.threadId, pull.state);
    return round ? undefined : gatherFindings(poll);
  }

  async function gatherFindings(poll: Poll): Promise<unknown> {
    const { watch, turns, delivered, url, repository, pull } = poll;
    const { threadId, handled, gathering, rounds, maxRounds } = watch;
    const pushed = turns
      .flatMap(({ delivery }) => delivery.delivered ?? [])
      .filter(({ number }) => number === pull.number);
    const { branch = '', commit } = pushed.at(-1) ?? {};
    // A forge takes a moment to see a push, and until then shows the results of an older head.
    const isBehind = pull.head !== commit && (await branches.tipOf(url, branch, signal)) !== pull.head;
    const base = await branches.tipOf(url, pull.base, signal);
    if (isBehind || !base) return undefined;

    const isKnown = watch.merge?.head === pull.head && watch.merge.base === base;
    const merge = isKnown
      ? watch.merge
      : { head: pull.head, base, conflicts: await branches.conflictsOf(url, pull.head, base, signal) };
    const baseCommits = new Set([base, delivered.placement.current?.baseCommit ?? base]);
    const hasOwnClone = isClone(delivered.workspace);
    const { findings, hasPendingChecks } = await findingsOn(
      repository,
      pull,
      hasOwnClone ? [...baseCommits] : [base],
      handled,
    );
    const conflict = merge?.conflicts.length ? conflictFinding(pull, merge.conflicts) : undefined;
    if (conflict && hasOwnClone && !handled.includes(conflict.key)) findings.push(conflict);
    if (conflict && !hasOwnClone && !isKnown)
      await commentOnce(
        poll,
        `${threadId} ${conflict.key}`,
        `This conflicts with ${pull.base}. pawl merges the base only into its own clones, so that is left to you.`,
      );

    const keys = findings.map(({ key }) => key);
    const polls = (gathering?.polls ?? 0) + 1;
    const isSettled = keys.every((key) => gathering?.keys.includes(key)) && !hasPendingChecks;
    if (keys.length === 0 || (!isSettled && polls <= MOST_GATHERING_POLLS))
      return recordPoll(ledger, threadId, { merge, gathering: keys.length ? { keys, polls } : null });
    if (rounds.length < maxRounds) return startRound(poll, findings, branch);

    const why = `pawl stops following this pull request, because it has used its ${maxRounds} round(s). Still open: ${causesOf(findings)}.`;
    await commentOnce(poll, `${threadId} out of ${maxRounds}`, why);
    return endWatch(ledger, threadId, 'outOfRounds');
  }

  async function startRound({ watch, turns, repository }: Poll, findings: Finding[], branch: string): Promise<void> {
    const request = {
      resume: watch.threadId,
      prompt: await promptFor(repository, findings),
      ifBusy: 'queue',
      pr: true,
      branch,
      update: findings.some(({ type }) => type === 'conflict') || undefined,
      waitForProvider: turns.at(-1)?.lifecycle.settings?.waitForProvider ?? WAIT_FOR_PROVIDER,
    } as const;
    await startStoredRound(await beginRound(ledger, watch, request, findings), turns);
  }

  /** After a Fatal or an abort a person has to look, so the watch ends. */
  async function reportRound(poll: Poll, turn: Turn): Promise<void> {
    const { threadId, rounds } = poll.watch;
    const { delivered, pushPlan, deliveryError } = turn.delivery;
    const error = delivered?.number ? null : (deliveryError ?? turn.lifecycle.error);
    const isAborted = turn.lifecycle.status === 'aborted';
    const stop = isAborted
      ? turnError('InvalidRequest', `Turn ${turn.id} was aborted.`)
      : error?.code === 'Fatal'
        ? error
        : null;
    // An error's message may quote a provider or name a host, which is not for a pull request.
    const cause =
      error?.code === 'DeliveryRefused'
        ? `was not pushed. ${error.message.replace(/\.$/, '')}`
        : `failed with ${error?.code}`;
    const pushed = pushPlan && delivered ? `pushed ${delivered.commit.slice(0, 12)}` : 'changed nothing';
    const outcome = isAborted ? 'was aborted' : error ? cause : pushed;
    const causes = rounds.at(-1)?.causes.join(', ');
    const text = `Round ${rounds.length}, for ${causes}, ${outcome}.${stop ? ' pawl stops following this pull request.' : ''}`;
    await commentOnce(poll, turn.id, text, await reportOf(ledger, turn, delivered?.checked ?? false));
    await endRound(ledger, threadId, turn.id, outcome, stop);
  }

  async function commentOnce(
    { watch, forge, repository, pull }: Poll,
    ...comment: Parameters<typeof commentOf>
  ): Promise<void> {
    // Anyone can post a marker. An App's token has no account to ask for, but a pull request that pawl opened names it.
    const account =
      (await repository.account()) ?? (pull.body.includes(markerOf(watch.threadId)) ? pull.author : undefined);
    const isThere = async () =>
      (await repository.commentsOn(pull.number)).some(
        ({ author, body }) => (account === undefined || author === account) && body.includes(markerOf(comment[0])),
      );
    if (await isThere()) return;
    await awaitWriteSlot(ledger, forge, signal);
    // The wait may have been long, and no forge refuses a second comment.
    if (!(await isThere())) await repository.comment(pull.number, commentOf(...comment));
  }

  return {
    beginWatch,
    pollWatch: (threadId: string) => withHeartbeat(() => pollWatch(threadId)),
    stopWatch: async (threadId: string) => watchSummaryOf(await endWatch(ledger, threadId, 'stopped')),
  };
}

const causesOf = (findings: Finding[]) => findings.map(({ cause }) => cause).join(', ');
