import type { CallEnded, CallKey, CallStanding } from '../protocol/workflow.ts';
import { announceCall, endCall, lostResult, touchFiles } from './call-ends.ts';
import {
  callOf,
  parkingOf,
  readRow,
  rejected,
  rowsOf,
  waitOnCalls,
  writeRow,
  type CallResult,
  type LedgerCall,
  type Parking,
  type Row,
} from './call-rows.ts';
import type { TurnTransaction } from './transaction.ts';
import { isLive } from './turn.ts';

export type Standing =
  | { state: 'unclaimed' }
  /** A handler has it, and its lease is alive. */
  | { state: 'claimed' }
  | { state: 'parked' | 'finished'; standing: CallStanding };

export type Claim = Standing | { state: 'won'; call: LedgerCall; parking?: Parking };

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

const finished = (standing: CallEnded) => ({ state: 'finished', standing }) as const;

/** Takes the sole right to run a call. Asking again as the same `owner` is safe, so an unsure commit can be repeated. */
export async function claimCall(tx: TurnTransaction, key: CallKey, owner: string, leaseMs: number): Promise<Claim> {
  const { turn, now } = tx;
  const row = await readRow(tx, key);
  const [call, parking] = [callOf(row), parkingOf(row)];
  if (row.state !== 'claimed' || row.owner !== owner) {
    const isFree = row.state === 'unclaimed' || (row.state === 'parked' && (await agentHasEnded(tx, parking)));
    if (!isFree) return standingOf(tx, row);
    if (!parking?.agent && (!isLive(turn) || turn.fatal)) return finished(await endCall(tx, row, NOT_RUN));
    if (row.claimed_at === null) announceCall(tx, call);
    if (parking?.approval && parking.deniedOutput !== undefined) {
      tx.emit({ type: 'EscalationAttempt', callId: call.callId, grant: parking.approval.grant });
    }
    if (!call.readOnly) await touchFiles(tx);
    tx.waitOn('tool');
  }
  await writeRow(tx, key, {
    state: 'claimed',
    owner,
    claimed_at: parking?.agent ? row.claimed_at : now,
    lease_until: now + leaseMs,
  });
  return { state: 'won', call, parking };
}

async function agentHasEnded({ db }: TurnTransaction, parking: Parking | undefined): Promise<boolean> {
  const agent =
    parking?.agent &&
    (await db.selectFrom('turns').select('status').where('id', '=', parking.agent.turnId).executeTakeFirst());
  return agent !== undefined && agent.status !== 'running';
}

/** Extends a claim and saves the output so far. False once the row has been fenced. */
export async function renewLease(
  tx: TurnTransaction,
  key: CallKey,
  lease: { owner: string; leaseMs: number; outputSoFar?: string },
): Promise<boolean> {
  const row = await readRow(tx, key);
  if (row.state !== 'claimed' || row.owner !== lease.owner) return false;
  const output = lease.outputSoFar === undefined ? {} : { output_so_far: tx.encode(lease.outputSoFar) };
  await writeRow(tx, key, { lease_until: tx.now + lease.leaseMs, ...output });
  return true;
}

/** Records the result of a claimed call. If the row was fenced meanwhile, that verdict stands. */
export async function finishCall(tx: TurnTransaction, key: CallKey, result: CallResult): Promise<CallEnded> {
  const row = await readRow(tx, key);
  return row.state === 'finished' ? (JSON.parse(row.result ?? '') as CallEnded) : endCall(tx, row, result);
}

/** Gives up a claim with nothing running. The call waits, with no lease, to be claimed again. */
export async function parkCall(tx: TurnTransaction, key: CallKey, parking: Parking): Promise<void> {
  await writeRow(tx, key, { state: 'parked', parking: tx.encode(parking), lease_until: null, output_so_far: null });
  await waitOnCalls(tx);
}

/** Where a call stands. One whose lease has lapsed is fenced, and lost. */
export async function settleCall(tx: TurnTransaction, key: CallKey): Promise<Standing> {
  return standingOf(tx, await readRow(tx, key));
}

/** Fences every call of the latest step that no live handler has. True if none is left open. */
export async function fenceCalls(tx: TurnTransaction): Promise<boolean> {
  let isQuiet = true;
  for (const row of await rowsOf(tx).where('state', '!=', 'finished').execute()) {
    if (row.state !== 'claimed') await endCall(tx, row, parkingOf(row)?.agent ? AGENT_STOPPED : NOT_RUN);
    else if ((await standingOf(tx, row)).state === 'claimed') isQuiet = false;
  }
  return isQuiet;
}

/** Answers the model's calls of the latest step that have not started, without running them. */
export async function rejectUnstarted(tx: TurnTransaction, reason: string): Promise<void> {
  for (const row of await rowsOf(tx).where('state', '=', 'unclaimed').execute()) {
    if (callOf(row).duty === 'setup') continue;
    await endCall(tx, row, rejected(reason));
  }
}

async function standingOf(tx: TurnTransaction, row: Row): Promise<Standing> {
  if (row.state === 'unclaimed') return { state: row.state };
  if (row.state === 'finished') return finished(JSON.parse(row.result ?? '') as CallEnded);
  const { approval, agent } = parkingOf(row) ?? {};
  if (row.state === 'parked' && agent) return { state: row.state, standing: { agent } };
  if (row.state === 'parked' && approval) {
    const { id, reviewer, expiresAt } = approval;
    return { state: row.state, standing: { approval: { id, reviewer, leftMs: Math.max(1, expiresAt - tx.now) } } };
  }
  if ((row.lease_until ?? 0) > tx.now) return { state: 'claimed' };
  const output = JSON.parse(row.output_so_far ?? '""') as string;
  return finished(await endCall(tx, row, lostResult(tx, callOf(row), 'its worker died or fell silent', output)));
}
