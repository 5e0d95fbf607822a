import type { Grant } from '../protocol/approvals.ts';
import type { TurnError } from '../protocol/errors.ts';
import type { PlanStep, ToolOutcome } from '../protocol/events.ts';
import type { Image } from '../protocol/images.ts';
import type { ToolCall } from '../protocol/items.ts';
import type { CallKey } from '../protocol/workflow.ts';
import type { Schema } from './schema.ts';
import type { TurnTransaction } from './transaction.ts';

export type Row = Schema['calls'];

/** A call of the model, or a duty: work of pawl's own that needs the same guarantees. */
export interface LedgerCall extends ToolCall {
  duty?: 'setup' | 'check' | 'stop';
  readOnly?: boolean;
  corrective?: true;
  /** Its arguments held a key, so what is stored is not what the model asked for. */
  redacted?: true;
}

export interface CallResult {
  outcome: ToolOutcome;
  executed: boolean;
  /** What the model reads. */
  text: string;
  images?: Image[];
  exitCode?: number;
  session?: { id: number; isRunning: boolean };
  plan?: PlanStep[];
  /** Ends the turn. */
  fatal?: TurnError;
}

export const rejected = (reason: string): CallResult => ({
  outcome: 'rejected',
  executed: false,
  text: `The call was rejected and not run: ${reason}`,
});

/** What a parked call keeps for its next claim, so that nothing before that point happens twice. */
export interface Parking {
  /** As the hooks left it. */
  input: unknown;
  /** What the hooks had to tell the model. */
  context?: string;
  /** The output of a first attempt that was denied. */
  deniedOutput?: string;
  /** `key` names the request, for an answer that lasts the thread. */
  approval?: { id: string; key: string; grant: Grant; reviewer: 'user' | 'guardian'; expiresAt: number };
  agent?: { turnId: string; fingerprint: string };
}

export const callOf = (row: Row) => JSON.parse(row.call) as LedgerCall;
export const parkingOf = (row: Row) => (row.parking ? (JSON.parse(row.parking) as Parking) : undefined);

export function rowsOf({ db, turn }: TurnTransaction, step = turn.step.number) {
  return db.selectFrom('calls').selectAll().where('turn_id', '=', turn.id).where('step', '=', step).orderBy('position');
}

export function readRow(tx: TurnTransaction, { step, position }: CallKey): Promise<Row> {
  return rowsOf(tx, step).where('position', '=', position).executeTakeFirstOrThrow();
}

export async function writeRow(
  { db, turn }: TurnTransaction,
  { step, position }: CallKey,
  change: Partial<Row>,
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
export async function enterCalls(tx: TurnTransaction, step: number, calls: LedgerCall[], first = 0): Promise<void> {
  if (!calls.length) return;
  const rows = calls.map((call, index) => ({
    turn_id: tx.turn.id,
    step,
    position: first + index,
    state: 'unclaimed' as const,
    call: tx.encode({ ...call, native: undefined }),
  }));
  await tx.db.insertInto('calls').values(rows).execute();
}

/** Says what the turn waits on, by its open calls. A turn that waits only for an approval gives up its seat, unless sub-agents share it. */
export async function waitOnCalls(tx: TurnTransaction): Promise<void> {
  const open = await rowsOf(tx).where('state', 'in', ['claimed', 'parked']).execute();
  const hasAgents = open.some((row) => parkingOf(row)?.agent);
  const agentAsks = tx.turn.approvals.some(({ turnId }) => turnId !== tx.turn.id);
  const isWorking = open.some((row) => row.state === 'claimed') || (hasAgents && !agentAsks);
  tx.waitOn(isWorking ? 'tool' : open.length ? 'approval' : 'worker');
  if (tx.turn.waitingOn === 'approval' && !hasAgents) tx.turn.isSeated = false;
}
