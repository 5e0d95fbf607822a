import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { describeError, UsageError } from '../protocol/errors.ts';
import { createApp, type AppOptions } from './app.ts';
import { Refusal, responseOf } from './errors.ts';
import { isLoopback } from './guards.ts';
import { defaultLimits, type Limits } from './limits.ts';
import { EventStreams } from './streams.ts';

interface ServerOptions extends AppOptions {
  host: string;
  port: number;
  limits?: Partial<Limits>;
}

interface ApiServer {
  url: string;
  /** Ends the event streams, and lets other requests finish. */
  close(): Promise<void>;
}

export const tokenNeeded = (what: string) =>
  new UsageError(`${what} needs PAWL_API_TOKEN. Make one with: openssl rand -hex 32`);

export async function startServer(options: ServerOptions): Promise<ApiServer> {
  const { gateway, host, port, token, secrets } = options;
  if (!token && !isLoopback(host)) throw tokenNeeded('An API beyond loopback');
  const limits = { ...defaultLimits, ...options.limits };
  const streams = new EventStreams(gateway, limits);
  const listener = getRequestListener(createApp(options, streams, limits).fetch, {
    // `pawl dev` shares the process with a worker, whose libraries expect Node's own Request and Response.
    overrideGlobalObjects: false,
    errorHandler: (error) => responseOf(new Refusal('invalid', describeError(error)), secrets),
  });
  const server = createServer((request, response) => void listener(request, response));
  await once(server.listen({ host, port }), 'listening').catch((error: unknown) => {
    throw new UsageError(`Cannot serve the API: ${describeError(error)}. Check --host and --port.`);
  });
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      streams.endAll();
      const patience = setTimeout(() => server.closeAllConnections(), limits.stopMs);
      await closed;
      clearTimeout(patience);
    },
  };
}
