import { z } from 'zod';
import type { BatchRequest, BatchSummary } from '../protocol/batch.ts';
import type { Workspace } from '../protocol/events.ts';
import {
  turnFilterSchema,
  type Pruned,
  type PruneOptions,
  type TurnFilter,
  type TurnSummary,
} from '../protocol/operations.ts';
import type { JsonSchema } from '../protocol/output-schema.ts';
import { parseStart, splitStart, type Scheduling, type TurnRequest } from '../protocol/request.ts';
import { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { BatchHandle } from './batches.ts';
import { newTurnId, type Gateway } from './gateway.ts';
import { TurnHandle, type TurnResult } from './handle.ts';
import { clusterAccess, openGateway, openRemote } from './open-gateway.ts';

export interface ClientOptions {
  /** Where `TEMPORAL_*` and `PAWL_*` are read; with `PAWL_URL`, only the HTTP API is used. Default: the process's environment. */
  env?: NodeJS.ProcessEnv;
  taskQueue?: string;
}

export interface ResumeOptions<Output = unknown>
  extends Omit<TurnRequest, 'workspace' | 'resume' | 'outputSchema'>, Scheduling {
  /** What the final answer must fit. A zod schema also types the result's `output`. */
  outputSchema?: z.ZodType<Output> | JsonSchema;
  /** An idempotency key: the same id with the same request runs once, and with another is refused. */
  id?: string;
}

export interface StartOptions<Output = unknown> extends ResumeOptions<Output> {
  prompt: string;
  workspace: Workspace;
}

export interface BatchOptions extends BatchRequest, Scheduling {
  /** An idempotency key. */
  id?: string;
}

export class PawlClient {
  readonly #gateway: Gateway;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Queues the first turn of a new thread. */
  start<Output = unknown>(options: StartOptions<Output>): Promise<TurnHandle<Output>> {
    return this.#start(options);
  }

  /** Starts a turn and waits for its end. */
  async run<Output = unknown>(options: StartOptions<Output>): Promise<TurnResult<Output>> {
    return (await this.start(options)).result();
  }

  /** Queues the next turn of the thread that turn `id` is in. */
  resume<Output = unknown>(id: string, options: ResumeOptions<Output> = {}): Promise<TurnHandle<Output>> {
    return this.#start({ ...options, resume: id });
  }

  get(id: string): TurnHandle {
    return new TurnHandle(this.#gateway, id);
  }

  /** Newest first. */
  async list(filter: TurnFilter = {}): Promise<TurnSummary[]> {
    return this.#gateway.list(parseOrRefuse(turnFilterSchema, filter, 'filter'));
  }

  /** Queues one turn for each of `repos` or `tasks`. The other fields are the guards, and the defaults of every turn. */
  async startBatch(options: BatchOptions): Promise<BatchHandle> {
    const { id = newTurnId(), scheduling, rest } = splitStart(options);
    await this.#gateway.batches.start(id, rest, scheduling);
    return this.getBatch(id);
  }

  getBatch(id: string): BatchHandle {
    return new BatchHandle(this.#gateway.batches, id);
  }

  /** Newest first. */
  listBatches({ limit = 100 } = {}): Promise<BatchSummary[]> {
    return this.#gateway.batches.list(limit);
  }

  /** Removes the threads whose turns all ended at least `olderThan` ago. */
  prune(options: PruneOptions): Promise<Pruned> {
    return this.#gateway.prune(options);
  }

  close(): Promise<void> {
    return this.#gateway.close();
  }

  async #start<Output>(options: ResumeOptions<Output> & { resume?: string }): Promise<TurnHandle<Output>> {
    const schema = options.outputSchema instanceof z.ZodType ? (options.outputSchema as z.ZodType<Output>) : undefined;
    const given = schema ? { ...options, outputSchema: { ...z.toJSONSchema(schema, { io: 'input' }) } } : options;
    const { id = newTurnId(), request, scheduling } = parseStart(given);
    await this.#gateway.start(id, request, scheduling);
    return new TurnHandle(this.#gateway, id, schema);
  }
}

export async function connect({ env = process.env, taskQueue }: ClientOptions = {}): Promise<PawlClient> {
  const secrets = new Secrets();
  const remote = await openRemote(env, secrets, taskQueue);
  return new PawlClient(remote ?? (await openGateway(env, clusterAccess(env, taskQueue), secrets)));
}
