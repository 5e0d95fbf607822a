import { once } from 'node:events';
import { createServer, STATUS_CODES, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { describeError } from '../protocol/errors.ts';
import { fault, type Reply } from './replies.ts';
import { modelRequest, whyMalformed, type ModelRequest } from './request.ts';
import { SocketServer, type ReceivedRequest } from './socket-server.ts';
import { anthropicWire } from './wires/anthropic.ts';
import { chatWire } from './wires/chat.ts';
import { responsesWire } from './wires/responses.ts';
import { framesOf, type Frame, type Wire } from './wires/wire.ts';

export type Step = Reply | ((request: ModelRequest) => Reply | Promise<Reply>);

/** One step for each request in turn, or a single step for all of them. */
export type Script = Step | readonly Step[];

const isSequence = (script: Script): script is readonly Step[] => Array.isArray(script);

const wires = [responsesWire, chatWire, anthropicWire];

/** A model provider on loopback that answers from a script and records what it was asked. */
export class ScriptedModel {
  /** The base URL, ending in `/v1`. */
  readonly url: string;
  readonly requests: ModelRequest[] = [];
  /** For each request that was refused as malformed, why. */
  readonly malformed: string[] = [];
  /** @internal How many WebSocket upgrades were asked for, refused ones included. */
  upgrades = 0;
  /** @internal A status, or a `fault.status`, with which to refuse them. */
  refuseUpgrades: number | Reply | undefined;
  /** @internal Sent with an accepted upgrade. A streamed reply's own headers have no place on a WebSocket. */
  handshakeHeaders: Record<string, string> = {};
  readonly #sockets = new SocketServer({
    answer: (received) => this.#answer(responsesWire, received),
    handshakeHeaders: () => this.handshakeHeaders,
  });
  readonly #server: Server;
  #script: Script;
  #stepsTaken = 0;

  /** `host` is the IPv4 address to listen on, for workers that cannot reach this process's loopback. */
  static async start(script: Script = [], { host = '127.0.0.1' } = {}): Promise<ScriptedModel> {
    // Closing an idle connection would race with a client that reuses it: a fault that no script asked for.
    const server = createServer({ noDelay: true, keepAliveTimeout: 0 }).listen(0, host);
    await once(server, 'listening');
    return new ScriptedModel(server, script);
  }

  private constructor(server: Server, script: Script) {
    this.#server = server;
    this.#script = script;
    const { address, port } = server.address() as AddressInfo;
    this.url = `http://${address}:${port}/v1`;
    server.on('request', (incoming, response) => {
      this.#serve(incoming, response).catch(() => response.destroy());
    });
    server.on('upgrade', (incoming, connection, head) => {
      this.upgrades++;
      this.#sockets.upgrade(incoming, connection, head, this.refuseUpgrades);
    });
  }

  /** @internal */
  get openSockets(): number {
    return this.#sockets.size;
  }

  /** @internal Ends every WebSocket with no close frame. */
  dropSockets(): void {
    this.#sockets.hangUp();
  }

  get script(): Script {
    return this.#script;
  }

  /** The next request gets the new script's first step. */
  set script(script: Script) {
    this.#script = script;
    this.#stepsTaken = 0;
  }

  /** Also hangs up on replies in progress. */
  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    this.dropSockets();
    await closed;
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url = '' } = incoming;
    const wire = wires.find(({ path }) => method === 'POST' && url.split('?')[0] === path);
    if (!wire) return void response.writeHead(404).end(`The scripted model does not serve ${method} ${url}.`);

    const at = performance.now();
    const closing = new AbortController();
    response.once('close', () => closing.abort());
    const bytes = await buffer(incoming);
    const { request, reply } = await this.#answer(wire, {
      incoming,
      bytes,
      at,
      transport: 'http',
      closed: closing.signal,
    });
    await sendReply(reply, { wire, request, requestBytes: bytes.length, response, closed: closing.signal });
  }

  async #answer(wire: Wire, { incoming, bytes, closed, ...received }: ReceivedRequest) {
    const { headers, url = '' } = incoming;
    const { body, items, problem } = readBody(bytes, wire);
    const index = this.requests.length;
    const request = modelRequest({ index, headers, url, body, items, itemsSent: items.length, ...received }, closed);
    this.requests.push(request);

    const step = this.#takeStep();
    if (problem) this.malformed.push(problem);
    const reply = problem ? refusal(`Malformed request: ${problem}`) : await replyOf(step, request);
    return { request, reply };
  }

  #takeStep(): Step {
    const script = this.#script;
    if (!isSequence(script)) return script;
    const step = script[this.#stepsTaken++];
    return step ?? refusal(`The script ran out: request ${this.#stepsTaken} came after its ${script.length} step(s).`);
  }
}

function readBody(bytes: Buffer, wire: Wire): Pick<ModelRequest, 'body' | 'items'> & { problem?: string } {
  let body: ModelRequest['body'] = {};
  try {
    body = { ...JSON.parse(bytes.toString()) };
    const items = wire.readItems(body);
    return { body, items, problem: whyMalformed({ body, items }) };
  } catch (error) {
    return { body, items: [], problem: describeError(error) };
  }
}

async function replyOf(step: Step, request: ModelRequest): Promise<Reply> {
  try {
    return typeof step === 'function' ? await step(request) : step;
  } catch (error) {
    return refusal(`The script's step threw: ${describeError(error)}`);
  }
}

/** A 400, because no client retries one: a mistake in a test shows at once. */
function refusal(message: string): Reply {
  return fault.status(400, { type: 'invalid_request_error', message });
}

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
async function sendReply(reply: Reply, exchange: Exchange): Promise<void> {
  const { wire, request, requestBytes, response, closed } = exchange;
  const head = (status: number, contentType: string) =>
    response.setHeader('content-type', contentType).writeHead(status, reply.headers);

  switch (reply.type) {
    case 'silence':
      return;
    case 'raw':
      return void head(200, EVENT_STREAM).end(reply.text);
    case 'status': {
      const { status, error } = reply;
      if (typeof error === 'string') return void head(status, 'text/plain; charset=utf-8').end(error);
      const body = wire.errorBody({ message: STATUS_CODES[status] ?? 'Error', ...error }, status);
      return void head(status, 'application/json').end(JSON.stringify(body));
    }
    case 'stream':
      head(200, EVENT_STREAM);
      for await (const frames of framesOf(reply, wire.encoder(request), requestBytes, closed)) {
        await write(frames.map(wire.eventText ?? serverSentEvent).join(''), exchange);
      }
      if (reply.ending.type === 'cut') await resetOnceRead(exchange);
      else if (reply.ending.type !== 'stall') response.end();
  }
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
