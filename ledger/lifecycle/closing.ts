import { setTimeout as sleep } from 'node:timers/promises';
import { describeGaps } from '../../protocol/diffs.ts';
import { failure, TurnStopped } from '../../protocol/errors.ts';
import type { AbortReason, Envelope } from '../../protocol/events.ts';
import { claimLength } from '../../protocol/hosts.ts';
import { runtimeNote } from '../../protocol/items.ts';
import { readAnswer } from '../../protocol/output-schema.ts';
import { headOf } from '../../protocol/text.ts';
import type { Ending } from '../../protocol/workflow.ts';
import { cancelApprovals } from '../approvals.ts';
import { fenceCalls } from '../calls/claims.ts';
import { forgetSessions, reportSessions } from '../calls/results.ts';
import { cancelDelivery, deliverBeforeEnd, markChecked } from '../delivery/claims.ts';
import { readDiff, TURN_DIFF_BYTES } from '../diffs.ts';
import { recordSpend } from '../fleet.ts';
import { absenceOf } from '../hosts.ts';
import { closeInbox, queueMessage, steeringIn } from '../inbox.ts';
import type { Ledger, TurnTransaction } from '../ledger.ts';
import { releaseSlot, touchFiles } from '../placement.ts';
import { agentsOf } from '../queries.ts';
import { DELTAS, lastAnswerOf, readEnvelope } from '../rollout.ts';
import { clearPause } from '../sampling/steps.ts';
import { isLive, isRunning, rootIdOf, type Turn } from '../turn.ts';
import { startTurn } from './opening.ts';

const HOST_PATIENCE_MS = 60_000;
/** What a supervisor gets to end a turn's processes, once their lease has lapsed. */
const KILL_MS = 1000;
/** The default, for a placement that does not say. */
const RELEASED_LEASE_MS = 5000;

const ABORT_MARKER = `<turn_aborted>
The previous turn was cut short before it finished. Its commands were stopped, and tools may have partly run.
Check the state of the workspace before you rely on their effects or repeat them.
</turn_aborted>`;

/** Decides that the answer of `step` ends the turn, unless a check has objected or a message has come in. After this none is accepted. */
export function concludeTurn(ledger: Ledger, turnId: string, step: number): Promise<boolean> {
  return ledger.update(turnId, async (tx) => {
    if (!isLive(tx.turn)) return true;
    const { number, result } = tx.turn.sampling.step;
    if (number !== step || !result?.answered || steeringIn(tx.turn).length) return false;
    tx.edit('lifecycle').closing = { ending: { type: 'answered' }, at: tx.now };
    await deliverBeforeEnd(tx);
    return true;
  });
}

/** Signals the running work of the turn and its sub-agents, wherever it is, and lets nothing new start. */
export async function stopTurn(ledger: Ledger, turnId: string, reason: AbortReason, by?: string): Promise<void> {
  const agents = await ledger.update(turnId, (tx) => {
    if (isLive(tx.turn) || (isRunning(tx.turn) && tx.turn.delivery.dueDelivery)) {
      if (!tx.turn.lifecycle.abortReason)
        Object.assign(tx.edit('lifecycle'), { abortReason: reason, abortedBy: by ?? null });
      tx.wakeWatchers();
    }
    return runningAgents(tx);
  });
  // Each in a transaction of its own, since a sub-agent's lock is only ever taken before its root's.
  await Promise.all(agents.map((agent) => stopTurn(ledger, agent, reason, by)));
}

/**
 * Ends a turn, from any process. Only the first call decides how, and a stop before it overrules it. It waits until every
 * call has its output, which on a silent host takes one lease, and for the host's part if the host is there to do it.
 */
export async function closeTurn(ledger: Ledger, turnId: string, ending: Ending): Promise<Envelope> {
  const forAgents: Ending = ending.type === 'aborted' ? ending : { type: 'aborted', reason: 'interrupted' };
  await repeatUntil(ledger, turnId, async () => {
    const { isClosed = false, agents = [] } = await ledger.update(turnId, (tx) => tryToClose(tx, ending));
    await Promise.all(agents.map((agent) => closeTurn(ledger, agent, forAgents)));
    return isClosed;
  });
  return readEnvelope(ledger, turnId);
}

/** Tries again whenever the turn has changed, and now and then for what no change tells, such as a lapsed lease. */
async function repeatUntil(
  ledger: Ledger,
  turnId: string,
  isDone: () => Promise<boolean>,
  signal?: AbortSignal,
): Promise<void> {
  let wake = () => {};
  const unwatch = (['events', 'control'] as const).map((topic) => ledger.watch({ topic, turnId }, () => wake()));
  try {
    for (let wait = 50; ; wait = Math.min(wait * 2, 250)) {
      const changed = new Promise<void>((resolve) => (wake = resolve));
      if (await isDone()) return;
      await Promise.race([changed, sleep(wait, undefined, { signal })]);
    }
  } finally {
    for (const end of unwatch) end();
  }
}

/** For a turn that delivers: waits until its processes are gone and its last diff is stored, and frees its slot. */
export async function settleFiles(ledger: Ledger, turnId: string, signal: AbortSignal): Promise<void> {
  const trySettling = async (tx: TurnTransaction) => {
    const { closing, abortReason } = tx.turn.lifecycle;
    if (!isRunning(tx.turn)) return true;
    if (abortReason || !closing) throw new TurnStopped();
    if (await awaitsHost(tx, closing)) return false;
    if (tx.turn.lifecycle.closing?.ending.type !== 'answered') cancelDelivery(tx);
    releaseSlot(tx);
    tx.waitOn('tool');
    return true;
  };
  await repeatUntil(ledger, turnId, () => ledger.update(turnId, trySettling), signal);
}

async function tryToClose(tx: TurnTransaction, ending: Ending): Promise<{ isClosed?: true; agents?: string[] }> {
  if (!isRunning(tx.turn)) return { isClosed: true };
  const lifecycle = tx.edit('lifecycle');
  const { abortReason: reason } = lifecycle;
  if (!lifecycle.closing) tx.wakeWatchers();
  const decided: Ending = reason ? { type: 'aborted', reason } : ending;
  // An answer is no success while its delivery is due.
  if (lifecycle.closing?.ending.type === 'answered' && tx.turn.delivery.dueDelivery)
    lifecycle.closing = { ...lifecycle.closing, ending: decided };
  const closing = (lifecycle.closing ??= { ending: decided, at: tx.now });

  const agents = await runningAgents(tx);
  if (agents.length) return { agents };
  await cancelApprovals(tx);
  if (!cancelDelivery(tx) || !(await fenceCalls(tx)) || (await awaitsHost(tx, closing))) return {};
  await writeEnd(tx, (lifecycle.closing ?? closing).ending);
  return { isClosed: true };
}

async function runningAgents(tx: TurnTransaction): Promise<string[]> {
  const family = await agentsOf(tx, rootIdOf(tx.turn));
  return family.filter((agent) => agent.parent?.turnId === tx.turn.id && isRunning(agent)).map(({ id }) => id);
}

/** Asks the host to stop the turn's processes and take its last diff. True while that is worth waiting for. */
async function awaitsHost(tx: TurnTransaction, closing: NonNullable<Turn['lifecycle']['closing']>): Promise<boolean> {
  const { current, startingOn, revision, startRevision } = tx.turn.placement;
  const host = startingOn ?? current;
  const hasServers = startingOn !== null || current?.hasMcpServers;
  if (!host || (revision === startRevision && !hasServers) || closing.host === 'done') return false;
  if (!closing.host) tx.wakeWatchers();
  tx.edit('lifecycle').closing = { ...closing, host: 'asked' };

  const { hostQueue, leaseMs = RELEASED_LEASE_MS } = host;
  const absence = await absenceOf(tx, hostQueue, tx.now);
  if (absence === undefined) return false;
  if (tx.now - closing.at >= HOST_PATIENCE_MS + claimLength(leaseMs)) {
    if (absence === 0 && revision > startRevision) await missLastDiff(tx, 'it did not answer within a minute');
    return false;
  }
  // A frozen host's supervisor ends its processes a little after the host counts as away. Any command may have left some.
  return absence <= claimLength(leaseMs) - leaseMs + KILL_MS;
}

/** A live host could not take the last diff. Without it a success would seem to have changed less than it did. */
async function missLastDiff(tx: TurnTransaction, cause: string): Promise<void> {
  const lifecycle = tx.edit('lifecycle');
  if (tx.turn.parent || !lifecycle.closing) return;
  // Makes the saved diff and checkpoint stale, also if no call has run since.
  await touchFiles(tx);
  const message = `The host could not take the turn's last diff, so the diff and the changed files may be incomplete. The work is in the workspace: check the host's disk, and resume. Cause: ${cause}`;
  if (lifecycle.closing.ending.type !== 'answered') return void tx.warnOnce(message);
  lifecycle.closing = { ...lifecycle.closing, ending: { type: 'failed', error: failure('Io', message).error } };
}

/** The host's answer to that, with the sessions that it stopped and those that had ended by themselves. */
export function recordHostCleanup(
  ledger: Ledger,
  turnId: string,
  sessions: { stopped: number[]; exited: number[] },
  diffProblem?: string,
  check: { warning?: string; holds?: boolean } = {},
): Promise<void> {
  return ledger.update(turnId, async (tx) => {
    const lifecycle = tx.edit('lifecycle');
    if (lifecycle.closing?.host !== 'asked') return;
    lifecycle.closing = { ...lifecycle.closing, host: 'done' };
    tx.wakeWatchers();
    forgetSessions(tx, sessions.exited);
    reportSessions(tx, sessions.stopped, 'was still running when the turn ended, and was stopped');
    if (check.warning) tx.warnOnce(check.warning);
    if (check.holds) markChecked(tx);
    if (diffProblem) await missLastDiff(tx, diffProblem);
  });
}

async function writeEnd(tx: TurnTransaction, ending: Ending): Promise<void> {
  const { turn } = tx;
  const lifecycle = tx.edit('lifecycle');
  await startTurn(tx);
  reportSessions(tx, turn.calls.sessions, 'was lost with its worker');
  if (ending.type === 'aborted') queueMessage(tx, runtimeNote(ABORT_MARKER));
  closeInbox(tx);
  const changedFiles = await emitDiff(tx);

  const { usage } = turn.sampling;
  if (ending.type === 'aborted') {
    lifecycle.status = 'aborted';
    tx.emit({
      type: 'TurnAborted',
      reason: lifecycle.abortReason ?? ending.reason,
      usage,
      changedFiles,
      by: lifecycle.abortedBy ?? undefined,
    });
  } else {
    const error = (lifecycle.error = ending.type === 'failed' ? ending.error : null);
    lifecycle.status = error ? 'failed' : 'completed';
    if (error) tx.emit({ type: 'Error', error });
    const lastAgentMessage = await lastAnswerOf(tx, turn.id);
    const baseCommit = turn.placement.current?.baseCommit ?? null;
    const output = lifecycle.settings?.outputSchema && !error ? readAnswer(lastAgentMessage ?? '')?.value : undefined;
    const delivery = turn.delivery.delivered ?? undefined;
    tx.emit({ type: 'TurnComplete', lastAgentMessage, output, usage, baseCommit, changedFiles, delivery, error });
  }

  lifecycle.closing = null;
  releaseSlot(tx);
  clearPause(tx);
  tx.waitOn(null);
  tx.wakeWatchers();
  await tx.db.deleteFrom('events').where('turn_id', '=', turn.id).where('type', 'in', DELTAS).execute();
  await recordSpend(tx);
}

async function emitDiff(tx: TurnTransaction): Promise<string[]> {
  const { revision, startRevision } = tx.turn.placement;
  const saved = await readDiff(tx, tx.turn.id);
  const whole = saved?.patch.toString('utf8', 0, TURN_DIFF_BYTES + 4) ?? '';
  const diff = headOf(whole, TURN_DIFF_BYTES);
  const truncated = diff.length < whole.length || (saved?.truncated ?? false);
  if (saved && !tx.turn.parent) for (const message of describeGaps(saved.gaps)) tx.warnOnce(message);
  tx.emit({ type: 'TurnDiff', diff, truncated, stale: (saved?.revision ?? startRevision) < revision, ...saved?.gaps });
  return saved?.changedFiles ?? [];
}
