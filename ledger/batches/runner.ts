import { createHash } from 'node:crypto';
import { withDefaults } from '../../protocol/batch.ts';
import { turnError, UsageError, type TurnError } from '../../protocol/errors.ts';
import { turnRequestSchema, type TurnRequest } from '../../protocol/request.ts';
import { headOf } from '../../protocol/text.ts';
import { parseOrRefuse } from '../../protocol/validation.ts';
import { requestDelivery, startDelivery } from '../delivery/claims.ts';
import type { Ledger } from '../ledger.ts';
import { interruptTurn } from '../lifecycle/interrupt.ts';
import type { Reconciler } from '../reconciler.ts';
import { refuseKeysIn } from '../redaction.ts';
import { readBatch, type Batch } from './batch.ts';
import { abortBatch } from './passes.ts';
import { advanceBatch, confirmDeliveryRequest, type ActiveItem, type Progress } from './progress.ts';

const WAIT_FOR_PROVIDER = '1h';

/** Keeps one batch, its turns and its workflow in step. Any number of these may run at once, in workers and clients. */
export class BatchRunner {
  readonly #ledger: Ledger;
  readonly #reconciler: Reconciler;
  readonly #id: string;
  #defaults: TurnRequest | undefined;

  constructor(ledger: Ledger, reconciler: Reconciler, id: string) {
    this.#ledger = ledger;
    this.#reconciler = reconciler;
    this.#id = id;
  }

  /** Starts whatever may start now, and after an abort stops whatever runs. */
  async step(): Promise<Progress> {
    for (let refusals = new Map<number, TurnError>(); ;) {
      const progress = await advanceBatch(this.#ledger, this.#id, refusals);
      const { batch, active } = progress;
      const refused = new Map<number, TurnError>();
      const start = (item: ActiveItem) =>
        this.#start(batch, item).catch((error: unknown) => {
          if (!(error instanceof UsageError)) throw error;
          refused.set(item.position, turnError('InvalidRequest', error.message));
        });
      await Promise.all(active.filter(({ isDue }) => isDue).map(start));
      if (batch.pass.isAborted && !batch.pass.deliver)
        await Promise.all(active.map(({ turnId }) => this.#abort(turnId, batch.pass.abortedBy)));
      if (refused.size === 0) return progress;
      refusals = refused;
    }
  }

  /** Starts the workflow of a pass that no worker has had. A pass whose workflow is gone is aborted. */
  async reconcile(isNewPass = false): Promise<void> {
    const [ledger, reconciler, id] = [this.#ledger, this.#reconciler, this.#id];
    const batch = await readBatch(ledger, id);
    if (batch?.status !== 'running') return;
    const type = await reconciler.openTypeOf(id);
    if (!batch.pass.isAborted && !batch.pass.isTaken && (type ?? 'batch') === 'batch')
      return reconciler.ensureWorkflow('batch', id, batch.taskQueue, { storedBatch: id }, isNewPass);
    if (type !== 'batch' && !batch.pass.isAborted) {
      // It may just have ended, and a process that is pointed at another cluster finds no workflow at all.
      const isSamePass = (await readBatch(ledger, id))?.pass.number === batch.pass.number;
      if (!isSamePass || batch.namespaceId !== (await reconciler.ownNamespaceId())) return;
      await abortBatch(ledger, id);
    } else if (!batch.pass.isAborted) return;
    await this.step();
  }

  async #start(batch: Batch, item: ActiveItem): Promise<void> {
    const [ledger, { id, taskQueue, pass, scheduling }] = [this.#ledger, batch];
    if (pass.deliver) {
      await startDelivery(
        this.#reconciler,
        await requestDelivery(ledger, item.turnId, { ...pass.deliver, taskQueue, by: pass.by }),
      );
      return confirmDeliveryRequest(ledger, id, item.position);
    }
    // With a key of its own, a batch gets the same share of the workers as any other key, however large it is.
    const fairnessKey =
      scheduling.fairnessKey ?? `batch ${headOf(id, 40)} ${createHash('sha256').update(id).digest('hex').slice(0, 8)}`;
    const request = await this.#requestOf(batch, item);
    const asker = { by: pass.by, team: batch.team ?? undefined, traceparent: pass.traceparent };
    await this.#reconciler.start({
      id: item.turnId,
      taskQueue,
      request,
      scheduling: { ...scheduling, fairnessKey },
      asker,
    });
  }

  async #requestOf({ id, guards, overrides }: Batch, { input, resume }: ActiveItem): Promise<TurnRequest> {
    const { db, secrets } = this.#ledger;
    const stored = () => db.selectFrom('batches').select('defaults').where('id', '=', id).executeTakeFirstOrThrow();
    this.#defaults ??= JSON.parse((await stored()).defaults) as TurnRequest;
    const first = withDefaults(
      { ...this.#defaults, labels: { batch: headOf(id, 200), ...this.#defaults.labels } },
      input,
    );
    const request = {
      waitForProvider: first.waitForProvider ?? WAIT_FOR_PROVIDER,
      // This bounds what a running turn can add to the total, and refuses a model whose cost cannot be counted.
      maxCost: first.maxCost ?? guards.totalCost,
      ...(resume ? { resume, watch: first.watch, maxRounds: first.maxRounds } : first),
      ...overrides,
    };
    refuseKeysIn(request, secrets);
    return parseOrRefuse(turnRequestSchema, JSON.parse(secrets.stringify(request)), 'request');
  }

  async #abort(turnId: string, by: string | undefined): Promise<void> {
    const turn = await this.#ledger.turn(turnId);
    if (turn && !turn.lifecycle.abortReason) await interruptTurn(this.#ledger, this.#reconciler, turn, { by });
  }
}
