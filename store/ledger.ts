import { inputOf, summaryOf } from '../protocol/calls.ts';
import { turnError, type TurnError } from '../protocol/errors.ts';
import type { ToolOutcome } from '../protocol/events.ts';
import type { ToolCall } from '../protocol/items.ts';
import { tailOf } from '../protocol/text.ts';
import type { CallEnded, CallKey } from '../protocol/workflow.ts';
import type { Schema } from './schema.ts';
import type { TurnTransaction } from './transaction.ts';
import { isLive } from './turn.ts';

type Row = Schema['calls'];

export interface CallResult {
  outcome: ToolOutcome;
  executed: boolean;
  /** What the model reads. */
  text: string;
  exitCode?: number;
  fatal?: TurnError;
}

export type Claim =
  | { state: 'won'; call: ToolCall }
  /** Another handler has it, and its lease is alive. */
  | { state: 'claimed' }
  | { state: 'finished'; ended: CallEnded };

const LOST_OUTPUT_BYTES = 2048;

const callOf = (row: Row) => JSON.parse(row.call) as ToolCall;
const endOf = (row: Row) => JSON.parse(row.result ?? 'null') as CallEnded;

function rowsOf({ db, turn }: TurnTransaction, step: number) {
  return db.selectFrom('calls').selectAll().where('turn_id', '=', turn.id).where('step', '=', step);
}

function read(tx: TurnTransaction, { step, position }: CallKey): Promise<Row> {
  return rowsOf(tx, step).where('position', '=', position).executeTakeFirstOrThrow();
}

async function write({ db, turn }: TurnTransaction, { step, position }: CallKey, change: Partial<Row>): Promise<void> {
  await db
    .updateTable('calls')
    .set(change)
    .where('turn_id', '=', turn.id)
    .where('step', '=', step)
    .where('position', '=', position)
    .execute();
}

/** Gives each call of a response its row. */
export async function enterCalls(tx: TurnTransaction, step: number, calls: ToolCall[]): Promise<void> {
  if (!calls.length) return;
  const rows = calls.map((call, position) => ({
    turn_id: tx.turn.id,
    step,
    position,
    state: 'unclaimed' as const,
    call: tx.encode({ ...call, native: undefined }),
  }));
  await tx.db.insertInto('calls').values(rows).execute();
}

/** Takes the sole right to run a call. Asking again as the same `owner` is safe, so an unsure commit can be repeated. */
export async function claimCall(tx: TurnTransaction, key: CallKey, owner: string, leaseMs: number): Promise<Claim> {
  const row = await read(tx, key);
  const isOwn = row.state === 'claimed' && row.owner === owner;
  if (row.state !== 'unclaimed' && !isOwn) return settle(tx, row);
  if (!isOwn) {
    if (!isLive(tx.turn) || tx.turn.fatal) return { state: 'finished', ended: await skip(tx, row) };
    begin(tx, callOf(row));
    tx.turn.revision++;
    tx.waitOn('tool');
  }
  await write(tx, key, { state: 'claimed', owner, claimed_at: tx.now, lease_until: tx.now + leaseMs });
  return { state: 'won', call: callOf(row) };
}

/** Extends a claim and saves the output so far. False once the row has been fenced. */
export async function renewLease(
  tx: TurnTransaction,
  key: CallKey,
  lease: { owner: string; leaseMs: number; outputSoFar?: string },
): Promise<boolean> {
  const row = await read(tx, key);
  if (row.state !== 'claimed' || row.owner !== lease.owner) return false;
  const output = lease.outputSoFar === undefined ? {} : { output_so_far: tx.encode(lease.outputSoFar) };
  await write(tx, key, { lease_until: tx.now + lease.leaseMs, ...output });
  return true;
}

/** Records the result of a claimed call. If the row was fenced meanwhile, that verdict stands. */
export async function finishCall(tx: TurnTransaction, key: CallKey, result: CallResult): Promise<CallEnded> {
  const row = await read(tx, key);
  return row.state === 'finished' ? endOf(row) : finish(tx, row, result);
}

/** What became of a call whose activity failed or timed out. */
export async function settleCall(tx: TurnTransaction, key: CallKey) {
  const row = await read(tx, key);
  return row.state === 'unclaimed' ? { state: row.state } : settle(tx, row);
}

/** Fences every call of the latest step that no live handler has. True if none is left open. */
export async function fenceCalls(tx: TurnTransaction): Promise<boolean> {
  const open = await rowsOf(tx, tx.turn.step.number).where('state', '!=', 'finished').orderBy('position').execute();
  let isQuiet = true;
  for (const row of open) {
    if (row.state === 'unclaimed') await skip(tx, row);
    else if ((await settle(tx, row)).state === 'claimed') isQuiet = false;
  }
  return isQuiet;
}

/** Answers the calls of the latest step that have not started, without running them. */
export async function rejectUnstarted(tx: TurnTransaction, reason: string): Promise<void> {
  for (const row of await rowsOf(tx, tx.turn.step.number)
    .where('state', '=', 'unclaimed')
    .orderBy('position')
    .execute()) {
    await skip(tx, row, { outcome: 'rejected', text: `The call was rejected and not run: ${reason}` });
  }
}

/** The result of a call that started and whose end nobody knows. */
export function lostResult(tx: TurnTransaction, call: ToolCall, cause: string, output: string): CallResult {
  const { callId, tool } = call;
  const lost = { callId, tool, summary: summaryOf(call), host: tx.turn.place?.hostName ?? 'unknown' };
  const message =
    `Lost the call ${callId} (${tool}: ${lost.summary}) on host ${lost.host}: ${cause}. ` +
    `It may have had effects, and it was not run again. Look at the workspace, then: pawl resume ${tx.turn.id}`;
  return {
    outcome: 'lost',
    executed: true,
    text:
      `The outcome of this call is unknown: it started, but ${cause}. It may have run in part or in full. ` +
      `Check the state of things before you repeat it.\nOutput so far:\n${output || '(none)'}`,
    fatal: turnError('Fatal', message, { lost: { ...lost, output: tailOf(output, LOST_OUTPUT_BYTES) } }),
  };
}

async function settle(tx: TurnTransaction, row: Row): Promise<Exclude<Claim, { state: 'won' }>> {
  if (row.state === 'finished') return { state: 'finished', ended: endOf(row) };
  if ((row.lease_until ?? 0) > tx.now) return { state: 'claimed' };
  const output = JSON.parse(row.output_so_far ?? '""') as string;
  const ended = await finish(tx, row, lostResult(tx, callOf(row), 'its worker died or fell silent', output));
  return { state: 'finished', ended };
}

const ENDED_FIRST = {
  outcome: 'aborted',
  text: 'Aborted: the turn ended before this call started. It was not run.',
} as const;

function skip(
  tx: TurnTransaction,
  row: Row,
  why: Pick<CallResult, 'outcome' | 'text'> = ENDED_FIRST,
): Promise<CallEnded> {
  begin(tx, callOf(row));
  return finish(tx, row, { ...why, executed: false });
}

function begin(tx: TurnTransaction, call: ToolCall): void {
  const { callId, tool } = call;
  tx.emit({ type: 'ToolCallBegin', callId, tool, input: inputOf(call) ?? call.arguments, summary: summaryOf(call) });
}

/** The row, the rollout item and the event commit together, so a call has exactly one output. */
async function finish(tx: TurnTransaction, row: Row, result: CallResult): Promise<CallEnded> {
  const { callId, tool, payload } = callOf(row);
  const { outcome, executed, exitCode, fatal, text } = result;
  const success = outcome === 'completed';
  const durationMs = tx.now - (row.claimed_at ?? tx.now);
  tx.append({ type: 'output', callId, payload, text, success });
  tx.emit({ type: 'ToolCallEnd', callId, tool, outcome, success, executed, output: text, durationMs, exitCode });
  const ended = tx.encode({ outcome, fatal });
  const revision = executed ? ++tx.turn.revision : null;
  await write(tx, row, { state: 'finished', lease_until: null, output_so_far: null, result: ended, revision });
  if (fatal) tx.turn.fatal = true;
  if (!(await rowsOf(tx, row.step).where('state', '=', 'claimed').limit(1).executeTakeFirst())) tx.waitOn('worker');
  return JSON.parse(ended) as CallEnded;
}
