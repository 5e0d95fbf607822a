import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallEnded, CallKey, CallStanding } from '../../protocol/workflow.ts';
import { claimLength, monotonicMs } from '../../sandbox/index.ts';
import { lostResult, readRow, requestApproval, resolveApproval, type TurnTransaction } from '../../store/index.ts';
import * as ledger from '../../store/ledger.ts';
import { deadline } from '../deadline.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';
import { timeLeftOf } from '../sampling/budget.ts';
import type { Job } from './attempt.ts';
import { HeldLease } from './held-lease.ts';
import { advance, type Reached } from './pipeline.ts';

const HEARTBEAT_MS = 1000;
const SETTLE_POLL_MS = 100;

const standingIn = (claim: ledger.Claim | undefined) => (claim && 'standing' in claim ? claim.standing : null);

/** Claims a call, takes it as far as it can go, and records that. Null if it is not this handler's to run. */
export function runTool(runtime: Runtime, turnId: string, key: CallKey): Promise<CallStanding | null> {
  const { store, config, workspaces, diffs } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: HEARTBEAT_MS, drain: runtime.graceOver }, async (signal) => {
    const owner = randomUUID();
    const leaseMs = claimLength(config.worker.lease_ms);
    const { claim, turn, askedAt, timeLeftMs } = await store.throughOutage(() => {
      const asked = monotonicMs();
      return store.update(turnId, async (tx) => ({
        claim: workspaces.has(tx.turn) ? await ledger.claimCall(tx, key, owner, leaseMs) : undefined,
        turn: tx.turn,
        askedAt: asked,
        timeLeftMs: timeLeftOf(tx.turn, tx.now),
      }));
    }, signal);
    if (claim?.state !== 'won') return standingIn(claim);

    const { call, parking } = claim;
    const lease = new HeldLease(store, { turnId, key, callId: call.callId, owner, leaseMs, askedAt });
    const timeUp = deadline(timeLeftMs);
    try {
      const job = { turn, key, call, parking, lease, signal: AbortSignal.any([signal, timeUp.signal]) };
      const reached = await advance(runtime, job);
      // However long the store is away, the result is kept for it.
      return await store.throughOutage(() => store.update(turnId, (tx) => record(tx, job, owner, reached)));
    } finally {
      timeUp.cancel();
      lease.release();
      diffs.schedule(turn.parent?.rootId ?? turnId);
    }
  });
}

async function record(
  tx: TurnTransaction,
  { key, call, lease }: Job,
  owner: string,
  reached: Reached,
): Promise<CallStanding | null> {
  if ('outcome' in reached) return ledger.finishCall(tx, key, reached);
  if ('lost' in reached) return ledger.finishCall(tx, key, lostResult(tx, call, reached.lost, lease.outputSoFar));
  const row = await readRow(tx, key);
  if (row.state === 'claimed' && row.owner === owner) {
    if ('ask' in reached) await requestApproval(tx, key, reached.ask);
    else await ledger.parkCall(tx, key, reached.park);
    if ('park' in reached && reached.park.agent)
      tx.emit({ type: 'AgentSpawned', callId: call.callId, agentTurnId: reached.park.agent.turnId });
  }
  return standingIn(await ledger.settleCall(tx, key));
}

/** Asks the ledger about a call that Temporal lost sight of, and waits while its handler lives. Null if it can be run. */
export function settleCall(runtime: Runtime, turnId: string, key: CallKey): Promise<CallStanding | null> {
  const { store, draining } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: HEARTBEAT_MS, drain: draining }, async (signal) => {
    for (let wait = SETTLE_POLL_MS; ; wait = Math.min(wait * 1.2, 500)) {
      const row = await store.throughOutage(() => store.update(turnId, (tx) => ledger.settleCall(tx, key)), signal);
      if (row.state !== 'claimed') return standingIn(row);
      await sleep(wait, undefined, { signal });
    }
  });
}

/** Ends the wait for an approval: one that still has no answer is refused. Returns the call's end, if it has one. */
export function closeApproval(
  { store }: Runtime,
  turnId: string,
  key: CallKey,
  approvalId: string,
): Promise<CallEnded | null> {
  return store.update(turnId, async (tx) => {
    await resolveApproval(tx, approvalId, { decision: 'unanswered', by: 'pawl' });
    const standing = standingIn(await ledger.settleCall(tx, key));
    return standing && 'outcome' in standing ? standing : null;
  });
}
