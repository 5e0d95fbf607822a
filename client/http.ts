import type { Decision } from '../protocol/approvals.ts';
import { UsageError } from '../protocol/errors.ts';
import type { TurnEvent } from '../protocol/events.ts';
import type {
  Check,
  Patch,
  Pruned,
  PruneOptions,
  TurnFilter,
  TurnRecord,
  TurnSummary,
} from '../protocol/operations.ts';
import type { Scheduling, TurnRequest } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { noSuchTurn, type FollowOptions, type Gateway } from './gateway.ts';
import { ApiConnection } from './http-connection.ts';
import { followOverHttp } from './http-events.ts';

function pathOf(id: string): string {
  // A URL cannot hold these as a segment: they would name another route.
  if (/^\.{0,2}$/.test(id)) throw noSuchTurn(id);
  return `/turns/${encodeURIComponent(id.toWellFormed())}`;
}

/** Reaches turns through the API at `PAWL_URL` alone. */
export class HttpGateway implements Gateway {
  readonly #api: ApiConnection;
  /** Undefined leaves the choice to the server. */
  readonly #taskQueue: string | undefined;

  constructor(env: NodeJS.ProcessEnv, secrets: Secrets, taskQueue?: string) {
    this.#api = new ApiConnection(env, secrets);
    this.#taskQueue = taskQueue || env.PAWL_TASK_QUEUE || undefined;
  }

  start(id: string, request: TurnRequest, scheduling: Scheduling = {}): Promise<TurnSummary> {
    const taskQueue = scheduling.taskQueue ?? this.#taskQueue;
    return this.#api.json('/turns', { body: { ...request, ...scheduling, taskQueue, id } });
  }

  async find(id: string): Promise<TurnSummary | undefined> {
    try {
      return await this.#api.json(pathOf(id));
    } catch (error) {
      if (error instanceof UsageError && error.reason === 'notFound') return undefined;
      throw error;
    }
  }

  list({ labels, ...filter }: TurnFilter): Promise<TurnSummary[]> {
    return this.#api.json('/turns', { query: { ...filter, labels: labels && JSON.stringify(labels) } });
  }

  async *events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent> {
    yield* followOverHttp(this.#api, `${pathOf(id)}/events`, options);
  }

  async abort(id: string): Promise<void> {
    await this.#api.json(`${pathOf(id)}/abort`, { body: {} });
  }

  async steer(id: string, text: string): Promise<void> {
    await this.#api.json(`${pathOf(id)}/steer`, { body: { text } });
  }

  async decide(id: string, decision: Decision): Promise<void> {
    await this.#api.json(`${pathOf(id)}/decide`, { body: decision });
  }

  async record(id: string): Promise<TurnRecord> {
    return this.#api.json(`${pathOf(id)}/record`);
  }

  async diff(id: string, { turnOnly = false }): Promise<Patch> {
    const { headers, body } = await this.#api.send(`${pathOf(id)}/diff`, 'application/octet-stream', {
      query: { turnOnly },
    });
    return {
      bytes: Buffer.from(await body.arrayBuffer()),
      truncated: headers['pawl-truncated'] === 'true',
      stale: headers['pawl-stale'] === 'true',
    };
  }

  prune(options: PruneOptions): Promise<Pruned> {
    return this.#api.json('/prune', { body: options });
  }

  checkup(taskQueue = this.#taskQueue): Promise<Check[]> {
    return this.#api.json('/checkup', { query: { taskQueue } });
  }

  close(): Promise<void> {
    return this.#api.close();
  }
}
