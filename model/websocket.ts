import type { Duplex } from 'node:stream';
import { WebSocket, type Dispatcher } from 'undici';
import { describeError } from '../protocol/errors.ts';
import { parseJsonObject } from '../protocol/items.ts';
import { TransportFailure, unreadable, type ResponseHeaders, type TransportError } from './errors.ts';
import { ERROR_BODY_BYTES, MAX_RESPONSE_BYTES, type Frame, type ModelRequest } from './http.ts';

const NORMAL_CLOSURE = 1000;
const NO_CLOSE_FRAME = 1006;
/** The provider ends a connection at 60 minutes, and a response needs time to finish. */
const OLDEST_MS = 50 * 60_000;

/** An open WebSocket, which carries one response at a time. */
export class ModelSocket {
  /** Those of the handshake. */
  readonly headers: ResponseHeaders;
  readonly #upgraded: Upgraded;
  readonly #openedAt = Date.now();
  #ending: TransportFailure | undefined;
  /** Unset between responses, when a frame belongs to nobody. */
  #listener: { onMessage(data: unknown): void; onEnd(): void } | undefined;

  constructor(upgraded: Upgraded) {
    this.#upgraded = upgraded;
    this.headers = upgraded.headers;
    let cause = 'the WebSocket ended with no close frame';
    upgraded.connection.on('error', (error) => (cause = describeError(error)));
    upgraded.webSocket.binaryType = 'arraybuffer';
    upgraded.webSocket.addEventListener('message', ({ data }) => this.#listener?.onMessage(data));
    upgraded.webSocket.addEventListener('close', ({ code, reason }) => {
      this.#ending =
        code === NO_CLOSE_FRAME
          ? new TransportFailure({ type: 'reset', cause: reason || cause })
          : unreadable(`the WebSocket was closed before the terminal event: ${code} ${reason}`.trim());
      this.#listener?.onEnd();
    });
  }

  get isOpen(): boolean {
    return this.#upgraded.webSocket.readyState === WebSocket.OPEN;
  }

  get isAged(): boolean {
    return Date.now() - this.#openedAt > OLDEST_MS;
  }

  /** Sends one message, and yields frames until the caller has had enough. */
  async *stream(request: Pick<ModelRequest, 'body' | 'idleTimeoutMs' | 'signal'>): AsyncGenerator<Frame> {
    const { body, idleTimeoutMs, signal } = request;
    signal.throwIfAborted();
    const queue: string[] = [];
    let bytes = 0;
    let problem: TransportFailure | undefined;
    let wake = () => {};
    const onEnd = () => wake();
    const timer = setTimeout(() => {
      problem ??= new TransportFailure({ type: 'idle', waitedMs: idleTimeoutMs });
      wake();
    }, idleTimeoutMs);
    const onMessage = (data: unknown) => {
      timer.refresh();
      if (typeof data !== 'string') problem ??= unreadable('a frame is binary');
      else if ((bytes += Buffer.byteLength(data)) > MAX_RESPONSE_BYTES) {
        problem ??= unreadable(`it is over ${MAX_RESPONSE_BYTES >> 20} MiB`);
      } else if (!problem) queue.push(data);
      wake();
    };
    this.#listener = { onMessage, onEnd };
    signal.addEventListener('abort', onEnd);
    try {
      this.#upgraded.webSocket.send(JSON.stringify({ type: 'response.create', ...body }));
      for (;;) {
        while (queue.length) for (const data of queue.splice(0)) yield frameOf(data);
        signal.throwIfAborted();
        const failure = problem ?? this.#ending;
        if (failure) throw failure;
        await new Promise<void>((resolve) => (wake = resolve));
      }
    } finally {
      this.#listener = undefined;
      clearTimeout(timer);
      signal.removeEventListener('abort', onEnd);
    }
  }

  close(): void {
    this.#upgraded.webSocket.close(NORMAL_CLOSURE);
    this.#upgraded.connection.destroy();
  }
}

/** An error frame that has a status stands for an HTTP response. Any other is left to the reader. */
function frameOf(data: string): Frame {
  const { headers, ...event } = (data.includes('"error"') && parseJsonObject(data)) || {};
  const status = Number(event.status ?? event.status_code);
  if (event.type !== 'error' || !(status >= 400 && status < 600)) return { data };
  const named = Object.entries(headers ?? {}).map(([name, value]) => [name.toLowerCase(), String(value)] as const);
  throw new TransportFailure({
    type: 'status',
    status,
    headers: Object.fromEntries(named),
    body: JSON.stringify(event),
  });
}

interface Upgraded {
  webSocket: WebSocket;
  /** What carries it. `WebSocket.close` alone would wait for a peer that may never answer. */
  connection: Duplex;
  headers: ResponseHeaders;
}

/** Opens a WebSocket. The standard API hides why one was refused, so the response is read at the dispatcher. */
export function handshake(request: Omit<ModelRequest, 'body' | 'onHeaders'>): Promise<Upgraded> {
  const { url, headers, idleTimeoutMs, signal } = request;
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    let accepted: Omit<Upgraded, 'webSocket'> | undefined;
    let refused: { status: number; headers: ResponseHeaders } | undefined;
    let body = Buffer.alloc(0);
    let isSettled = false;

    const settle = () => {
      isSettled = true;
      clearTimeout(timer);
      signal.removeEventListener('abort', onAbort);
    };
    const giveUp = (reason: unknown) => {
      if (isSettled) return;
      settle();
      reject(reason);
      webSocket.close();
      accepted?.connection.destroy();
    };
    // Once a status has come, it says what went wrong, however its body ends.
    const fail = (error: TransportError) =>
      giveUp(
        new TransportFailure(
          refused ? { type: 'status', ...refused, body: body.toString(), refusesUpgrade: true } : error,
        ),
      );
    const cannotConnect = (cause: string) => fail({ type: 'connect', cause });
    const onAbort = () => giveUp(signal.reason);

    const watch = (handler: Dispatcher.DispatchHandler): Dispatcher.DispatchHandler => ({
      onRequestStart: (controller, context) => handler.onRequestStart?.(controller, context),
      onRequestUpgrade(controller, status, received, connection) {
        accepted = { connection: connection.on('error', () => {}), headers: received };
        handler.onRequestUpgrade?.(controller, status, received, connection);
      },
      onResponseStart(_, status, received) {
        if (status >= 200) refused = { status, headers: received };
      },
      onResponseData(_, chunk) {
        body = Buffer.concat([body, chunk]);
        if (body.length > ERROR_BODY_BYTES) cannotConnect('the upgrade was refused');
      },
      onResponseEnd: () => queueMicrotask(() => cannotConnect('the upgrade was refused')),
      onResponseError(controller, error) {
        cannotConnect(describeError(error));
        handler.onResponseError?.(controller, error);
      },
    });
    const dispatcher = request.dispatcher.compose(
      (dispatch) => (options, handler) => dispatch({ ...options, headersTimeout: 0 }, watch(handler)),
    );

    const webSocket = new WebSocket(url.replace(/^http/, 'ws'), { headers, dispatcher });
    const timer = setTimeout(() => fail({ type: 'noHeaders', waitedMs: idleTimeoutMs }), idleTimeoutMs);
    signal.addEventListener('abort', onAbort);
    webSocket.addEventListener('close', () => cannotConnect('the answer is not a valid WebSocket handshake'));
    webSocket.addEventListener('open', () => {
      if (!accepted) return;
      settle();
      resolve({ webSocket, ...accepted });
    });
  });
}
