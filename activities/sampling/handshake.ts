import type { Duplex } from 'node:stream';
import { WebSocket, type Dispatcher } from 'undici';
import { describeError } from '../../protocol/errors.ts';
import { ERROR_BODY_BYTES, type ModelRequest } from './http.ts';
import { TransportFailure, type ResponseHeaders, type TransportError } from './transport-error.ts';

export interface Upgraded {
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
