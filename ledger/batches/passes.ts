// What a caller can ask of a batch. Each of these only marks items as waiting; `progress.ts` then works through them.

import {
  DEFAULT_CONCURRENCY,
  defaultsOf,
  guardsSchema,
  itemsOf,
  noCounts,
  withDefaults,
  type BatchDeliverOptions,
  type BatchRequest,
  type RetryOptions,
} from '../../protocol/batch.ts';
import type { Asker } from '../../protocol/callers.ts';
import { UsageError } from '../../protocol/errors.ts';
import { formatCost } from '../../protocol/events.ts';
import { optionsSchema, type Scheduling } from '../../protocol/request.ts';
import { oneLine, pawlCommand } from '../../protocol/text.ts';
import type { Database } from '../../store/index.ts';
import type { Ledger } from '../ledger.ts';
import { fingerprintOf } from '../lifecycle/admission.ts';
import { refuseKeysIn } from '../redaction.ts';
import { firstTurnIdOf, updateBatch, type Batch, type BatchState, type BatchTransaction, type Pass } from './batch.ts';
import { readBatchItems, totalsOf, type Item } from './report.ts';

const ROWS_A_STATEMENT = 2000;

interface BatchAdmission {
  id: string;
  taskQueue: string;
  request: BatchRequest;
  scheduling?: Scheduling;
  namespaceId?: string;
  asker?: Asker;
}

const newPass = (
  number: number,
  firstSeq: number,
  fields: Pick<Pass, 'guards' | 'deliver' | 'by' | 'traceparent'>,
): Pass => ({
  number,
  firstSeq,
  failures: 0,
  tripped: null,
  isAborted: false,
  isTaken: false,
  ...fields,
});

async function inChunks<Row>(rows: Row[], write: (chunk: Row[]) => Promise<unknown>): Promise<void> {
  for (let at = 0; at < rows.length; at += ROWS_A_STATEMENT) await write(rows.slice(at, at + ROWS_A_STATEMENT));
}

/** Stores a batch, once. The client and the workflow both ask; either may be first. */
export function admitBatch(ledger: Ledger, admission: BatchAdmission): Promise<Batch> {
  const { id, taskQueue, request, scheduling = {}, namespaceId, asker: { by, team, traceparent } = {} } = admission;
  const { secrets } = ledger;
  const [items, defaults, fingerprint] = [itemsOf(request), defaultsOf(request), fingerprintOf(request)];
  for (const { input } of items) refuseKeysIn(withDefaults(defaults, input), secrets);

  async function create(db: Database, now: number): Promise<void> {
    // The lock of a turn's admission, so that only one of the two gets the id.
    await ledger.store.backend.serialize(db, `turn ${id}`);
    if (await db.selectFrom('turns').select('id').where('id', '=', id).executeTakeFirst())
      throw new UsageError(`The id ${id} belongs to a turn. Choose another.`, 'conflict');
    const guards = guardsSchema.parse(request);
    const state: BatchState = {
      title: oneLine(request.prompt ?? (items.length === 1 ? '1 task' : `${items.length} tasks`), 180),
      guards,
      overrides: {},
      maxCost:
        Math.max(...items.map(({ input }) => input.maxCost ?? request.maxCost ?? request.totalCost ?? 0)) || undefined,
      scheduling,
      namespaceId,
      pass: newPass(1, 1, { guards, by, traceparent }),
      counts: { ...noCounts, waiting: items.length },
      costUsd: null,
      lastSeq: 0,
    };
    const json = { defaults: secrets.stringify(defaults), state: secrets.stringify(state) };
    await db
      .insertInto('batches')
      .values({ id, fingerprint, task_queue: taskQueue, status: 'running', created_at: now, team, ...json })
      .execute();
    const rows = items.map(({ name, input }, position) => ({
      batch_id: id,
      position,
      name: secrets.stringify(name),
      input: secrets.stringify(input),
      phase: 'waiting' as const,
    }));
    await inChunks(rows, (chunk) => db.insertInto('batch_items').values(chunk).execute());
  }

  async function announce(tx: BatchTransaction): Promise<Batch> {
    if (tx.batch.fingerprint !== fingerprint || (team && tx.batch.team !== team))
      throw new UsageError(
        `The id ${id} belongs to another batch. Choose a new id, or go on with: ${pawlCommand('batch', 'retry', id)}`,
        'conflict',
      );
    if (tx.batch.lastSeq === 0) announcePass(tx, 'run', tx.batch.maxCost);
    return tx.batch;
  }
  return updateBatch(ledger, id, announce, create);
}

function announcePass(
  { batch: { pass }, emit }: BatchTransaction,
  task: 'run' | 'retry' | 'deliver',
  maxCost?: number,
): void {
  const { totalCost, concurrency = DEFAULT_CONCURRENCY } = pass.guards;
  emit({ type: 'BatchStarted', task, by: pass.by });
  if (totalCost === undefined) return;
  const most = formatCost(concurrency * (maxCost ?? totalCost));
  const message = `Running turns finish when the total of ${formatCost(totalCost)} is reached, so it can be passed by up to ${most}. Lower --max-cost or --concurrency to narrow that.`;
  emit({ type: 'Warning', message });
}

/** Makes `chosen` the items in hand. */
async function beginPass(
  tx: BatchTransaction,
  chosen: Item[],
  fields: Pick<Pass, 'guards' | 'deliver'>,
  { by, traceparent, taskQueue }: Asker,
) {
  const { db, batch } = tx;
  const ofBatch = db.updateTable('batch_items').where('batch_id', '=', batch.id);
  await inChunks(chosen, (chunk) =>
    ofBatch
      .set({ phase: 'waiting' })
      .where(
        'position',
        'in',
        chunk.map(({ position }) => position),
      )
      .execute(),
  );
  batch.pass = newPass(batch.pass.number + 1, batch.lastSeq + 1, { ...fields, by, traceparent });
  batch.status = 'running';
  batch.taskQueue = taskQueue ?? batch.taskQueue;
}

function refuseRunning({ id, status }: Batch): void {
  if (status === 'running')
    throw new UsageError(
      `Batch ${id} is still running. To follow it: ${pawlCommand('batch', 'attach', id)}`,
      'conflict',
    );
}

export function retryBatch(ledger: Ledger, id: string, options: RetryOptions, asker: Asker): Promise<Batch> {
  refuseKeysIn(options, ledger.secrets);
  return updateBatch(ledger, id, async (tx) => {
    const { batch } = tx;
    refuseRunning(batch);
    const defined = <Fields extends object>(fields: Fields) => JSON.parse(JSON.stringify(fields)) as Fields;
    batch.guards = { ...batch.guards, ...defined(guardsSchema.parse(options)) };
    batch.overrides = { ...batch.overrides, ...defined(optionsSchema.parse(options)) };
    const open = (await readBatchItems(tx, batch)).filter(({ status }) => status !== 'completed');
    const chosen = open.filter(({ error }) => options.fatal || error?.code !== 'Fatal');
    await beginPass(tx, chosen, { guards: batch.guards }, asker);
    Object.assign(batch, totalsOf(await readBatchItems(tx, batch)));
    announcePass(tx, 'retry', batch.overrides.maxCost ?? batch.maxCost);
    if (chosen.length < open.length) {
      const message = `${open.length - chosen.length} Fatal item(s) are left as they are. Look at their workspaces, and then retry with --fatal.`;
      tx.emit({ type: 'Warning', message });
    }
    return batch;
  });
}

export function deliverBatch(ledger: Ledger, id: string, options: BatchDeliverOptions, asker: Asker): Promise<Batch> {
  const { items: names, concurrency, maxFailures, maxOpenPrs, ...deliver } = options;
  return updateBatch(ledger, id, async (tx) => {
    const { batch } = tx;
    refuseRunning(batch);
    const items = await readBatchItems(tx, batch);
    // Its first turn's id still names an item that has been retried.
    const namesOf = ({ name, turnId, position }: Item) => (turnId ? [name, turnId, firstTurnIdOf(id, position)] : []);
    const known = new Set(items.flatMap(namesOf));
    const unknown = names?.find((name) => !known.has(name));
    if (unknown) throw new UsageError(`Batch ${id} has no item ${oneLine(unknown, 200)} that has run.`, 'notFound');

    const wanted = new Set(names);
    const isReady = ({ status, error, changedFiles }: Item) =>
      changedFiles.length > 0 && (status === 'completed' || error?.code === 'ForgeUnavailable');
    const chosen = items.filter((item) => (names ? namesOf(item).some((name) => wanted.has(name)) : isReady(item)));
    const guards = {
      concurrency: concurrency ?? batch.guards.concurrency,
      maxFailures,
      maxOpenPrs: maxOpenPrs ?? batch.guards.maxOpenPrs,
    };
    await beginPass(tx, chosen, { guards, deliver }, asker);
    batch.counts = { ...noCounts, waiting: chosen.length };
    announcePass(tx, 'deliver');
    return batch;
  });
}

export function abortBatch(ledger: Ledger, id: string, by?: string): Promise<void> {
  return updateBatch(ledger, id, async ({ batch: { status, pass } }) => {
    if (status === 'running' && !pass.isAborted) Object.assign(pass, { isAborted: true, abortedBy: by });
  });
}
