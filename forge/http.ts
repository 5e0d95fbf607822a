import type { Dispatcher } from 'undici';
import { describeError, failure } from '../protocol/errors.ts';
import { proxyOptions } from '../protocol/network.ts';

const TIMEOUT_MS = 60_000;
const MAX_BODY_BYTES = 32 * 1024 ** 2;
const TAIL_BYTES = 64 * 1024;

export type Env = Record<string, string | undefined>;

export interface Request {
  method: 'GET' | 'POST';
  url: string;
  headers: Record<string, string>;
  body?: string;
  /** Keeps only the end of the answer, however long it is. */
  tail?: boolean;
}

export interface Answer {
  status: number;
  headers: Record<string, string | undefined>;
  text: string;
}

/** A redirect's query may hold a signature, which no message should show. */
export const withoutQuery = (url: string): string => url.replace(/\?.*/s, '');

async function readWhole(body: AsyncIterable<Buffer>): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_BODY_BYTES) throw new Error('the answer is larger than 32MB');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

async function readTail(body: AsyncIterable<Buffer>): Promise<string> {
  let tail = Buffer.alloc(0);
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    tail = Buffer.concat([tail, chunk]).subarray(-TAIL_BYTES);
  }
  // A cut line may start inside a character, or inside a secret that redaction would then miss.
  return tail.subarray(bytes > TAIL_BYTES ? tail.indexOf('\n') + 1 : 0).toString();
}

/** Sends one request, through the environment's proxy. It follows no redirect. */
export class Http {
  readonly #env: Env;
  #dispatcher: Promise<Dispatcher> | undefined;

  constructor(env: Env) {
    this.#env = env;
  }

  async send({ url, tail, ...request }: Request, signal: AbortSignal): Promise<Answer> {
    signal.throwIfAborted();
    this.#dispatcher ??= import('undici').then(
      ({ default: undici }) => new undici.EnvHttpProxyAgent(proxyOptions(this.#env)),
    );
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(new Error('no answer within a minute')), TIMEOUT_MS);
    try {
      const { origin, pathname, search } = new URL(url);
      const dispatcher = await this.#dispatcher;
      const response = await dispatcher.request({
        ...request,
        origin,
        path: pathname + search,
        headers: { 'user-agent': 'pawl', ...request.headers },
        signal: AbortSignal.any([signal, deadline.signal]),
      });
      const headers = Object.fromEntries(
        Object.entries(response.headers).map(([name, value]) => [name, String(value)]),
      );
      return { status: response.statusCode, headers, text: await (tail ? readTail : readWhole)(response.body) };
    } catch (error) {
      signal.throwIfAborted();
      const shown = withoutQuery(url);
      throw failure('ForgeUnavailable', `Cannot reach ${shown}: ${describeError(error)}`, { url: shown });
    } finally {
      clearTimeout(timer);
    }
  }

  async close(): Promise<void> {
    const dispatcher = this.#dispatcher;
    this.#dispatcher = undefined;
    await dispatcher?.then(
      (agent) => agent.destroy(),
      () => {},
    );
  }
}
