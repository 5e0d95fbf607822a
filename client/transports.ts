// How requests reach pawl's API. Neither way follows a redirect: the token goes to one place.
import http, { type IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { proxyOptions } from '../protocol/network.ts';
import { KEEP_ALIVE_MS } from './http-protocol.ts';

export interface ApiRequest {
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body?: string;
  signal?: AbortSignal;
}

export interface ApiResponse {
  statusCode: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

export interface Transport {
  send(url: string, request: ApiRequest): Promise<ApiResponse>;
  /** Ends the requests that are under way too. */
  close(): Promise<void>;
}

const SILENCE_MS = 3 * KEEP_ALIVE_MS;

/** To any server, through the proxies that `env` names. */
export function networkTransport(env: NodeJS.ProcessEnv): Transport {
  const loading = import('undici').then(({ default: undici }) => undici);
  let dispatcher: Dispatcher | undefined;
  return {
    async send(url, options) {
      const { request, EnvHttpProxyAgent } = await loading;
      dispatcher ??= new EnvHttpProxyAgent(proxyOptions(env));
      return request(url, { ...options, dispatcher, bodyTimeout: SILENCE_MS });
    },
    close: () => loading.then(() => dispatcher?.destroy()),
  };
}

/** To `pawl dev`, which needs no proxy and no TLS. Loading undici would be a third of a short run. */
export function loopbackTransport(): Transport {
  const agent = new http.Agent();
  return {
    send: (url, { body, ...options }) =>
      new Promise((resolve, reject) => {
        const request = http.request(url, { ...options, agent, timeout: SILENCE_MS }, (response) =>
          resolve({ statusCode: response.statusCode ?? 0, headers: response.headers, body: response }),
        );
        request.on('timeout', () => request.destroy(new Error('it has gone silent')));
        request.on('error', reject).end(body);
      }),
    close: async () => agent.destroy(),
  };
}
