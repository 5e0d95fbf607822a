import { once } from 'node:events';
import { STATUS_CODES, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { createParser } from 'eventsource-parser';
import { WebSocketServer, type WebSocket } from 'ws';
import { z } from 'zod';
import { fault, type Reply } from './replies.ts';
import type { ModelRequest } from './request.ts';
import { responsesWire } from './wires/responses.ts';
import { framesOf } from './wires/wire.ts';

type StatusReply = Extract<Reply, { type: 'status' }>;

export interface ReceivedRequest extends Pick<ModelRequest, 'at' | 'transport'> {
  incoming: IncomingMessage;
  /** The body, with all that `previous_response_id` stands for put back in its input. */
  bytes: Buffer;
  itemsSent?: number;
  closed: AbortSignal;
}

/** What the sockets need of the scripted model. */
interface Responder {
  answer(received: ReceivedRequest): Promise<{ request: ModelRequest; reply: Reply }>;
  handshakeHeaders(): Record<string, string>;
}

const createEvent = z.looseObject({
  type: z.literal('response.create'),
  previous_response_id: z.string().nullish(),
  input: z.array(z.unknown()),
});
const terminalEvent = z.object({ response: z.object({ id: z.string(), output: z.array(z.unknown()) }) });

/** The Responses API over WebSocket. Like the provider, a socket remembers only its latest response. */
export class SocketServer {
  readonly #responder: Responder;
  readonly #server = new WebSocketServer({ noServer: true, maxPayload: 0 });

  constructor(responder: Responder) {
    this.#responder = responder;
    this.#server.on('headers', (lines) => lines.push(...headerLines(responder.handshakeHeaders())));
  }

  get size(): number {
    return this.#server.clients.size;
  }

  hangUp(): void {
    for (const socket of this.#server.clients) socket.terminate();
  }

  upgrade(incoming: IncomingMessage, connection: Duplex, head: Buffer, refusal: number | Reply | undefined): void {
    connection.on('error', () => {});
    const refused = incoming.url?.split('?')[0] === responsesWire.path ? refusal : 404;
    const reply = typeof refused === 'number' ? fault.status(refused) : refused;
    if (reply) return refuse(connection, reply.type === 'status' ? reply : { type: 'status', status: 500, error: {} });
    this.#server.handleUpgrade(incoming, connection, head, (socket) => this.#serve(socket, incoming));
  }

  #serve(socket: WebSocket, incoming: IncomingMessage): void {
    let latest: { id: string; items: unknown[] } | undefined;
    const respond = async (text: string, closed: AbortSignal) => {
      const event = createEvent.parse(JSON.parse(text));
      const earlier = event.previous_response_id ? latest?.id === event.previous_response_id && latest.items : [];
      if (!earlier) return sendError(socket, { status: 400, error: { code: 'previous_response_not_found' } });
      const input = [...earlier, ...event.input];
      const bytes = Buffer.from(JSON.stringify({ ...event, input }));
      const received = { incoming, bytes, closed, at: performance.now(), itemsSent: event.input.length };
      const { request, reply } = await this.#responder.answer({ ...received, transport: 'websocket' });
      latest = undefined;

      if (reply.type === 'status') return sendError(socket, reply);
      if (reply.type === 'raw') {
        createParser({ onEvent: ({ data }) => socket.send(data) }).feed(reply.text);
        return socket.close(1000);
      }
      if (reply.type === 'silence') return aborted(closed);
      for await (const frames of framesOf(reply, responsesWire.encoder(request), bytes.length, closed)) {
        for (const frame of frames) {
          if (frame.type === 'response.completed' || frame.type === 'response.incomplete') {
            const { id, output } = terminalEvent.parse(frame).response;
            latest = { id, items: [...input, ...output] };
          }
          socket.send(JSON.stringify(frame));
        }
      }
      if (reply.ending.type === 'stall') await aborted(closed);
      if (reply.ending.type === 'endEarly') socket.close(1000);
      if (reply.ending.type === 'cut') {
        // A reset makes a client drop what it has not read. Its pong shows that it has read everything.
        socket.ping();
        await once(socket, 'pong', { signal: closed });
        incoming.socket.resetAndDestroy();
      }
    };
    socket.on('error', () => {});
    socket.on('message', (data: Buffer) => {
      const closing = new AbortController();
      const close = () => closing.abort();
      socket.once('close', close);
      void respond(data.toString(), closing.signal)
        .catch(() => socket.terminate())
        .finally(() => {
          socket.off('close', close);
          close();
        });
    });
  }
}

async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

const headerLines = (headers: Record<string, string> = {}) => Object.entries(headers).map((pair) => pair.join(': '));

function errorOf({ status, error }: Omit<StatusReply, 'type'>) {
  return typeof error === 'string' ? error : { message: STATUS_CODES[status] ?? 'Error', ...error };
}

function sendError(socket: WebSocket, reply: Omit<StatusReply, 'type'>): void {
  socket.send(JSON.stringify({ type: 'error', status: reply.status, error: errorOf(reply), headers: reply.headers }));
}

function refuse(connection: Duplex, reply: StatusReply): void {
  const error = errorOf(reply);
  const body = typeof error === 'string' ? error : JSON.stringify(responsesWire.errorBody(error));
  const headers = { ...reply.headers, connection: 'close', 'content-length': String(Buffer.byteLength(body)) };
  const lines = [
    `HTTP/1.1 ${reply.status} ${STATUS_CODES[reply.status] ?? 'Error'}`,
    ...headerLines(headers),
    '',
    body,
  ];
  connection.end(lines.join('\r\n'), () => connection.destroy());
}
