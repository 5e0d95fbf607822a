// An item is a thread, so all that is said of it is read from its turns.

import { isDeepStrictEqual } from 'node:util';
import { noCounts, type BatchReport, type Counts, type ItemReport } from '../../protocol/batch.ts';
import type { Delivery } from '../../protocol/delivery.ts';
import type { TurnError } from '../../protocol/errors.ts';
import type { TurnStatus } from '../../protocol/operations.ts';
import type { Schema } from '../../store/index.ts';
import type { Readable } from '../ledger.ts';
import type { TurnParts } from '../turn.ts';
import { batchSummaryOf, type Batch } from './batch.ts';

export interface Outcome {
  status: TurnStatus;
  error: TurnError | null;
}

/** An item's `outcome`. A delivery that was refused before it started has left nothing on its turn, so it is noted here. */
export interface StoredOutcome extends Outcome {
  refusedDelivery?: { turnId: string; error: TurnError; delivered: Delivery | null };
}

/** What is read of a turn's `state`. Building whole turns would take most of a second for a large batch. */
type TurnFields = Partial<
  Pick<TurnParts['sampling'], 'usage'> & Pick<TurnParts['lifecycle'], 'error'> & TurnParts['delivery']
>;

export const addCosts = (a: number | null | undefined, b: number | null | undefined) =>
  a == null && b == null ? null : Number(((a ?? 0) + (b ?? 0)).toFixed(9));

export interface Item extends ItemReport {
  position: number;
  phase: Schema['batch_items']['phase'];
  /** The latest turn that has a pull request. */
  pullTurnId: string | null;
}

export async function readBatchItems({ db }: Readable, { id, pass }: Batch): Promise<Item[]> {
  const rows = await db
    .selectFrom('batch_items as item')
    .leftJoin('turns', 'turns.thread_id', 'item.thread_id')
    .leftJoin('diffs', 'diffs.turn_id', 'turns.id')
    .select(['position', 'name', 'phase', 'outcome', 'turns.id', 'status', 'state', 'changed_files', 'digest'])
    .where('batch_id', '=', id)
    .orderBy('position')
    .orderBy('ordinal')
    .execute();

  const items: Item[] = [];
  for (const { position, name, phase, outcome, id: turnId, status, state, changed_files: files, digest } of rows) {
    const { refusedDelivery: refused, ...ended } = JSON.parse(outcome ?? '{}') as Partial<StoredOutcome>;
    const item = (items[position] ??= {
      position,
      phase,
      name: JSON.parse(name) as string,
      turnId: null,
      status: phase === 'running' ? phase : 'skipped',
      error: null,
      ...(!turnId && ended),
      changedFiles: [],
      costUsd: null,
      delivery: null,
      pullRequest: null,
      pullTurnId: null,
      diffId: null,
    });
    if (turnId && status && state) {
      const { error = null, usage, delivered, deliveryError, pullState } = JSON.parse(state) as TurnFields;
      Object.assign(item, { turnId, status, error, costUsd: addCosts(item.costUsd, usage?.costUsd) });
      // A refusal holds until the turn is delivered in another way.
      const isRefused = refused?.turnId === turnId && isDeepStrictEqual(refused.delivered, delivered ?? null);
      item.deliveryError = isRefused ? refused.error : (deliveryError ?? undefined);
      if (delivered) Object.assign(item, { delivery: delivered, pullRequest: pullState ?? null, pullTurnId: turnId });
      if (files)
        Object.assign(item, {
          diffId: digest,
          changedFiles: [...new Set([...item.changedFiles, ...(JSON.parse(files) as string[])])],
        });
    }
    if (phase === 'waiting' && !pass.deliver) item.status = 'waiting';
  }
  return items;
}

export function totalsOf(items: Item[]): { counts: Counts; costUsd: number | null } {
  const counts = { ...noCounts };
  for (const { status } of items) counts[status]++;
  return { counts, costUsd: items.reduce<number | null>((sum, { costUsd }) => addCosts(sum, costUsd), null) };
}

export async function batchReportOf(from: Readable, batch: Batch): Promise<BatchReport> {
  const items = await readBatchItems(from, batch);
  const totals = totalsOf(items);
  const pullRequests = { open: 0, merged: 0, closed: 0 };
  for (const { pullRequest } of items) if (pullRequest) pullRequests[pullRequest]++;
  // A person may have resumed an item since the batch ended.
  const ended =
    totals.counts.completed === items.length ? 'completed' : batch.status === 'aborted' ? 'aborted' : 'failed';
  return {
    ...batchSummaryOf(batch),
    ...totals,
    status: batch.status === 'running' ? 'running' : ended,
    pullRequests,
    items: items.map(({ position, phase, pullTurnId, ...item }) => item),
  };
}
