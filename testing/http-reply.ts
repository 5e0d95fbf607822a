import { once } from 'node:events';
import { STATUS_CODES, type ServerResponse } from 'node:http';
import type { Reply } from './replies.ts';
import type { ModelRequest } from './request.ts';
import { framesOf } from './stream.ts';
import type { Frame, Wire } from './wire.ts';

interface Exchange {
  wire: Wire;
  request: ModelRequest;
  requestBytes: number;
  response: ServerResponse;
  /** Fires when the client hangs up or the reply ends. */
  closed: AbortSignal;
}

const EVENT_STREAM = 'text/event-stream; charset=utf-8';
const PADDING = Buffer.from(`:${' '.repeat(64 * 1024)}\n\n`);
const PADDING_COUNT = 128;

/** Plays a reply over HTTP. Rejects if the client hangs up while more is to come. */
export async function sendReply(reply: Reply, exchange: Exchange): Promise<void> {
  const { wire, request, requestBytes, response, closed } = exchange;
  const head = (status: number, contentType: string) =>
    response.setHeader('content-type', contentType).writeHead(status, reply.headers);

  if (reply.type === 'silence') return;
  if (reply.type === 'raw') return void head(200, EVENT_STREAM).end(reply.text);
  if (reply.type === 'status') {
    const { status, error } = reply;
    if (typeof error === 'string') return void head(status, 'text/plain; charset=utf-8').end(error);
    const body = wire.errorBody({ message: STATUS_CODES[status] ?? 'Error', ...error }, status);
    return void head(status, 'application/json').end(JSON.stringify(body));
  }

  head(200, EVENT_STREAM);
  for await (const frames of framesOf(reply, wire.encoder(request), requestBytes, closed)) {
    await write(frames.map(wire.eventText ?? serverSentEvent).join(''), exchange);
  }
  if (reply.ending.type === 'cut') await resetOnceRead(exchange);
  else if (reply.ending.type !== 'stall') response.end();
}

function serverSentEvent(frame: Frame): string {
  return `event: ${frame.type}\ndata: ${JSON.stringify(frame)}\n\n`;
}

async function write(data: string | Buffer, { response, closed }: Exchange): Promise<void> {
  if (!response.write(data)) await once(response, 'drain', { signal: closed });
}

/**
 * A reset makes a client drop what it has buffered, and no delay is long enough on a busy machine. So more comments
 * follow than the socket's buffers hold: they can only be written once the client has read what came before.
 */
async function resetOnceRead(exchange: Exchange): Promise<void> {
  for (let count = 0; count < PADDING_COUNT; count++) await write(PADDING, exchange);
  exchange.response.socket?.resetAndDestroy();
}
