import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import http, { type IncomingMessage, type ServerResponse } from 'node:http';
import { BlockList, connect, isIP, type Socket } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeError } from '../protocol/errors.ts';
import { hostAndPort, parseHostPattern, type HostPattern } from '../protocol/network.ts';
import { Upstream, type Target, type UpstreamSettings } from './upstream.ts';

const MAX_REPORTED_BLOCKS = 20;
const LOOKUP_MS = 2000;
const UNRESOLVED_MS = 60_000;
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
  readonly #upstream: UpstreamSettings | undefined;
  readonly #server = http.createServer({ requestTimeout: 0 });
  readonly #sockets = new Set<Socket>();
  readonly #blocks = new Map<string, Block>();
  #isClosed = false;

  constructor(list: AllowList, upstream?: UpstreamSettings) {
    this.#upstream = upstream;
    this.#list = list;
    this.#server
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

  get blocks(): Block[] {
    return [...this.#blocks.values()];
  }

  accept(socket: Socket): void {
    socket.allowHalfOpen = true;
    this.#server.emit('connection', socket.setNoDelay());
  }

  close(): void {
    this.#isClosed = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  async #tunnel(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    const target = targetOf(request.url ?? '');
    const via = Upstream.for(target, 'tunnel', this.#upstream);
    const upstream = await this.#dial(target, via, client);
    await via?.tunnel(upstream, target);
    upstream.allowHalfOpen = true;
    client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    upstream.write(head);
    upstream.on('error', () => client.destroy());
    client.pipe(upstream).pipe(client);
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [, authority, path = ''] = /^http:\/\/([^/?#]+)(.*)$/i.exec(request.url ?? '') ?? [];
    if (!authority) throw new Refusal(400, 'The proxy takes an absolute http:// URL, or CONNECT');
    const target = targetOf(authority, 80);
    const via = Upstream.for(target, 'plain', this.#upstream);
    // The answer to TRACE is the request, which would have the credentials of the worker's proxy in it.
    if (via && request.method === 'TRACE') throw new Refusal(405, 'The proxy does not pass TRACE on');
    const upstream = await this.#dial(target, via, response);
    // Spelled anew, so that the next proxy cannot read another host out of it than was checked.
    const origin = via ? `http://${hostAndPort(target.host, target.port).replace(/:80$/, '')}` : '';
    const outgoing = http.request({
      createConnection: () => upstream,
      method: request.method,
      path: origin + (path.startsWith('/') ? path : `/${path}`),
      // The URL is what was checked, so it and not the command's Host header picks the site.
      headers: { ...endToEndHeaders(request), ...via?.headers, host: authority },
    });
    request.pipe(outgoing);
    const answer = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject);
      outgoing.on('close', () => reject(new Error('the server closed the connection')));
    });
    via?.screen(answer);
    // Node frames the body anew, in a way that this client understands.
    const { 'transfer-encoding': _framing, ...headers } = endToEndHeaders(answer);
    response.writeHead(answer.statusCode ?? 502, answer.statusMessage, headers);
    pipeline(answer, response, () => {});
  }

  /** A connection that lasts no longer than its `user`. */
  async #dial(target: Target, via: Upstream | undefined, user: Duplex | ServerResponse): Promise<Socket> {
    const verdict = await this.#list.judge(target, via ? 'upstream' : 'direct');
    if (verdict.type === 'blocked') {
      if (this.#blocks.size < MAX_REPORTED_BLOCKS) this.#blocks.set(verdict.missing, verdict);
      throw new Refusal(403, `Blocked by the network policy: ${verdict.reason}`);
    }
    if (user.destroyed || this.#isClosed) throw new Error('the client has gone');
    const socket = this.#track(via?.connect() ?? connectTo(target, verdict.addresses));
    user.once('close', () => socket.destroy());
    await once(socket, 'connect').catch((error: unknown) => {
      const what = via ? "the worker's proxy" : hostAndPort(target.host, target.port);
      throw new Refusal(502, `Cannot reach ${what}: ${describeError(error)}`);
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

type Verdict = { type: 'allowed'; addresses: LookupAddress[] } | ({ type: 'blocked' } & Block);

const INTERNAL_IPV4 = `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
  192.168.0.0/16 198.18.0.0/15 224.0.0.0/3`;
const INTERNAL_IPV6 = '::/96 64:ff9b:1::/48 2002::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8';

const subnets = (list: string) =>
  list.split(/\s+/).map((subnet) => {
    const [network = '', bits] = subnet.split('/');
    return [network, Number(bits)] as const;
  });

// A BlockList applies its IPv4 rules to IPv4-mapped addresses by itself, but not to those of NAT64.
const internal = new BlockList();
for (const [network, bits] of subnets(INTERNAL_IPV4)) {
  internal.addSubnet(network, bits, 'ipv4');
  internal.addSubnet(`64:ff9b::${network}`, 96 + bits, 'ipv6');
}
for (const [network, bits] of subnets(INTERNAL_IPV6)) internal.addSubnet(network, bits, 'ipv6');

const isInternal = (address: string) => internal.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** Decides where a command may connect. */
export class AllowList {
  readonly #patterns: HostPattern[];
  readonly #resolve: (name: string) => Promise<LookupAddress[]>;
  readonly #unresolvedAt = new Map<string, number>();

  constructor(entries: readonly string[], resolve = (name: string) => lookup(name, { all: true })) {
    this.#patterns = entries.flatMap((entry) => parseHostPattern(entry) ?? []);
    this.#resolve = resolve;
  }

  /** Rejects if a listed name does not resolve. Any other is never looked up: a query could carry data out. */
  async judge({ host, port }: Target, route: 'direct' | 'upstream' = 'direct'): Promise<Verdict> {
    const asked = hostAndPort(host, port);
    if (!this.#lists(host, port)) return { type: 'blocked', missing: asked, reason: `${asked} is not in allow_hosts` };
    if (isIP(host)) return { type: 'allowed', addresses: [{ address: host, family: isIP(host) }] };

    const found = await (route === 'direct' ? this.#resolve(host) : this.#tryToResolve(host));
    const addresses = found.filter(({ address }) => !isInternal(address) || this.#lists(address, port));
    // An upstream proxy is given the name and picks an address itself, so there every one must pass.
    const passes = route === 'direct' ? addresses.length > 0 : addresses.length === found.length;
    if (passes) return { type: 'allowed', addresses };
    const others = found.filter((address) => !addresses.includes(address));
    const refused = others.find(({ family }) => family === 4) ?? others[0];
    if (!refused) throw new Error(`${host} has no address`);
    const missing = hostAndPort(refused.address, port);
    return {
      type: 'blocked',
      missing,
      reason: `${asked} leads to the internal address ${missing}, which is not in allow_hosts`,
    };
  }

  /** Behind a proxy there is often no name server, or one that never answers. That is waited for once a minute. */
  async #tryToResolve(host: string): Promise<LookupAddress[]> {
    if (Date.now() - (this.#unresolvedAt.get(host) ?? 0) < UNRESOLVED_MS) return [];
    const found = await Promise.race([
      this.#resolve(host).catch(() => []),
      sleep(LOOKUP_MS, undefined, { ref: false }),
    ]);
    if (!found) this.#unresolvedAt.set(host, Date.now());
    return found ?? [];
  }

  #lists(written: string, port: number): boolean {
    const host = parseHostPattern(written)?.host;
    return this.#patterns.some(
      (pattern) =>
        (pattern.port ?? port) === port &&
        (pattern.kind === 'subdomains' ? host?.endsWith(`.${pattern.host}`) : host === pattern.host),
    );
  }
}
