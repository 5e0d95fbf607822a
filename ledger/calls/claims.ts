// A side effect happens at most once because its call is claimed first, and a claim that lapses is never given again.
import {
  changesFiles,
  rejected,
  type CallOutcome,
  type CallResult,
  type RecordedCall,
  type SuspendedCall,
} from '../../protocol/calls.ts';
import { failure } from '../../protocol/errors.ts';
import { isAwaitingSetup } from '../../protocol/hosts.ts';
import type { CallEnded, CallKey, CallStatus } from '../../protocol/workflow.ts';
import { requestApproval, resolveApproval } from '../approvals.ts';
import type { Ledger, TurnTransaction } from '../ledger.ts';
import { touchFiles } from '../placement.ts';
import { timeLeftOf } from '../sampling/budget.ts';
import { isLive, type Turn } from '../turn.ts';
import { announceCall, endCall, lostResult } from './results.ts';
import { callOf, readRow, rowsOf, suspendCall, suspensionOf, writeRow, type CallRow } from './rows.ts';

const NOT_RUN: CallResult = {
  outcome: 'aborted',
  executed: false,
  text: 'Aborted: the turn ended before this call started. It was not run.',
};
const AGENT_STOPPED: CallResult = {
  outcome: 'aborted',
  executed: true,
  text: 'Aborted: the sub-agent was stopped. It may have done part of its work.',
};

/** One handler's right to run one call. */
export interface CallClaim {
  turnId: string;
  key: CallKey;
  owner: string;
  leaseMs: number;
}

export interface ClaimedCall {
  type: 'claimed';
  turn: Turn;
  call: RecordedCall;
  /** Set when the call has waited, and is claimed again. */
  suspended?: SuspendedCall;
  /** The hosts that were approved for the whole thread. */
  approvedHosts: string[];
  timeLeftMs: number;
}

/**
 * Takes the sole right to run a call, if the turn's files are `isHere`. Asking again as the same owner is safe, so an
 * unsure commit can be repeated.
 */
export function claimCall(
  ledger: Ledger,
  { turnId, key, owner, leaseMs }: CallClaim,
  isHere: (turn: Turn) => boolean,
): Promise<ClaimedCall | CallStatus> {
  return ledger.update(turnId, async (tx) => {
    const { turn, now } = tx;
    if (!isHere(turn)) return { type: 'unclaimed' };
    const row = await readRow(tx, key);
    const [call, suspended] = [callOf(row), suspensionOf(row)];
    if (!isHeldBy(row, owner)) {
      const isFree = row.state === 'unclaimed' || (row.state === 'parked' && (await hasAgentEnded(tx, suspended)));
      if (!isFree) return statusOf(tx, row);
      if (!suspended?.agent && (!isLive(turn) || turn.calls.fatal)) return ended(await endCall(tx, row, NOT_RUN));
      // An environment's setup runs only on files that await it, and nothing else does.
      if (isAwaitingSetup(turn.placement.current) !== (call.internal === 'environment')) return { type: 'unclaimed' };
      if (row.claimed_at === null) announceCall(tx, call);
      if (suspended?.approval && suspended.deniedOutput !== undefined) {
        tx.emit({ type: 'EscalationAttempt', callId: call.callId, grant: suspended.approval.grant });
      }
      if (changesFiles(call)) await touchFiles(tx);
      tx.waitOn('tool');
    }
    const claimed_at = suspended?.agent ? row.claimed_at : now;
    await writeRow(tx, key, { state: 'claimed', owner, claimed_at, lease_until: now + leaseMs });
    const { threadAnswers } = (await tx.root()).turn.approvals;
    const approvedHosts = Object.values(threadAnswers).flatMap(({ hosts }) => hosts ?? []);
    return { type: 'claimed', turn, call, suspended, approvedHosts, timeLeftMs: timeLeftOf(turn, now) };
  });
}

/** Extends a claim, saves the output so far, and passes what is new of it to followers. False once the row has been fenced. */
export function renewClaim(
  ledger: Ledger,
  { turnId, key, owner, leaseMs }: CallClaim,
  { soFar, delta }: { soFar?: string; delta?: string } = {},
): Promise<boolean> {
  return ledger.update(turnId, async (tx) => {
    const row = await readRow(tx, key);
    if (!isHeldBy(row, owner)) return false;
    await writeRow(tx, key, {
      lease_until: tx.now + leaseMs,
      ...(soFar !== undefined && { output_so_far: tx.encode(soFar) }),
    });
    if (delta) tx.emitDelta({ type: 'ToolOutputDelta', callId: callOf(row).callId, text: delta });
    return true;
  });
}

/** Records how far a claim took its call. If the row was fenced meanwhile, that verdict stands. */
export function recordCall(
  ledger: Ledger,
  { turnId, key, owner }: CallClaim,
  outcome: CallOutcome,
  outputSoFar = '',
): Promise<CallStatus> {
  return ledger.update(turnId, async (tx) => {
    const row = await readRow(tx, key);
    if (!isHeldBy(row, owner)) return statusOf(tx, row);
    switch (outcome.type) {
      case 'ended':
        return ended(await endCall(tx, row, outcome.result));
      case 'lost':
        return ended(await endCall(tx, row, lostResult(tx, callOf(row), outcome.cause, outputSoFar)));
      case 'needsApproval':
        await requestApproval(tx, row, outcome);
        return statusOf(tx, await readRow(tx, key));
      case 'spawnedAgent': {
        const { agent, suspended } = outcome;
        await suspendCall(tx, key, { ...suspended, agent });
        tx.emit({ type: 'AgentSpawned', callId: callOf(row).callId, agentTurnId: agent.turnId });
        return { type: 'awaitingAgent', agent };
      }
    }
  });
}

/** The status of a call that Temporal lost sight of. One whose lease has lapsed is fenced, and lost. */
export function settleCall(ledger: Ledger, turnId: string, key: CallKey): Promise<CallStatus> {
  return ledger.update(turnId, async (tx) => statusOf(tx, await readRow(tx, key)));
}

/** Ends the wait for an approval: one that still has no answer is refused. */
export function closeApproval(ledger: Ledger, turnId: string, key: CallKey, approvalId: string): Promise<CallStatus> {
  return ledger.update(turnId, async (tx) => {
    await resolveApproval(tx, approvalId, { decision: 'unanswered', by: 'pawl' });
    return statusOf(tx, await readRow(tx, key));
  });
}

/** Ends a suspended call without a claim, since the host that would claim it may be gone. */
export function endSuspendedCall(ledger: Ledger, turnId: string, key: CallKey, result: CallResult): Promise<CallEnded> {
  return ledger.update(turnId, async (tx) => {
    const row = await readRow(tx, key);
    return row.state === 'finished' ? resultOf(row) : endCall(tx, row, result);
  });
}

/** Fences every call of the latest step that no live handler has. True if none is left open. */
export async function fenceCalls(tx: TurnTransaction): Promise<boolean> {
  let isQuiet = true;
  for (const row of await rowsOf(tx).where('state', '!=', 'finished').execute()) {
    if (row.state !== 'claimed') await endCall(tx, row, suspensionOf(row)?.agent ? AGENT_STOPPED : NOT_RUN);
    else if ((await statusOf(tx, row)).type === 'running') isQuiet = false;
  }
  return isQuiet;
}

/** Ends an environment's setup that was due on one host and never started, when the next host has no need of it. */
export async function skipEnvironmentSetup(tx: TurnTransaction): Promise<void> {
  const due = tx.turn.calls.dueEnvironmentSetup;
  const text = 'It was not run, because the turn moved to a host that did not need it.';
  if (due) await endCall(tx, await readRow(tx, due.key), { outcome: 'completed', executed: false, text });
}

/** Answers the model's calls of the latest step that have not started, without running them. */
export async function rejectUnstarted(tx: TurnTransaction, reason: string): Promise<void> {
  for (const row of await rowsOf(tx).where('state', '=', 'unclaimed').execute()) {
    if (callOf(row).internal === 'setup') continue;
    await endCall(tx, row, rejected(reason));
  }
}

async function statusOf(tx: TurnTransaction, row: CallRow): Promise<CallStatus> {
  switch (row.state) {
    case 'unclaimed':
      return { type: 'unclaimed' };
    case 'finished':
      return ended(resultOf(row));
    case 'parked': {
      const { approval, agent } = suspensionOf(row) ?? {};
      if (agent) return { type: 'awaitingAgent', agent };
      if (!approval) throw failure('Fatal', `A call of turn ${tx.turn.id} is suspended, and waits for nothing.`);
      const { id, reviewer, expiresAt } = approval;
      return { type: 'awaitingApproval', approval: { id, reviewer, leftMs: Math.max(1, expiresAt - tx.now) } };
    }
    case 'claimed': {
      if ((row.lease_until ?? 0) > tx.now) return { type: 'running' };
      const output = JSON.parse(row.output_so_far ?? '""') as string;
      return ended(await endCall(tx, row, lostResult(tx, callOf(row), 'its worker died or fell silent', output)));
    }
  }
}

async function hasAgentEnded({ db }: TurnTransaction, suspended: SuspendedCall | undefined): Promise<boolean> {
  const agent =
    suspended?.agent &&
    (await db.selectFrom('turns').select('status').where('id', '=', suspended.agent.turnId).executeTakeFirst());
  return agent !== undefined && agent.status !== 'running';
}

const isHeldBy = (row: CallRow, owner: string) => row.state === 'claimed' && row.owner === owner;
const resultOf = (row: CallRow) => JSON.parse(row.result ?? '') as CallEnded;
const ended = (end: CallEnded): CallStatus => ({ type: 'ended', ...end });
