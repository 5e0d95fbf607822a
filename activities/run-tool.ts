import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  claimCall,
  filesOf,
  lastAnswerOf,
  readAgentResult,
  recordCall,
  rootIdOf,
  settingsOf,
  settleCall,
  type CallClaim,
  type ClaimedCall,
  type Ledger,
} from '../ledger/index.ts';
import { claimLength, type TurnFiles } from '../protocol/hosts.ts';
import { encodeCallStatus, type CallKey, type CallStatus, type CallStatusPayload } from '../protocol/workflow.ts';
import { monotonicMs, type Sandbox } from '../sandbox/index.ts';
import { runCall, type Job, type Toolbox } from '../tools/index.ts';
import type { Workspaces } from '../workspace/index.ts';
import type { CheckWatch } from './host/check-watch.ts';
import type { DiffSaver } from './host/diff-saver.ts';
import { CallLease } from './host/leases.ts';
import { withDeadline, type ActivityMonitor } from './monitor.ts';
import { runSetup } from './run-setup.ts';

const SETTLE_POLL_MS = 100;

export interface ToolParts {
  ledger: Ledger;
  monitor: ActivityMonitor;
  toolbox: Toolbox;
  sandbox: Sandbox;
  workspaces: Workspaces;
  diffs: DiffSaver;
  checks: CheckWatch;
  leaseMs: number;
}

/** Claims a call, takes it as far as it can go, and records that. Null if it is not this handler's to run. */
export function createRunTool({ ledger, monitor, toolbox, sandbox, workspaces, diffs, checks, leaseMs }: ToolParts) {
  // A worker that was restarted without the turn's environment must not run its calls under other rules.
  const canRun = (files: TurnFiles) =>
    workspaces.has(files) && workspaces.environments.allows(files.environment, files.workspace);

  async function claimRunAndRecord(claim: CallClaim, signal: AbortSignal): Promise<CallStatus> {
    let askedAt = 0;
    const claimed = await ledger.throughOutage(() => {
      askedAt = monotonicMs();
      return claimCall(ledger, claim, (turn) => canRun(filesOf(turn)));
    }, signal);
    if (claimed.type !== 'claimed') return claimed;

    const lease = new CallLease(ledger, claim, askedAt);
    try {
      const outcome = await withDeadline(claimed.timeLeftMs, signal, async (stop) => {
        const job = { ...(await jobOf(claimed, claim.key, lease)), signal: stop };
        const { turn, call } = claimed;
        if (call.internal === 'environment') return runSetup({ toolbox, sandbox, workspaces }, filesOf(turn), job);
        return call.internal === 'check' ? checks.around(turn, () => runCall(toolbox, job)) : runCall(toolbox, job);
      });
      // However long the store is away, the result is kept for it.
      return await ledger.throughOutage(() => recordCall(ledger, claim, outcome, lease.outputSoFar));
    } finally {
      lease.release();
      diffs.schedule(rootIdOf(claimed.turn));
    }
  }

  async function jobOf(
    { turn, call, suspended, approvedHosts }: ClaimedCall,
    { step, position }: CallKey,
    lease: CallLease,
  ): Promise<Omit<Job, 'signal'>> {
    const lastAnswer = () => ledger.throughOutage(() => lastAnswerOf(ledger, turn.id));
    return {
      call,
      suspended,
      approvedHosts,
      lease,
      turnId: turn.id,
      threadId: turn.threadId,
      idempotencyKey: [turn.threadUid, turn.ordinal, step, position].join(':'),
      openSessions: turn.calls.sessions,
      settings: settingsOf(turn),
      sandbox: workspaces.policyOf(filesOf(turn), settingsOf(turn).sandbox),
      progress: (output) => lease.report(output),
      agentResult: suspended?.agent && (await readAgentResult(ledger, suspended.agent.turnId)),
      answer:
        call.internal === 'stop' ? { text: await lastAnswer(), isRepair: turn.calls.checkRepairs > 0 } : undefined,
    };
  }

  return async (turnId: string, key: CallKey): Promise<CallStatusPayload> => {
    const claim = { turnId, key, owner: randomUUID(), leaseMs: claimLength(leaseMs) };
    const options = { hasGrace: true, isLeased: true, watchesWorkflow: true };
    return encodeCallStatus(await monitor.run(turnId, (signal) => claimRunAndRecord(claim, signal), options));
  };
}

/** Asks the ledger about a call that Temporal lost sight of, and waits while its handler lives. Null if it can be run. */
export function createSettleCall({ ledger, monitor }: Pick<ToolParts, 'ledger' | 'monitor'>) {
  return (turnId: string, key: CallKey): Promise<CallStatusPayload> =>
    monitor.run(turnId, async (signal) => {
      for (let wait = SETTLE_POLL_MS; ; wait = Math.min(wait * 1.2, 500)) {
        const status = await ledger.throughOutage(() => settleCall(ledger, turnId, key), signal);
        if (status.type !== 'running') return encodeCallStatus(status);
        await sleep(wait, undefined, { signal });
      }
    });
}
