import { stringify } from 'node:querystring';
import * as read from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import type { Decision } from '../protocol/approvals.ts';
import type { BatchEvent } from '../protocol/batch.ts';
import { validTraceparent } from '../protocol/callers.ts';
import { gapsFromHeaders } from '../protocol/diffs.ts';
import { describeError, errorCodeOf, noSuchTurn, UsageError } from '../protocol/errors.ts';
import type { TurnEvent } from '../protocol/events.ts';
import type { Fleet } from '../protocol/fleet.ts';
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
import { oneLine } from '../protocol/text.ts';
import type { GivenUp } from '../protocol/webhooks.ts';
import type { Batches } from './batches.ts';
import type { Deliveries } from './deliveries.ts';
import { ClientClosed, type FollowOptions, type Gateway, type Tokens } from './gateway.ts';
import { apiErrorSchema, apiToken, isLastEvent, MAX_BODY_BYTES, tooLarge } from './http-protocol.ts';
import { networkTransport, type ApiResponse, type Transport } from './transports.ts';

function pathOf(id: string, of = 'turns'): string {
  // A URL cannot hold these as a segment: they would name another route.
  if (/^\.{0,2}$/.test(id)) throw noSuchTurn(id);
  return `/${of}/${encodeURIComponent(id.toWellFormed())}`;
}

/** Reaches turns through the API at `PAWL_URL` alone. */
export class HttpGateway implements Gateway {
  readonly #api: ApiConnection;
  /** Undefined leaves the choice to the server. */
  readonly #taskQueue: string | undefined;

  readonly deliveries: Deliveries = {
    request: async (id, options) => this.#api.json(`${pathOf(id)}/deliver`, { body: options }),
    status: async (id) => this.#api.json(`${pathOf(id)}/delivery`),
    watch: async (id, options) => this.#api.json(`${pathOf(id)}/watch`, { body: options }),
    watchOf: async (id) => this.#api.json(`${pathOf(id)}/watch`),
    unwatch: async (id) => this.#api.json(`${pathOf(id)}/unwatch`, { body: {} }),
  };

  readonly batches: Batches = {
    start: (id, request, { taskQueue = this.#taskQueue, ...scheduling }) =>
      this.#api.json('/batches', { body: { ...request, ...scheduling, taskQueue, id } }),
    dryRun: (request, { taskQueue = this.#taskQueue } = {}) =>
      this.#api.json('/batch-dry-runs', { body: { ...request, taskQueue } }),
    list: (limit) => this.#api.json('/batches', { query: { limit } }),
    summary: async (id) => this.#api.json(`${pathOf(id, 'batches')}/summary`),
    report: async (id) => this.#api.json(pathOf(id, 'batches')),
    refresh: async (id) => this.#api.json(`${pathOf(id, 'batches')}/refresh`, { body: {} }),
    events: (id, options) => followOverHttp<BatchEvent>(this.#api, `${pathOf(id, 'batches')}/events`, options),
    abort: async (id) => this.#api.json(`${pathOf(id, 'batches')}/abort`, { body: {} }).then(() => {}),
    retry: async (id, body) => this.#api.json(`${pathOf(id, 'batches')}/retry`, { body }),
    deliver: async (id, body) => this.#api.json(`${pathOf(id, 'batches')}/deliver`, { body }),
  };

  readonly tokens: Tokens = {
    create: async (body) => (await this.#api.json<{ token: string }>('/tokens', { body })).token,
    list: () => this.#api.json('/tokens'),
    revoke: async (name) => this.#api.json(`${pathOf(name, 'tokens')}/revoke`, { body: {} }).then(() => {}),
  };

  constructor(env: NodeJS.ProcessEnv, secrets: Secrets, taskQueue?: string, transport = networkTransport(env)) {
    this.#api = new ApiConnection(env, secrets, transport);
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
    yield* followOverHttp<TurnEvent>(this.#api, `${pathOf(id)}/events`, options);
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
      bytes: await read.buffer(body).catch(this.#api.brokeOff),
      truncated: headers['pawl-truncated'] === 'true',
      stale: headers['pawl-stale'] === 'true',
      ...gapsFromHeaders(headers),
    };
  }

  prune(options: PruneOptions): Promise<Pruned> {
    return this.#api.json('/prune', { body: options });
  }

  givenUp(): Promise<GivenUp[]> {
    return this.#api.json('/webhooks/given-up');
  }

  checkup(taskQueue = this.#taskQueue): Promise<Check[]> {
    return this.#api.json('/checkup', { query: { taskQueue } });
  }

  fleet(days: number): Promise<Fleet> {
    return this.#api.json('/fleet', { query: { days } });
  }

  close(): Promise<void> {
    return this.#api.close();
  }
}

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;
/** A stream that comes straight back is not worth a notice. */
const QUIET_FAILURES = 3;

async function* messagesOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<EventSourceMessage> {
  const ready: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => void ready.push(message) });
  const decoder = new TextDecoder();
  for await (const chunk of body) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* ready.splice(0);
  }
}

/** Yields events up to the last one, each once, over as many streams as that takes. */
async function* followOverHttp<Event extends { type: string; seq?: number }>(
  api: ApiConnection,
  path: string,
  { after, signal, onStalled }: FollowOptions,
): AsyncGenerator<Event> {
  let cursor = after;
  let deltasYielded = 0;
  for (let failures = 0; ; failures++) {
    let cause = 'The server closed it.';
    try {
      const headers = cursor === undefined ? undefined : { 'last-event-id': String(cursor) };
      const { body } = await api.send(path, 'text/event-stream', { headers, signal });
      let deltasRead = 0;
      for await (const { event: name = 'message', data } of messagesOf(body)) {
        signal?.throwIfAborted();
        if (name === 'end') return;
        if (name === 'stalled') onStalled?.((JSON.parse(data) as { message: string }).message);
        if (name !== 'message') continue;
        const event = JSON.parse(data) as Event;
        // A new stream repeats the deltas since the last seq.
        if (event.seq === undefined && ++deltasRead <= deltasYielded) continue;
        if (event.seq !== undefined) [cursor, deltasRead] = [event.seq, 0];
        deltasYielded = deltasRead;
        failures = 0;
        yield event;
        if (isLastEvent(event)) return;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof UsageError) throw error;
      cause = describeError(error);
    }
    if (failures === QUIET_FAILURES) onStalled?.(`The event stream is lost; trying again. ${cause}`);
    const delayMs = Math.min(FIRST_DELAY_MS * 2 ** failures, LONGEST_DELAY_MS) * (1 - Math.random() / 4);
    await sleep(delayMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}

interface RequestOptions {
  query?: Record<string, string | number | boolean | undefined>;
  /** Makes it a POST. */
  body?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

const MOST_RATE_WAITS = 60;

/** Failures after which the server may have acted on the request. */
const CUT_OFF = new Set(['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET', 'UND_ERR_HEADERS_TIMEOUT']);

function baseUrl(text = ''): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // The value is not quoted, since it may hold a password.
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
    throw new UsageError('PAWL_URL: must be an http:// or https:// URL, without a user, a password or a query.');
  }
  return url.href.replace(/\/+$/, '');
}

/** Requests to the API at `PAWL_URL`. A `UsageError` would fail again unchanged; any other error may pass. */
class ApiConnection {
  readonly url: string;
  readonly #token: string | undefined;
  readonly #traceparent: string | undefined;
  readonly #secrets: Secrets;
  readonly #transport: Transport;
  #hasAnswered = false;
  #isClosed = false;

  constructor(env: NodeJS.ProcessEnv, secrets: Secrets, transport: Transport) {
    this.url = baseUrl(env.PAWL_URL);
    this.#token = apiToken(env);
    this.#traceparent = validTraceparent(env.TRACEPARENT);
    this.#secrets = secrets;
    secrets.add(this.#token);
    this.#transport = transport;
  }

  /** Resolves to a success of the given media type. */
  async send(path: string, accept: string, options: RequestOptions = {}, waits = 0): Promise<ApiResponse> {
    if (this.#isClosed) throw new ClientClosed();
    const { query = {}, body, headers, signal } = options;
    const json = body && JSON.stringify(body);
    // The server may hang up on such a body before its refusal is read.
    if (json && Buffer.byteLength(json) > MAX_BODY_BYTES) throw new UsageError(tooLarge(MAX_BODY_BYTES));
    const search = stringify(Object.fromEntries(Object.entries(query).filter(([, value]) => value !== undefined)));
    const sending = this.#transport.send(`${this.url}/v1${path}${search && `?${search}`}`, {
      method: body ? 'POST' : 'GET',
      body: json,
      headers: {
        accept,
        ...(body && { 'content-type': 'application/json' }),
        ...(this.#token && { authorization: `Bearer ${this.#token}` }),
        ...(this.#traceparent && { traceparent: this.#traceparent }),
        ...headers,
      },
      signal,
    });
    const response = await sending.catch((error: unknown) => {
      signal?.throwIfAborted();
      throw this.#unreachable(error);
    });
    this.#hasAnswered = true;
    if (response.statusCode < 300 && String(response.headers['content-type']).startsWith(accept)) return response;
    const answer: unknown = await read.json(response.body).catch(() => undefined);
    if (apiErrorSchema.safeParse(answer).data?.error.code !== 'rateLimited' || waits >= MOST_RATE_WAITS)
      throw this.#errorOf(response.statusCode, answer);
    // The server did nothing, so any request may be sent again.
    await sleep(1000 * (1 + Math.random()), undefined, { signal });
    return this.send(path, accept, options, waits + 1);
  }

  async json<Answer>(path: string, options?: RequestOptions): Promise<Answer> {
    const { body } = await this.send(path, 'application/json', options);
    return (await read.json(body).catch(this.brokeOff)) as Answer;
  }

  readonly brokeOff = (error: unknown): never => {
    throw new Error(this.#secrets.redact(`The answer of the API at ${this.url} broke off: ${describeError(error)}.`));
  };

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#transport.close();
  }

  #unreachable(error: unknown): Error {
    if (this.#isClosed) return new ClientClosed();
    const message = this.#secrets.redact(`Cannot reach the API at ${this.url}: ${describeError(error)}.`);
    const mayHaveStarted = this.#hasAnswered || CUT_OFF.has(errorCodeOf(error) ?? '');
    return mayHaveStarted ? new Error(message) : new UsageError(`${message} Check PAWL_URL.`);
  }

  #errorOf(status: number, body: unknown): Error {
    const error = apiErrorSchema.safeParse(body).data?.error;
    const text = error?.message ?? `${this.url} answered HTTP ${status}, and not as pawl's API does. Check PAWL_URL.`;
    const message = oneLine(this.#secrets.redact(text), 2000);
    if (status >= 500 || status === 408 || status === 429) return new Error(message);
    return new UsageError(message, error?.code === 'notFound' || error?.code === 'conflict' ? error.code : 'invalid');
  }
}
