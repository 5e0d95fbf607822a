import type {
  BatchDeliverOptions,
  BatchEvent,
  BatchReport,
  BatchRequest,
  BatchSummary,
  ItemProblem,
  RetryOptions,
} from '../protocol/batch.ts';
import type { Asker } from '../protocol/callers.ts';
import type { FollowOptions } from '../protocol/operations.ts';
import type { Scheduling } from '../protocol/request.ts';

/** A way to reach batches. An unknown id is a `UsageError`. */
export interface Batches {
  start(id: string, request: BatchRequest, scheduling: Scheduling, asker?: Asker): Promise<BatchSummary>;
  /** Spends nothing, and stores nothing. */
  dryRun(request: BatchRequest, asker?: Asker): Promise<ItemProblem[]>;
  list(limit: number, team?: string): Promise<BatchSummary[]>;
  summary(id: string): Promise<BatchSummary>;
  report(id: string): Promise<BatchReport>;
  /** Has a worker look at the open pull requests. Returns what went wrong. */
  refresh(id: string, asker?: Asker): Promise<string[]>;
  /** Up to the next `BatchComplete`. Without `after`, from the start of the latest run, retry or delivery. */
  events(id: string, options: FollowOptions): AsyncGenerator<BatchEvent>;
  abort(id: string, asker?: Asker): Promise<void>;
  retry(id: string, options: RetryOptions, asker?: Asker): Promise<BatchSummary>;
  deliver(id: string, options: BatchDeliverOptions, asker?: Asker): Promise<BatchSummary>;
}

export class BatchHandle {
  readonly id: string;
  readonly #batches: Batches;

  constructor(batches: Batches, id: string) {
    this.#batches = batches;
    this.id = id;
  }

  /** Those of the latest run, retry or delivery, up to its `BatchComplete`. */
  events(options: FollowOptions = {}): AsyncGenerator<BatchEvent> {
    return this.#batches.events(this.id, options);
  }

  /** Where the batch and each item stand now. */
  report(): Promise<BatchReport> {
    return this.#batches.report(this.id);
  }

  /** Waits until no item is waiting or running. */
  async result(options: Omit<FollowOptions, 'after'> = {}): Promise<BatchReport> {
    for await (const { type } of this.events(options)) if (type === 'BatchComplete') break;
    return this.report();
  }

  /** Resumes what failed or was aborted, and starts what was skipped. `result` says when that is over. */
  async retry(options: RetryOptions = {}): Promise<void> {
    await this.#batches.retry(this.id, options);
  }

  /** Delivers the items that succeeded with a change, or those that are named. `result` says when that is over. */
  async deliver(options: BatchDeliverOptions = {}): Promise<void> {
    await this.#batches.deliver(this.id, options);
  }

  abort(): Promise<void> {
    return this.#batches.abort(this.id);
  }
}
