import type { LookupAddress } from 'node:dns';
import { once } from 'node:events';
import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import { connect, type Server, type Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { describeError } from '../protocol/errors.ts';
import { hostAndPort, parseHostPattern } from '../protocol/network.ts';
import type { AllowList, Target } from './allow-list.ts';

const MAX_CONNECTIONS = 256;
const MAX_REPORTED_BLOCKS = 20;
const HOP_BY_HOP = 'connection keep-alive proxy-authenticate proxy-authorization proxy-connection te upgrade'.split(
  ' ',
);

export interface Block {
  /** The `allow_hosts` entry that would let the request through. */
  missing: string;
  reason: string;
}

class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** One command's only way out of its network namespace: an HTTP proxy that dials what the list allows. */
export class FilteringProxy {
  readonly #list: AllowList;
  readonly #server = http.createServer({ requestTimeout: 0 });
  readonly #sockets = new Set<Socket>();
  readonly #blocks = new Map<string, Block>();

  constructor(list: AllowList) {
    this.#list = list;
    this.#server.maxConnections = MAX_CONNECTIONS;
    this.#server
      // A failed accept costs the command one connection, and must not end the supervisor.
      .on('error', () => {})
      .on('connection', (socket) => this.#track(socket))
      .on('request', (request, response) => {
        this.#forward(request, response).catch((error: unknown) => {
          if (response.headersSent) return void response.destroy();
          const { status, phrase, headers, body } = answerTo(error);
          response.writeHead(status, phrase, headers).end(body);
        });
      })
      .on('connect', (request, client, head) => {
        this.#tunnel(request, client, head).catch((error: unknown) => {
          const { status, phrase, headers, body } = answerTo(error);
          const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
          client.resume().end([`HTTP/1.1 ${status} ${phrase}`, ...lines, '', body].join('\r\n'));
        });
      });
  }

  get isServing(): boolean {
    return this.#server.listening;
  }

  get blocks(): Block[] {
    return [...this.#blocks.values()];
  }

  /** Takes over a socket that already listens. */
  serve(listener: Server): void {
    this.#server.listen(listener);
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #tunnel(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    const upstream = await this.#dial(targetOf(request.url ?? ''), client);
    upstream.allowHalfOpen = true;
    client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    upstream.write(head);
    upstream.on('error', () => client.destroy());
    client.pipe(upstream).pipe(client);
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, authority, path = ''] = /^http:\/\/([^/?#]+)(.*)$/i.exec(request.url ?? '') ?? [];
    if (!authority) throw new Refusal(400, 'The proxy takes an absolute http:// URL, or CONNECT');
    const upstream = await this.#dial(targetOf(authority, 80), response);
    const outgoing = http.request({
      createConnection: () => upstream,
      method: request.method,
      path: path.startsWith('/') ? path : `/${path}`,
      // The URL is what was checked, so it and not the command's Host header picks the site.
      headers: { ...endToEndHeaders(request), host: authority },
    });
    request.pipe(outgoing);
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject);
      outgoing.on('close', () => reject(new Error('the server closed the connection')));
    });
    // Node frames the body anew, in a way that this client understands.
    const { 'transfer-encoding': _framing, ...headers } = endToEndHeaders(answer);
    response.writeHead(answer.statusCode ?? 502, answer.statusMessage, headers);
    pipeline(answer, response, () => {});
  }

  /** A connection that lasts no longer than its `user`. */
  async #dial(target: Target, user: Duplex | ServerResponse): Promise<Socket> {
    const verdict = await this.#list.judge(target);
    if ('missing' in verdict) {
      if (this.#blocks.size < MAX_REPORTED_BLOCKS) this.#blocks.set(verdict.missing, verdict);
      throw new Refusal(403, `Blocked by the network policy: ${verdict.reason}`);
    }
    if (user.destroyed || !this.isServing) throw new Error('the client has gone');
    const socket = this.#track(connectTo(target, verdict.addresses));
    user.once('close', () => socket.destroy());
    await once(socket, 'connect').catch((error: unknown) => {
      throw new Refusal(502, `Cannot reach ${hostAndPort(target.host, target.port)}: ${describeError(error)}`);
    });
    return socket;
  }

  #track(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket.on('error', () => socket.destroy()).on('close', () => this.#sockets.delete(socket));
  }
}

/** Dials only the addresses that were checked: a second look-up could answer differently. */
const connectTo = (target: Target, addresses: LookupAddress[]) =>
  connect({
    ...target,
    noDelay: true,
    autoSelectFamily: true,
    lookup: (_name, _options, answer) => process.nextTick(answer, null, addresses),
  });

function targetOf(authority: string, defaultPort?: number): Target {
  const pattern = parseHostPattern(authority);
  const port = pattern?.port ?? defaultPort;
  // A blocked target may be approved as an entry, so it must never read as a wildcard.
  if (!pattern || pattern.kind === 'subdomains' || !port) throw new Refusal(400, 'The target is not a host and port');
  return { host: pattern.host, port };
}

function endToEndHeaders({ headers, headersDistinct }: IncomingMessage): Record<string, string[] | undefined> {
  const dropped = [...HOP_BY_HOP, ...(headers.connection?.toLowerCase().split(/\s*,\s*/) ?? [])];
  const framesBody = (name: string) => name === 'content-length' || name === 'transfer-encoding';
  return Object.fromEntries(
    Object.entries(headersDistinct).filter(([name]) => framesBody(name) || !dropped.includes(name)),
  );
}

function answerTo(error: unknown) {
  const { status, message } =
    error instanceof Refusal ? error : new Refusal(502, `The request failed: ${describeError(error)}`);
  const body = `${message}.\n`;
  const headers = { 'content-type': 'text/plain', 'content-length': Buffer.byteLength(body), connection: 'close' };
  return { status, phrase: http.STATUS_CODES[status], headers, body };
}
