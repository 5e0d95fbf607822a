import { EnvHttpProxyAgent, request, type Dispatcher } from 'undici';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import { proxyOptions } from '../protocol/network.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { oneLine } from '../protocol/text.ts';
import { apiErrorSchema, apiToken, KEEP_ALIVE_MS, MAX_BODY_BYTES, tooLarge } from './http-protocol.ts';

interface Call {
  query?: Record<string, string | number | boolean | undefined>;
  /** Makes it a POST. */
  body?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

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
export class ApiConnection {
  readonly url: string;
  readonly #token: string | undefined;
  readonly #secrets: Secrets;
  readonly #dispatcher: Dispatcher;
  #hasAnswered = false;
  #isClosed = false;

  constructor(env: NodeJS.ProcessEnv, secrets: Secrets) {
    this.url = baseUrl(env.PAWL_URL);
    this.#token = apiToken(env);
    this.#secrets = secrets;
    secrets.add(this.#token);
    this.#dispatcher = new EnvHttpProxyAgent(proxyOptions(env));
  }

  /** Resolves to a success of the given media type. Redirects are not followed: the token goes to one place. */
  async send(path: string, accept: string, { query = {}, body, headers, signal }: Call = {}) {
    const json = body && JSON.stringify(body);
    // The server may hang up on such a body before its refusal is read.
    if (json && Buffer.byteLength(json) > MAX_BODY_BYTES) throw new UsageError(tooLarge(MAX_BODY_BYTES));
    const response = await request(`${this.url}/v1${path}`, {
      method: body ? 'POST' : 'GET',
      query: Object.fromEntries(Object.entries(query).filter(([, value]) => value !== undefined)),
      body: json,
      headers: {
        accept,
        ...(body && { 'content-type': 'application/json' }),
        ...(this.#token && { authorization: `Bearer ${this.#token}` }),
        ...headers,
      },
      signal,
      dispatcher: this.#dispatcher,
      bodyTimeout: 3 * KEEP_ALIVE_MS,
    }).catch((error: unknown) => {
      signal?.throwIfAborted();
      throw this.#unreachable(error);
    });
    this.#hasAnswered = true;
    if (response.statusCode < 300 && String(response.headers['content-type']).startsWith(accept)) return response;
    throw this.#refusal(response.statusCode, await response.body.json().catch(() => undefined));
  }

  async json<Answer>(path: string, call?: Call): Promise<Answer> {
    return (await (await this.send(path, 'application/json', call)).body.json()) as Answer;
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#dispatcher.destroy();
  }

  #unreachable(error: unknown): Error {
    if (this.#isClosed) return new UsageError('The client is closed.');
    const message = this.#secrets.redact(`Cannot reach the API at ${this.url}: ${describeError(error)}.`);
    const mayHaveTurn = this.#hasAnswered || CUT_OFF.has(errorCodeOf(error) ?? '');
    return mayHaveTurn ? new Error(message) : new UsageError(`${message} Check PAWL_URL.`);
  }

  #refusal(status: number, body: unknown): Error {
    const error = apiErrorSchema.safeParse(body).data?.error;
    const said = error?.message ?? `${this.url} answered HTTP ${status}, and not as pawl's API does. Check PAWL_URL.`;
    const message = oneLine(this.#secrets.redact(said), 2000);
    if (status >= 500 || status === 408 || status === 429) return new Error(message);
    return new UsageError(message, error?.code === 'notFound' || error?.code === 'conflict' ? error.code : 'invalid');
  }
}
