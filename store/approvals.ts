import { createHash } from 'node:crypto';
import type { Client } from '@temporalio/client';
import type { Decision, Grant, Resolution } from '../protocol/approvals.ts';
import { parseDuration } from '../protocol/duration.ts';
import { turnError, UsageError } from '../protocol/errors.ts';
import type { EventBody } from '../protocol/events.ts';
import { summaryOf } from '../protocol/items.ts';
import { DECIDED_SIGNAL, type CallKey } from '../protocol/workflow.ts';
import { endCall } from './call-ends.ts';
import {
  callOf,
  parkingOf,
  readRow,
  rowsOf,
  waitOnCalls,
  writeRow,
  type CallResult,
  type Parking,
  type Row,
} from './call-rows.ts';
import { parkCall } from './ledger.ts';
import type { Store } from './store.ts';
import type { TurnTransaction } from './transaction.ts';
import { settingsOf } from './turn.ts';

const DEFAULT_TIMEOUT_MS = 3_600_000;
const MOST_GUARDIAN_REFUSALS = 3;

export const GUARDIAN = 'guardian';

export interface Ask extends Omit<Parking, 'approval' | 'agent'> {
  grant: Grant;
  reason: string;
}

/** A sub-agent's approvals also show in its root turn, which is the one that people follow. */
async function emitToBoth(tx: TurnTransaction, event: EventBody): Promise<void> {
  for (const each of new Set([tx, await tx.root()])) each.emit(event);
}

/** Parks a claimed call until it is answered, unless the thread has a standing answer to the same request. */
export async function requestApproval(
  tx: TurnTransaction,
  key: CallKey,
  { grant, reason, ...kept }: Ask,
): Promise<void> {
  const root = await tx.root();
  const { callId, tool } = callOf(await readRow(tx, key));
  const { reviewer = 'user', approvalTimeout = '' } = settingsOf(tx.turn);
  const expiresAt = tx.now + (parseDuration(approvalTimeout) ?? DEFAULT_TIMEOUT_MS);
  const approval = {
    id: `a${++root.turn.approvalCount}`,
    key: keyOf(tool, kept.input, grant),
    grant,
    reviewer,
    expiresAt,
  };
  await parkCall(tx, key, { ...kept, approval });
  const standing = root.turn.standingAnswers[approval.key];
  if (standing) {
    const { hosts, ...answer } = standing;
    await emitToBoth(tx, { type: 'ApprovalResolved', approvalId: approval.id, callId, ...answer });
    return carryOut(tx, await readRow(tx, key), answer);
  }

  const summary = summaryOf({ tool, payload: 'function', arguments: tx.encode(kept.input) });
  const request = {
    approvalId: approval.id,
    callId,
    tool,
    summary,
    reason,
    grant,
    reviewer,
    expiresAt: new Date(expiresAt).toISOString(),
  };
  root.turn.approvals.push({ request, turnId: tx.turn.id, key });
  if (root !== tx) await waitOnCalls(root);
  await emitToBoth(tx, { type: 'ApprovalRequested', ...request, input: kept.input });
}

/** The same hosts, or the same call with the same rights. How the model words or times it does not matter. */
function keyOf(tool: string, input: unknown, grant: Grant): string {
  const { cmd, workdir, tty } = input as { cmd?: unknown; workdir?: unknown; tty?: unknown };
  // On a terminal a command takes input, so it can do more than the same one without.
  const command = [cmd, workdir ?? '.', tty === true];
  const action = grant.type === 'network' ? [] : [tool, tool === 'exec_command' ? command : input];
  return createHash('sha256')
    .update(JSON.stringify([grant, action]))
    .digest('base64url')
    .slice(0, 22);
}

/** Settles a request of this turn. The first answer wins: false if this is not it. */
export async function resolveApproval(
  tx: TurnTransaction,
  approvalId: string,
  resolution: Resolution,
): Promise<boolean> {
  const root = await tx.root();
  const { approvals, standingAnswers } = root.turn;
  const pending = approvals.find(({ request, turnId }) => request.approvalId === approvalId && turnId === tx.turn.id);
  if (!pending) return false;
  approvals.splice(approvals.indexOf(pending), 1);
  if (root !== tx) await waitOnCalls(root);
  await emitToBoth(tx, { type: 'ApprovalResolved', approvalId, callId: pending.request.callId, ...resolution });
  const row = await readRow(tx, pending.key);
  const { grant } = pending.request;
  const hosts = grant.type === 'network' && resolution.decision === 'approved' ? grant.hosts : undefined;
  if (resolution.forThread) standingAnswers[parkingOf(row)?.approval?.key ?? ''] = { ...resolution, hosts };
  await carryOut(tx, row, resolution);
  return true;
}

/** An approved call can be claimed again. Any other ends here, without its host. */
async function carryOut(tx: TurnTransaction, row: Row, resolution: Resolution): Promise<void> {
  // Refusals count across sub-agents, or each new one would start afresh.
  const { turn } = await tx.root();
  const { decision, by, reason } = resolution;
  if (by === GUARDIAN) turn.guardianRefusals = decision === 'approved' ? 0 : turn.guardianRefusals + 1;
  if (decision === 'approved') {
    await writeRow(tx, row, { state: 'unclaimed' });
    return waitOnCalls(tx);
  }
  const because = reason ? ` Reason: ${reason}` : '';
  const ends: Record<typeof decision, Pick<CallResult, 'outcome' | 'text'>> = {
    denied: {
      outcome: 'declined',
      text: `The call was declined by ${by}.${because}\nDo not try to get the same effect another way.`,
    },
    unanswered: { outcome: 'rejected', text: `The call needed an approval, and got no answer.${because}` },
    cancelled: { outcome: 'aborted', text: 'Aborted: the turn ended while the call waited for an approval.' },
  };
  const isLast = by === GUARDIAN && turn.guardianRefusals >= MOST_GUARDIAN_REFUSALS;
  const message = `The guardian refused ${MOST_GUARDIAN_REFUSALS} calls in a row.${because} Reword the task, or resume it with --reviewer user.`;
  await endCall(tx, row, {
    ...ends[decision],
    executed: false,
    fatal: isLast ? turnError('GuardianDenied', message) : undefined,
  });
}

export async function cancelApprovals(tx: TurnTransaction): Promise<void> {
  for (const row of await rowsOf(tx).where('state', '=', 'parked').execute()) {
    const id = parkingOf(row)?.approval?.id;
    if (id) await resolveApproval(tx, id, { decision: 'cancelled', by: 'pawl' });
  }
}

/** A person's answer to a request of a turn or of its sub-agents. It is stored first, so it needs no worker. */
export async function decideApproval(
  store: Store,
  temporal: () => Promise<Client>,
  turnId: string,
  answer: Decision,
): Promise<void> {
  const { approvalId, decision, reason, forThread, by = 'a Temporal client' } = answer;
  const notPending = new UsageError(
    `Turn ${turnId} has no pending approval ${approvalId}: it is unknown, or already settled.`,
    'notFound',
  );
  if (by === GUARDIAN) throw new UsageError(`by: "${GUARDIAN}" is reserved.`);
  const turn = await store.turn(turnId);
  const root = turn?.parent ? await store.turn(turn.parent.rootId) : turn;
  const owner = root?.approvals.find(({ request }) => request.approvalId === approvalId)?.turnId;
  if (!owner) throw notPending;
  const client = await temporal();
  const resolution = { decision: decision === 'approve' ? 'approved' : 'denied', by, reason, forThread } as const;
  const isTaken = await store.update(owner, async (tx) => {
    // With no worker running, a request outlasts its timer.
    const pending = (await tx.root()).turn.approvals.find(({ request }) => request.approvalId === approvalId);
    if (pending && Date.parse(pending.request.expiresAt) <= tx.now)
      throw new UsageError(`Approval ${approvalId} expired at ${pending.request.expiresAt}.`, 'notFound');
    return resolveApproval(tx, approvalId, resolution);
  });
  if (!isTaken) throw notPending;
  await client.workflow.getHandle(owner).signal(DECIDED_SIGNAL, approvalId);
}
