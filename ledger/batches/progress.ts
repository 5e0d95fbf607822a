// One step of a batch: note what has ended, check the guards, and claim the next items. It all happens under the batch's
// lock, so the guards hold whichever worker takes the step.

import { DEFAULT_CONCURRENCY } from '../../protocol/batch.ts';
import type { Delivery } from '../../protocol/delivery.ts';
import type { TurnError } from '../../protocol/errors.ts';
import { formatCost } from '../../protocol/events.ts';
import type { TurnRequest } from '../../protocol/request.ts';
import { oneLine } from '../../protocol/text.ts';
import type { Schema } from '../../store/index.ts';
import type { Ledger } from '../ledger.ts';
import { lastTurnOf } from '../queries.ts';
import { isRunning, turnFromRow, type Turn } from '../turn.ts';
import { firstTurnIdOf, updateBatch, type Batch, type BatchTransaction } from './batch.ts';
import { addCosts, readBatchItems, totalsOf, type Outcome, type StoredOutcome } from './report.ts';

type ItemRow = Schema['batch_items'];

/** An item that has been claimed and has not ended. */
export interface ActiveItem {
  position: number;
  turnId: string;
  input: TurnRequest;
  /** The thread to resume, if the item has one. */
  resume?: string;
  /** Its turn or its delivery may not have been started. */
  isDue: boolean;
}

export interface Progress {
  batch: Batch;
  active: ActiveItem[];
  /** Items wait for pull requests to be merged or closed. */
  isHeld: boolean;
}

/** `refusals` are, by position, the items that could not be started. */
export function advanceBatch(ledger: Ledger, id: string, refusals: Map<number, TurnError>): Promise<Progress> {
  return updateBatch(ledger, id, async (tx) => {
    const { batch } = tx;
    if (batch.status !== 'running') return { batch, active: [], isHeld: false };
    const { active, runningCost } = await noteEnded(tx, refusals);
    const { room, isHeld } = await roomFor(tx, active.length, runningCost);
    for (const row of await nextItems(tx, room)) active.push(await claim(tx, row));
    if (isHeld && active.length === 0 && !batch.pass.wasHeld) {
      batch.pass.wasHeld = true;
      const message = `Open pull requests are at the limit of ${batch.pass.guards.maxOpenPrs}. The rest wait until some are merged or closed.`;
      tx.emit({ type: 'Warning', message });
    }
    if (active.length === 0 && batch.counts.waiting === 0) await complete(tx);
    return { batch, active, isHeld };
  });
}

const selectItems = ({ db, batch }: BatchTransaction) =>
  db.selectFrom('batch_items').selectAll().where('batch_id', '=', batch.id);

const setItem = ({ db, batch }: BatchTransaction, position: number, fields: Partial<ItemRow>) =>
  db.updateTable('batch_items').set(fields).where('batch_id', '=', batch.id).where('position', '=', position).execute();

const nameOf = ({ name }: ItemRow) => JSON.parse(name) as string;

const firstTurnId = ({ batch_id, position }: ItemRow) => firstTurnIdOf(batch_id, position);

function activeItem(row: ItemRow, isDue: boolean): ActiveItem {
  const turnId = row.turn_id ?? '';
  const resume = turnId !== firstTurnId(row) && row.thread_id ? row.thread_id : undefined;
  return { position: row.position, turnId, input: JSON.parse(row.input) as TurnRequest, resume, isDue };
}

async function noteEnded(tx: BatchTransaction, refusals: Map<number, TurnError>) {
  const { db, batch } = tx;
  const rows = await selectItems(tx).where('phase', 'in', ['starting', 'running']).execute();
  const ids = rows.map(({ turn_id }) => turn_id);
  const turnRows = ids.length ? await db.selectFrom('turns').selectAll().where('id', 'in', ids).execute() : [];
  const turns = new Map(turnRows.map((row) => [row.id, turnFromRow(row)]));
  const active: ActiveItem[] = [];
  let runningCost = 0;

  for (const row of rows) {
    const turn = turns.get(row.turn_id ?? '');
    const refusal = refusals.get(row.position);
    const outcome = refusal ? ({ status: 'failed', error: refusal } as const) : turn && outcomeOf(batch, row, turn);
    const cost = batch.pass.deliver ? undefined : turn?.sampling.usage.costUsd;
    if (outcome) {
      batch.costUsd = addCosts(batch.costUsd, cost);
      await endItem(tx, row, outcome, turn?.delivery.delivered ?? null, refusal);
    } else {
      runningCost += cost ?? 0;
      active.push(activeItem(row, !turn || row.phase === 'starting' || turn.lifecycle.pendingStart !== null));
    }
  }
  return { active, runningCost };
}

function outcomeOf({ pass }: Batch, { phase }: ItemRow, turn: Turn): Outcome | undefined {
  const { status, error } = turn.lifecycle;
  if (!pass.deliver) return isRunning(turn) ? undefined : { status, error };
  const { dueDelivery, deliveryError } = turn.delivery;
  if (phase === 'starting' || dueDelivery) return undefined;
  return { status: deliveryError ? 'failed' : 'completed', error: deliveryError };
}

async function endItem(
  tx: BatchTransaction,
  row: ItemRow,
  outcome: Outcome,
  delivery: Delivery | null,
  refusal: TurnError | undefined,
): Promise<void> {
  const { counts, pass } = tx.batch;
  const turnId = row.turn_id ?? '';
  // A delivery leaves the outcome of the item's turn as it is.
  const stored: Partial<StoredOutcome> = pass.deliver
    ? {
        ...(JSON.parse(row.outcome ?? '{}') as Partial<Outcome>),
        refusedDelivery: refusal && { turnId, error: refusal, delivered: delivery },
      }
    : outcome;
  await setItem(tx, row.position, { phase: 'ended', outcome: tx.encode(stored) });
  counts.running--;
  counts[outcome.status]++;
  if (outcome.status === 'failed') pass.failures++;
  tx.emit({ type: 'BatchItemEnded', name: nameOf(row), turnId, ...outcome, delivery });
}

/** How many more items may start now. A guard that trips skips all that are waiting. */
async function roomFor(
  tx: BatchTransaction,
  running: number,
  runningCost: number,
): Promise<{ room: number; isHeld: boolean }> {
  const { batch } = tx;
  const { pass, counts } = batch;
  const {
    concurrency = DEFAULT_CONCURRENCY,
    canary = 0,
    maxFailures = Infinity,
    totalCost = Infinity,
    maxOpenPrs,
  } = pass.guards;
  const none = { room: 0, isHeld: false };
  if (counts.waiting === 0) return none;
  if (pass.isAborted) return skipRest(tx).then(() => none);

  const canaries = canary ? await selectItems(tx).where('position', '<', canary).execute() : [];
  // One that an earlier pass skipped, and that this one did not choose, will not run now either.
  const isOver = ({ phase }: ItemRow) => phase === 'ended' || phase === 'skipped';
  const failedCanary = await firstFailed(tx, canaries.filter(isOver));
  const cost = addCosts(batch.costUsd, runningCost) ?? 0;
  pass.tripped =
    (failedCanary && `The canary ${oneLine(nameOf(failedCanary), 200)} did not succeed.`) ??
    (pass.failures >= maxFailures ? `${pass.failures} item(s) have failed, which is the limit.` : null) ??
    (cost >= totalCost ? `The cost is ${formatCost(cost)}, and the limit is ${formatCost(totalCost)}.` : null);
  if (pass.tripped) {
    const { waiting } = counts;
    await skipRest(tx);
    tx.emit({ type: 'Warning', message: `${pass.tripped} ${waiting} item(s) are skipped.` });
    return none;
  }

  const isTrying = !canaries.every(isOver);
  const room = Math.min(
    concurrency - running,
    isTrying ? canaries.filter(({ phase }) => phase === 'waiting').length : Infinity,
  );
  if (maxOpenPrs === undefined || room <= 0) return { room, isHeld: false };
  // Each running item may open one. An item that has one open already adds none.
  const items = await readBatchItems(tx, batch);
  const taken = items.filter(
    ({ phase, pullRequest }) =>
      phase === 'starting' || phase === 'running' || (pullRequest === 'open' && phase !== 'waiting'),
  );
  const reserved = items.filter(({ phase, pullRequest }) => phase === 'waiting' && pullRequest === 'open').length;
  const next = items.find(({ phase }) => phase === 'waiting');
  const free = Math.max(maxOpenPrs - taken.length - reserved, next?.pullRequest === 'open' ? 1 : 0);
  return { room: Math.min(room, free), isHeld: free === 0 };
}

/** By its thread's latest turn, since a person may have resumed it. */
async function firstFailed(tx: BatchTransaction, rows: ItemRow[]): Promise<ItemRow | undefined> {
  for (const row of rows.filter(({ outcome }) => !outcome || (JSON.parse(outcome) as Outcome).status !== 'completed')) {
    if ((await lastTurnOf(tx, row.thread_id ?? ''))?.lifecycle.status !== 'completed') return row;
  }
  return undefined;
}

async function skipRest({ db, batch }: BatchTransaction): Promise<void> {
  await db
    .updateTable('batch_items')
    .set({ phase: 'skipped' })
    .where('batch_id', '=', batch.id)
    .where('phase', '=', 'waiting')
    .execute();
  batch.counts.skipped += batch.counts.waiting;
  batch.counts.waiting = 0;
}

const nextItems = async (tx: BatchTransaction, room: number) =>
  room > 0 ? selectItems(tx).where('phase', '=', 'waiting').orderBy('position').limit(room).execute() : [];

/** The turn's id is stored before the turn exists, so whoever finds it missing starts that one and no other. */
async function claim(tx: BatchTransaction, row: ItemRow): Promise<ActiveItem> {
  const { pass, counts } = tx.batch;
  const latest = row.thread_id ? await lastTurnOf(tx, row.thread_id) : undefined;
  const hasBegun =
    row.thread_id &&
    (await tx.db.selectFrom('turns').select('id').where('id', '=', firstTurnId(row)).executeTakeFirst());
  const { resume } = JSON.parse(row.input) as TurnRequest;
  const resumed =
    resume && (await tx.db.selectFrom('turns').select('thread_id').where('id', '=', resume).executeTakeFirst());
  // A person has resumed it in the meantime. That turn is the item's, and another would do the work twice.
  const adopted =
    !pass.deliver && hasBegun && latest && (isRunning(latest) || latest.lifecycle.status === 'completed')
      ? latest.id
      : undefined;
  const fields = pass.deliver
    ? ({ phase: 'starting', turn_id: latest?.id ?? row.turn_id } as const)
    : ({
        phase: 'running',
        turn_id: adopted ?? (hasBegun ? `${firstTurnId(row)}.${pass.number}` : firstTurnId(row)),
        thread_id: resumed ? resumed.thread_id : firstTurnId(row),
      } as const);
  await setItem(tx, row.position, fields);
  counts.waiting--;
  counts.running++;
  tx.emit({ type: 'BatchItemStarted', name: nameOf(row), turnId: fields.turn_id ?? '' });
  return activeItem({ ...row, ...fields }, !adopted);
}

async function complete(tx: BatchTransaction): Promise<void> {
  const { batch } = tx;
  const { pass } = batch;
  const totals = totalsOf(await readBatchItems(tx, batch));
  const statusOf = ({ completed, ...others }: Batch['counts']) =>
    pass.isAborted ? 'aborted' : Object.values(others).some(Boolean) ? 'failed' : 'completed';
  if (!pass.deliver) Object.assign(batch, totals);
  tx.emit({ type: 'BatchComplete', status: statusOf(batch.counts), by: pass.abortedBy });
  Object.assign(batch, totals, { status: statusOf(totals.counts) });
}

/** A delivery has been asked for. */
export const confirmDeliveryRequest = (ledger: Ledger, id: string, position: number) =>
  updateBatch(ledger, id, async ({ db }) => {
    const item = db.updateTable('batch_items').where('batch_id', '=', id).where('position', '=', position);
    await item.where('phase', '=', 'starting').set({ phase: 'running' }).execute();
  });

/** A worker takes the batch up. It removes the keys that only workers know, and counts what people's own resumes have cost. */
export function takeBatch(ledger: Ledger, id: string): Promise<void> {
  return updateBatch(ledger, id, async (tx) => {
    const { db, batch } = tx;
    if (batch.status !== 'running') return;
    if (batch.pass.number === 1 && !batch.pass.isTaken) {
      const { defaults } = await db
        .selectFrom('batches')
        .select('defaults')
        .where('id', '=', id)
        .executeTakeFirstOrThrow();
      await db
        .updateTable('batches')
        .set({ defaults: tx.encode(JSON.parse(defaults)) })
        .where('id', '=', id)
        .execute();
      for (const { position, input } of await selectItems(tx).execute())
        if (ledger.secrets.isIn(input)) await setItem(tx, position, { input: tx.encode(JSON.parse(input)) });
    }
    batch.pass.isTaken = true;
    if (batch.pass.guards.totalCost === undefined) return;
    const active = await selectItems(tx).where('phase', '=', 'running').execute();
    const ids = active.map(({ turn_id }) => turn_id);
    const running = ids.length ? await db.selectFrom('turns').selectAll().where('id', 'in', ids).execute() : [];
    const { costUsd } = totalsOf(await readBatchItems(tx, batch));
    // A running turn is counted when it ends. What it spends between these two reads is counted twice, until the next look.
    batch.costUsd = running.reduce(
      (sum, row) => sum && addCosts(sum, -(turnFromRow(row).sampling.usage.costUsd ?? 0)),
      costUsd,
    );
  });
}
