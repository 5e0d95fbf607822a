import { createHash } from 'node:crypto';
import { GUARDIAN, type ApprovalRequest, type Decision, type Grant, type Resolution } from '../protocol/approvals.ts';
import { summaryOf } from '../protocol/call-summary.ts';
import type { CallOutcome, CallResult } from '../protocol/calls.ts';
import { parseDuration } from '../protocol/duration.ts';
import { turnError, UsageError } from '../protocol/errors.ts';
import type { EventBody } from '../protocol/events.ts';
import type { TokenReport } from '../protocol/sampling.ts';
import { endCall } from './calls/results.ts';
import {
  callOf,
  readRow,
  rowsOf,
  suspendCall,
  suspensionOf,
  waitOnCalls,
  writeRow,
  type CallRow,
} from './calls/rows.ts';
import type { Ledger, TurnTransaction } from './ledger.ts';
import { recordTokens } from './sampling/budget.ts';
import { assertLive, isRunning, settingsOf, type Turn } from './turn.ts';

const DEFAULT_TIMEOUT_MS = 3_600_000;
const MOST_GUARDIAN_REFUSALS = 3;

/** Suspends a claimed call until it is answered, unless the thread has an answer to the same request. */
export async function requestApproval(
  tx: TurnTransaction,
  row: CallRow,
  { grant, reason, suspended }: Extract<CallOutcome, { type: 'needsApproval' }>,
): Promise<void> {
  const root = await tx.root();
  const approvals = root.edit('approvals');
  const key = { step: row.step, position: row.position };
  const { callId, tool } = callOf(row);
  const { input } = suspended;
  const { reviewer = 'user', approvalTimeout = '' } = settingsOf(tx.turn);
  const expiresAt = tx.now + (parseDuration(approvalTimeout) ?? DEFAULT_TIMEOUT_MS);
  const approval = { id: `a${++approvals.approvalCount}`, key: keyOf(tool, input, grant), grant, reviewer, expiresAt };
  await suspendCall(tx, key, { ...suspended, approval });

  const known = approvals.threadAnswers[approval.key];
  if (known) {
    const { hosts, ...answer } = known;
    await emitToBoth(tx, { type: 'ApprovalResolved', approvalId: approval.id, callId, ...answer });
    return applyResolution(tx, await readRow(tx, key), answer);
  }
  const summary = summaryOf({ tool, payload: 'function', arguments: tx.encode(input) });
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
  approvals.pending = [...approvals.pending, { request, turnId: tx.turn.id, key }];
  if (root !== tx) await waitOnCalls(root);
  await emitToBoth(tx, { type: 'ApprovalRequested', ...request, input, deniedOutput: suspended.deniedOutput });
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

const pendingIn = (root: Turn | undefined, approvalId: string) =>
  root?.approvals.pending.find(({ request }) => request.approvalId === approvalId);

/** Settles a request of this turn. The first answer wins: false if this is not it. */
export async function resolveApproval(
  tx: TurnTransaction,
  approvalId: string,
  resolution: Resolution,
): Promise<boolean> {
  const root = await tx.root();
  const approvals = root.edit('approvals');
  const pending = pendingIn(root.turn, approvalId);
  if (pending?.turnId !== tx.turn.id) return false;
  approvals.pending = approvals.pending.filter((other) => other !== pending);
  if (root !== tx) await waitOnCalls(root);
  const { callId, grant } = pending.request;
  await emitToBoth(tx, { type: 'ApprovalResolved', approvalId, callId, ...resolution });

  const row = await readRow(tx, pending.key);
  if (resolution.forThread) {
    const hosts = grant.type === 'network' && resolution.decision === 'approved' ? grant.hosts : undefined;
    const key = suspensionOf(row)?.approval?.key ?? '';
    approvals.threadAnswers = { ...approvals.threadAnswers, [key]: { ...resolution, hosts } };
  }
  await applyResolution(tx, row, resolution);
  return true;
}

/** An approved call can be claimed again. Any other ends here, without its host. */
async function applyResolution(tx: TurnTransaction, row: CallRow, resolution: Resolution): Promise<void> {
  // Refusals count across sub-agents, or each new one would start afresh.
  const approvals = (await tx.root()).edit('approvals');
  const { decision, by, reason } = resolution;
  if (by === GUARDIAN) approvals.guardianRefusals = decision === 'approved' ? 0 : approvals.guardianRefusals + 1;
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
  const isLast = by === GUARDIAN && approvals.guardianRefusals >= MOST_GUARDIAN_REFUSALS;
  const message = `The guardian refused ${MOST_GUARDIAN_REFUSALS} calls in a row.${because} Reword the task, or resume it with --reviewer user.`;
  await endCall(tx, row, {
    ...ends[decision],
    executed: false,
    fatal: isLast ? turnError('GuardianDenied', message) : undefined,
  });
}

export async function cancelApprovals(tx: TurnTransaction): Promise<void> {
  for (const row of await rowsOf(tx).where('state', '=', 'parked').execute()) {
    const id = suspensionOf(row)?.approval?.id;
    if (id) await resolveApproval(tx, id, { decision: 'cancelled', by: 'pawl' });
  }
}

export function inheritThreadAnswers(tx: TurnTransaction, earlier: Turn[]): void {
  tx.edit('approvals').threadAnswers = Object.fromEntries(
    earlier.flatMap(({ approvals }) => Object.entries(approvals.threadAnswers)),
  );
}

/** A sub-agent's approvals also show in its root turn, which is the one that people follow. */
async function emitToBoth(tx: TurnTransaction, event: EventBody): Promise<void> {
  for (const each of new Set([tx, await tx.root()])) each.emit(event);
}

/** Stores a person's answer to a request of a turn or of its sub-agents. Returns the id of the root turn, which notes it. */
export async function decideApproval(ledger: Ledger, turnId: string, answer: Decision): Promise<string> {
  const { approvalId, decision, reason, forThread, by = 'a Temporal client' } = answer;
  const notPending = new UsageError(
    `Turn ${turnId} has no pending approval ${approvalId}: it is unknown, or already settled.`,
    'notFound',
  );
  if (by === GUARDIAN) throw new UsageError(`by: "${GUARDIAN}" is reserved.`);
  const turn = await ledger.turn(turnId);
  const root = turn?.parent ? await ledger.turn(turn.parent.rootId) : turn;
  // Whoever repeats an answer that has not reached the workflow yet is only making sure.
  const isRepeat = root?.approvals.unsignalled.some(
    (known) => known.approvalId === approvalId && known.decision === decision,
  );
  if (root && isRepeat && isRunning(root)) return root.id;
  const owner = pendingIn(root, approvalId)?.turnId;
  if (!root || !owner) throw notPending;

  await ledger.update(owner, async (tx) => {
    const rootTx = await tx.root();
    // With no worker running, a request outlasts its timer.
    const expiresAt = pendingIn(rootTx.turn, approvalId)?.request.expiresAt;
    if (expiresAt && Date.parse(expiresAt) <= tx.now)
      throw new UsageError(`Approval ${approvalId} expired at ${expiresAt}.`, 'notFound');
    const resolution = { decision: decision === 'approve' ? 'approved' : 'denied', by, reason, forThread } as const;
    if (!(await resolveApproval(tx, approvalId, resolution))) throw notPending;
    rootTx.edit('approvals').unsignalled = [
      ...rootTx.turn.approvals.unsignalled,
      { approvalId, turnId: owner, decision },
    ];
  });
  return root.id;
}

export function confirmSignalled(ledger: Ledger, rootId: string, approvalId: string): Promise<void> {
  return ledger.update(rootId, (tx) => {
    tx.edit('approvals').unsignalled = tx.turn.approvals.unsignalled.filter((known) => known.approvalId !== approvalId);
  });
}

/** What the guardian is to review. Undefined once the request is settled. */
export function readReview(ledger: Ledger, turnId: string, approvalId: string) {
  return ledger.update(turnId, async (tx) => {
    assertLive(tx.turn);
    const { turn: root } = await tx.root();
    const pending = pendingIn(root, approvalId);
    if (!pending) return undefined;
    const request: ApprovalRequest = { ...pending.request, input: suspensionOf(await readRow(tx, pending.key))?.input };
    return { turn: tx.turn, root, request, leftMs: Date.parse(request.expiresAt) - tx.now };
  });
}

export function recordReview(
  ledger: Ledger,
  turnId: string,
  approvalId: string,
  { resolution, tokens }: { resolution?: Resolution; tokens?: TokenReport },
): Promise<void> {
  return ledger.update(turnId, async (tx) => {
    assertLive(tx.turn);
    if (tokens) await recordTokens(tx, tokens);
    if (resolution) await resolveApproval(tx, approvalId, resolution);
  });
}
