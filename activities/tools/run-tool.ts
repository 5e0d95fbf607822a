import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallEnded, CallKey } from '../../protocol/workflow.ts';
import * as ledger from '../../store/ledger.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';
import { deadline, timeLeftOf } from '../sampling/budget.ts';
import { attempt } from './attempt.ts';
import { claimLength, HeldLease } from './lease.ts';
import { monotonicMs } from './tool.ts';
import { validate } from './validate.ts';

const HEARTBEAT_MS = 1000;
const SETTLE_POLL_MS = 100;

/** The one path of every call: claim, validate, attempt, record. Null if another handler or host has the call. */
export function runTool(runtime: Runtime, turnId: string, key: CallKey): Promise<CallEnded | null> {
  const { store, config, toolbox, workspaces } = runtime;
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
    if (claim?.state !== 'won') return claim?.state === 'finished' ? claim.ended : null;

    const { call } = claim;
    const lease = new HeldLease(store, { turnId, key, callId: call.callId, owner, leaseMs, askedAt });
    const timeUp = deadline(timeLeftMs);
    try {
      const valid = validate(call, toolbox);
      const result =
        'outcome' in valid
          ? valid
          : await attempt(valid, {
              signal: AbortSignal.any([signal, timeUp.signal]),
              lease,
              leaseMs,
              sandbox: workspaces.policyOf(turn),
            });
      // However long the store is away, the result is kept for it.
      return await store.throughOutage(() =>
        store.update(turnId, (tx) =>
          ledger.finishCall(
            tx,
            key,
            'lost' in result ? ledger.lostResult(tx, call, result.lost, lease.outputSoFar) : result,
          ),
        ),
      );
    } finally {
      timeUp.cancel();
      lease.release();
      runtime.diffs.schedule(turnId);
    }
  });
}

/** Asks the ledger about a call that Temporal lost sight of, and waits while its handler lives. Null if it never ran. */
export function settleCall(runtime: Runtime, turnId: string, key: CallKey): Promise<CallEnded | null> {
  const { store, draining } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: HEARTBEAT_MS, drain: draining }, async (signal) => {
    for (let wait = SETTLE_POLL_MS; ; wait = Math.min(wait * 1.2, 500)) {
      const row = await store.throughOutage(() => store.update(turnId, (tx) => ledger.settleCall(tx, key)), signal);
      if (row.state !== 'claimed') return row.state === 'finished' ? row.ended : null;
      await sleep(wait, undefined, { signal });
    }
  });
}
