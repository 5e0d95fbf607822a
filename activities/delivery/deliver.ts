// One attempt at a delivery: look up what has happened, and do only what is missing.

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { commitMessageOf, markerOf, pullBodyOf, titleOf, type ForgeRepository } from '../../forge/index.ts';
import {
  branchOf,
  changeUpTo,
  claimDelivery,
  completeDelivery,
  recordDelivery,
  recordPushPlan,
  releaseDelivery,
  renewDelivery,
  settleFiles,
  startWatch,
  turnsOf,
  withPullRequest,
  type DeliveryClaim,
  type Turn,
} from '../../ledger/index.ts';
import { failure, TurnFailure, TurnStopped } from '../../protocol/errors.ts';
import { claimLength } from '../../protocol/hosts.ts';
import { defaultBranchOf, trailersOf } from '../../workspace/index.ts';
import { activityFailure, diagnose } from '../failures.ts';
import { withHeartbeat } from '../monitor.ts';
import {
  awaitWriteSlot,
  destinationOf,
  noForge,
  reportOf,
  sharingRateLimit,
  type DeliveryParts,
} from './destination.ts';

const BUSY_POLL_MS = 250;
const LONGEST_PAUSE_MS = 5 * 60_000;

export function createDeliverTurn(parts: DeliveryParts) {
  const { ledger, reconciler, monitor, branches } = parts;

  async function deliver(turn: Turn, claim: DeliveryClaim, signal: AbortSignal): Promise<void> {
    const { dueDelivery: wanted, pushPlan, isChecked } = turn.delivery;
    if (!wanted) return;
    const { threadId } = turn;
    const change = await changeUpTo(ledger, turn);
    const thread = await branchOf(ledger, turn, wanted.branch);
    const branch = wanted.branch ?? thread.plan?.branch ?? defaultBranchOf(threadId);
    const { url, forge } = await destinationOf(parts, thread.url);
    if (wanted.pr && !forge) throw noForge(thread.url);

    await sharingRateLimit(ledger, forge, async () => {
      const repository = forge?.open(signal);
      const existing = repository && (await openPullOf(repository, turn, branch));
      const report = await reportOf(ledger, turn, false);
      const isFirst = thread.shared.every((state) => state.type === 'pushed' && !state.isCertain);
      const pushed = await branches.push(
        url,
        {
          thread,
          change,
          branch,
          base: wanted.base,
          message: commitMessageOf(report, trailersOf(threadId, turn.id), isFirst ? wanted.title : undefined),
          signed: pushPlan?.branch === branch ? pushPlan : { author: parts.author, at: wanted.at, commits: [] },
          protectedPaths: forge?.protectedPaths,
          secrets: ledger.secrets,
          beforePush: (plan) => recordPushPlan(ledger, claim, plan),
        },
        signal,
      );
      if (!pushed) return;

      const checked = isChecked && pushed.isExact;
      const record = (pull?: { url: string; number: number }) =>
        recordDelivery(ledger, claim, {
          branch,
          commit: pushed.commit,
          url: pull?.url ?? null,
          number: pull?.number ?? null,
          checked,
          by: wanted.by,
        });
      await record(existing);
      if (forge && repository && wanted.pr && !existing) {
        const template = await branches.templateOf(url, pushed.base, signal);
        const body = pullBodyOf(
          { ...report, check: report.check && { ...report.check, isExact: checked } },
          threadId,
          template,
        );
        await awaitWriteSlot(ledger, forge, signal);
        const title = wanted.title ?? titleOf(report);
        await record(
          await repository.openPull({ branch, base: pushed.base, title, body, draft: wanted.draft ?? false }),
        );
      }
      if (wanted.watch) await startWatch(ledger, reconciler, threadId, wanted);
    });
  }

  /** A closed pull request from a branch of the same name may be an earlier thread's. The thread's own stays closed. */
  async function openPullOf(repository: ForgeRepository, { threadId }: Turn, branch: string) {
    const turns = await turnsOf(ledger, threadId);
    const known = withPullRequest(turns)?.delivery.delivered;
    const pulls =
      known?.number && known.branch === branch
        ? [await repository.pull(known.number)]
        : await repository.pullsFrom(branch);
    const commits = turns.flatMap(({ delivery }) => delivery.pushPlan?.commits ?? []);
    const open = pulls.find(({ state }) => state === 'open');
    const ended = pulls.find(
      ({ number, body, head }) =>
        number === known?.number || body.includes(markerOf(threadId)) || commits.includes(head),
    );
    if (open || !ended) return open;
    throw failure(
      'DeliveryRefused',
      `The pull request ${ended.url} is ${ended.state}, and stays so. To deliver the thread anew, name another branch with --branch.`,
    );
  }

  /** The signal fires when the turn is aborted, when the claim cannot be renewed in time, and on a shutdown. */
  async function whileClaimed(claim: DeliveryClaim, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const stop = new AbortController();
    const lapse = setTimeout(
      () => stop.abort(failure('Io', 'The store did not answer during the delivery.')),
      parts.leaseMs,
    );
    const renew = () =>
      void renewDelivery(ledger, claim).then(
        (isHeld) => (isHeld ? lapse.refresh() : stop.abort(new TurnStopped())),
        () => {},
      );
    const timer = setInterval(renew, parts.leaseMs / 5);
    const unwatch = ledger.watch({ topic: 'control', turnId: claim.turnId }, renew);
    try {
      await work(AbortSignal.any([stop.signal, monitor.draining]));
    } catch (error) {
      await releaseDelivery(ledger, claim);
      throw stop.signal.reason ?? error;
    } finally {
      clearInterval(timer);
      clearTimeout(lapse);
      unwatch();
    }
    await completeDelivery(ledger, claim);
  }

  async function claimAndDeliver(turnId: string): Promise<void> {
    const claim = { turnId, owner: randomUUID(), leaseMs: claimLength(parts.leaseMs) };
    await ledger.throughOutage(() => settleFiles(ledger, turnId, monitor.draining));
    for (; ; await sleep(BUSY_POLL_MS, undefined, { signal: monitor.draining })) {
      const claimed = await ledger.throughOutage(() => claimDelivery(ledger, claim));
      if (claimed.type === 'ended') return;
      if (claimed.type === 'claimed') return whileClaimed(claim, (signal) => deliver(claimed.turn, claim, signal));
    }
  }

  return (turnId: string): Promise<void> =>
    withHeartbeat(() => claimAndDeliver(turnId)).catch((thrown: unknown) => {
      if (!(thrown instanceof TurnFailure && thrown.error.retryAt)) throw thrown;
      const delayMs = Math.max(200, Date.parse(thrown.error.retryAt) - Date.now());
      throw activityFailure(diagnose(thrown, ledger.secrets), { retry: delayMs <= LONGEST_PAUSE_MS, delayMs });
    });
}
