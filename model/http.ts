import { createParser } from 'eventsource-parser';
import { request, type Dispatcher } from 'undici';
import { describeError, errorCodeOf } from '../protocol/errors.ts';
import { parseJsonObject } from '../protocol/items.ts';
import { headerOf, reported, TransportFailure, unreadable, type ResponseHeaders } from './errors.ts';

export const MAX_RESPONSE_BYTES = 128 * 1024 * 1024;
export const ERROR_BODY_BYTES = 64 * 1024;
const LINGER_MS = 1000;

export interface ModelRequest {
  url: string;
  headers: Record<string, string>;
  body: object;
  idleTimeoutMs: number;
  dispatcher: Dispatcher;
  signal: AbortSignal;
  /** For a response that is not server-sent events. */
  decode?: (chunks: AsyncIterable<Uint8Array>) => AsyncIterable<Frame>;
  onHeaders(headers: ResponseHeaders): void;
}

/** One event of a stream: its data, and the name that the stream gave it. */
export interface Frame {
  data: string;
  name?: string;
}

type Body = Dispatcher.ResponseData['body'];

/** Sends one request, never a second, and yields the server-sent events of its response. */
export async function* streamOverHttp(model: ModelRequest): AsyncGenerator<Frame> {
  const { statusCode: status, headers, body } = await send(model);
  model.onHeaders(headers);
  body.on('error', () => {});
  if (status < 200 || status > 299)
    throw new TransportFailure({ type: 'status', status, headers, body: await startOf(body) });
  if (/json|html/.test(headerOf(headers, 'content-type') ?? '')) {
    const text = await startOf(body);
    throw parseJsonObject(text)?.error ? reported(text) : unreadable(`it is not an event stream: ${text}`);
  }
  try {
    yield* (model.decode ?? framesOf)(bounded(body.iterator({ destroyOnReturn: false })));
  } catch (error) {
    body.destroy();
    if (error instanceof TransportFailure || model.signal.aborted) throw error;
    throw new TransportFailure(
      errorCodeOf(error) === 'UND_ERR_BODY_TIMEOUT'
        ? { type: 'idle', waitedMs: model.idleTimeoutMs }
        : { type: 'reset', cause: describeError(error) },
    );
  } finally {
    // The terminal event is enough. The rest is drained in the background, so that the connection can be used again.
    const timer = setTimeout(() => body.destroy(), LINGER_MS).unref();
    body.once('close', () => clearTimeout(timer)).resume();
  }
}

async function* bounded(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > MAX_RESPONSE_BYTES) throw unreadable(`it is over ${MAX_RESPONSE_BYTES >> 20} MiB`);
    yield chunk;
  }
}

export async function* framesOf(chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<Frame> {
  const frames: Frame[] = [];
  const parser = createParser({ onEvent: ({ data, event }) => frames.push({ data, name: event }) });
  const decoder = new TextDecoder();
  for await (const chunk of chunks) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* frames.splice(0);
  }
}

async function send({ url, headers, body, idleTimeoutMs, dispatcher, signal }: ModelRequest) {
  try {
    return await request(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', accept: 'text/event-stream', ...headers },
      body: JSON.stringify(body),
      headersTimeout: idleTimeoutMs,
      bodyTimeout: idleTimeoutMs,
      dispatcher,
      signal,
    });
  } catch (error) {
    if (signal.aborted) throw error;
    throw new TransportFailure(
      errorCodeOf(error) === 'UND_ERR_HEADERS_TIMEOUT'
        ? { type: 'noHeaders', waitedMs: idleTimeoutMs }
        : { type: 'connect', cause: describeError(error) },
    );
  }
}

async function startOf(body: Body): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((bytes += chunk.length) > ERROR_BODY_BYTES) break;
    }
  } catch {
    // The status has already said what went wrong; whatever came of the body will do.
  }
  return Buffer.concat(chunks).toString();
}
