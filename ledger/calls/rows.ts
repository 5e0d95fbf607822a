import { summaryOf } from '../../protocol/call-summary.ts';
import type { CallTraits, RecordedCall, SuspendedCall } from '../../protocol/calls.ts';
import type { ToolCall } from '../../protocol/items.ts';
import { oneLine } from '../../protocol/text.ts';
import type { CallKey, CallPreview } from '../../protocol/workflow.ts';
import type { Schema } from '../../store/index.ts';
import type { TurnTransaction } from '../ledger.ts';
import { releaseSlot } from '../placement.ts';

export type CallRow = Schema['calls'];

/** The released key of `internal` is `duty`. */
type StoredCall = Omit<RecordedCall, 'internal'> & { duty?: RecordedCall['internal'] };

export function callOf(row: CallRow): RecordedCall {
  const { duty, ...call } = JSON.parse(row.call) as StoredCall;
  return { ...call, internal: duty };
}

export const suspensionOf = (row: CallRow) => (row.parking ? (JSON.parse(row.parking) as SuspendedCall) : undefined);

export function rowsOf({ db, turn }: TurnTransaction, step = turn.sampling.step.number) {
  return db.selectFrom('calls').selectAll().where('turn_id', '=', turn.id).where('step', '=', step).orderBy('position');
}

export function readRow(tx: TurnTransaction, { step, position }: CallKey): Promise<CallRow> {
  return rowsOf(tx, step).where('position', '=', position).executeTakeFirstOrThrow();
}

export async function writeRow(
  { db, turn }: TurnTransaction,
  { step, position }: CallKey,
  change: Partial<CallRow>,
): Promise<void> {
  await db
    .updateTable('calls')
    .set(change)
    .where('turn_id', '=', turn.id)
    .where('step', '=', step)
    .where('position', '=', position)
    .execute();
}

/** Gives each call its row, from position `first` on. */
export async function insertCalls(tx: TurnTransaction, step: number, calls: RecordedCall[], first = 0): Promise<void> {
  if (!calls.length) return;
  const rows = calls.map(({ internal, ...call }, index) => ({
    turn_id: tx.turn.id,
    step,
    position: first + index,
    state: 'unclaimed' as const,
    call: tx.encode({ ...call, native: undefined, duty: internal }),
  }));
  await tx.db.insertInto('calls').values(rows).execute();
}

export type TraitsOf = (call: ToolCall) => CallTraits;

/**
 * Enters the calls of a response, and returns what the workflow may know of them. The rollout keeps the arguments as the
 * model wrote them. The row has them normalised, for all that judges or shows the call.
 */
export async function enterModelCalls(
  tx: TurnTransaction,
  step: number,
  calls: ToolCall[],
  traitsOf: TraitsOf,
): Promise<CallPreview[]> {
  if (!calls.length) return [];
  const corrective = tx.turn.calls.hasFailedCall || undefined;
  const entered = calls.map((call) => {
    const { readOnly, overlaps, arguments: normalized = call.arguments } = traitsOf(call);
    const redacted = tx.holdsKey(call.arguments) || tx.holdsKey(normalized) || undefined;
    return { call: { ...call, arguments: normalized, readOnly, corrective, redacted }, overlaps };
  });
  await insertCalls(
    tx,
    step,
    entered.map(({ call }) => call),
  );
  tx.edit('calls').hasFailedCall = false;
  tx.waitOn('host');
  return entered.map(({ call, overlaps }) => previewOf(JSON.parse(tx.encode(call)) as ToolCall, overlaps));
}

export const previewOf = (call: ToolCall, overlaps = false): CallPreview => ({
  summary: `${oneLine(call.tool, 64)}: ${summaryOf(call)}`,
  ...(!overlaps && { alone: true }),
});

/** Gives up a claim with nothing running. The call waits, with no lease, to be claimed again. */
export async function suspendCall(tx: TurnTransaction, key: CallKey, suspended: SuspendedCall): Promise<void> {
  await writeRow(tx, key, { state: 'parked', parking: tx.encode(suspended), lease_until: null, output_so_far: null });
  await waitOnCalls(tx);
}

/** Says what the turn waits on, by its open calls. One that waits only for an approval gives up its slot, unless sub-agents share it. */
export async function waitOnCalls(tx: TurnTransaction): Promise<void> {
  const open = await rowsOf(tx).where('state', 'in', ['claimed', 'parked']).execute();
  const hasAgents = open.some((row) => suspensionOf(row)?.agent);
  const agentAsks = tx.turn.approvals.pending.some(({ turnId }) => turnId !== tx.turn.id);
  const isWorking = open.some((row) => row.state === 'claimed') || (hasAgents && !agentAsks);
  tx.waitOn(isWorking ? 'tool' : open.length ? 'approval' : 'worker');
  if (tx.turn.timeline.waitingOn === 'approval' && !hasAgents) releaseSlot(tx);
}
