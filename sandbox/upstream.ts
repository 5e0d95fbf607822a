// The worker's own proxy, through which the sandbox's proxy reaches what it allows.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import { BlockList, connect, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { connect as connectSecurely } from 'node:tls';
import { hostAndPort, isLoopbackAddress, parseHostPattern, type proxyOptions } from '../protocol/network.ts';

export type UpstreamSettings = ReturnType<typeof proxyOptions>;

export interface Target {
  host: string;
  port: number;
}

/** No message of this file quotes the URL, which may hold a password. */
export class Upstream {
  readonly #url: URL;

  private constructor(url: URL) {
    this.#url = url;
  }

  /** Undefined where the way is direct. As for the worker's own requests, HTTP_PROXY stands in for HTTPS_PROXY. */
  static for(target: Target, use: 'tunnel' | 'plain', settings: UpstreamSettings | undefined): Upstream | undefined {
    const written = ((use === 'tunnel' && settings?.httpsProxy) || settings?.httpProxy)?.trim();
    if (!settings || !written || isExempt(target, settings.noProxy)) return undefined;
    const url = written.includes('://') ? written : `http://${written}`;
    if (/^https?:/i.test(url) && URL.canParse(url)) return new Upstream(new URL(url));
    throw new Error("the worker's proxy is not an http:// or https:// URL");
  }

  get headers(): Record<string, string> {
    const { username, password } = this.#url;
    if (!username && !password) return {};
    return { 'proxy-authorization': `Basic ${Buffer.from(unescape(`${username}:${password}`)).toString('base64')}` };
  }

  connect(): Socket {
    const isSecure = this.#url.protocol === 'https:';
    const host = this.#url.hostname.replace(/[[\]]/g, '');
    const port = Number(this.#url.port) || (isSecure ? 443 : 80);
    return isSecure
      ? connectSecurely({ host, port, servername: isIP(host) ? undefined : host })
      : connect({ host, port, noDelay: true, autoSelectFamily: true });
  }

  /** Turns a connection to this proxy into one to the target. */
  async tunnel(socket: Socket, { host, port }: Target): Promise<void> {
    const path = hostAndPort(host, port);
    const headers = { ...this.headers, host: path, connection: 'keep-alive' };
    const request = http.request({ createConnection: () => socket, method: 'CONNECT', path, headers }).end();
    const [{ statusCode = 0 }, , head] = (await once(request, 'connect')) as [IncomingMessage, Socket, Buffer];
    if (statusCode < 200 || statusCode > 299) throw refusedWith(statusCode);
    socket.unshift(head);
  }

  /** Throws on a page of the proxy's own, which may quote the request with its credentials. */
  screen({ statusCode, headers }: IncomingMessage): void {
    if (statusCode === 407 || 'x-squid-error' in headers) throw refusedWith(statusCode);
  }
}

const refusedWith = (status: number | undefined) => new Error(`the worker's proxy answered ${status}`);

/** NO_PROXY as curl and Go read it: `*`, names with all below them, addresses and subnets, and optional ports. */
function isExempt({ host, port }: Target, noProxy: string): boolean {
  if (isLoopbackAddress(host)) return true;
  return noProxy.split(/[\s,]+/).some((entry) => {
    if (entry === '*') return true;
    if (entry.includes('/')) return isInSubnet(host, entry);
    const pattern = parseHostPattern(entry.replace(/^\*?\./, ''));
    if (!pattern || (pattern.port ?? port) !== port) return false;
    return host === pattern.host || host.endsWith(`.${pattern.host}`);
  });
}

function isInSubnet(host: string, subnet: string): boolean {
  const [network = '', bits = ''] = subnet.split('/');
  const family = isIP(network);
  if (!family || family !== isIP(host) || !/^\d+$/.test(bits) || Number(bits) > (family === 4 ? 32 : 128)) return false;
  const type = family === 4 ? 'ipv4' : 'ipv6';
  const list = new BlockList();
  list.addSubnet(network, Number(bits), type);
  return list.check(host, type);
}
