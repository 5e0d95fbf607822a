import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { OpenAPIHono } from '@hono/zod-openapi';
import type { DirectGateway } from '../client/direct.ts';
import { KEEP_ALIVE_MS, MAX_BODY_BYTES } from '../client/http-protocol.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import type { Log } from '../protocol/operations.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { describeIssues } from '../protocol/validation.ts';
import { authenticate } from './access.ts';
import { addBatchRoutes } from './batch-routes.ts';
import { addConsole } from './console.ts';
import { addDeliveryRoutes } from './delivery-routes.ts';
import { ApiError, errorResponse, toApiError } from './errors.ts';
import { addFleetRoutes } from './fleet-routes.ts';
import { isLoopback, limitBody, requireLocalCaller } from './guards.ts';
import { observeRequests } from './observing.ts';
import type { App } from './openapi.ts';
import { EventStreams } from './streams.ts';
import { addTurnRoutes } from './turn-routes.ts';

const { version } = createRequire(import.meta.url)('pawl/package.json') as { version: string };

export const defaultLimits = {
  bodyBytes: MAX_BODY_BYTES,
  streams: 256,
  /** For each named token, on each server. */
  requestsPerMinute: 1200,
  keepAliveMs: KEEP_ALIVE_MS,
  slowReaderMs: 60_000,
  /** How long requests may take to finish once the server stops. */
  stopMs: 5000,
};

type Limits = typeof defaultLimits;

interface ServerOptions {
  gateway: DirectGateway;
  /** Has every right. */
  token: string | undefined;
  /** Unless this is set, a server without `token` gives every right to callers on this machine, and serves no others. */
  needsToken?: boolean;
  /** With a workflow's id after it, its page in Temporal's UI. */
  temporalUi?: string;
  secrets: Secrets;
  log: Log;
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
  const { host, port, token, secrets } = options;
  if (!token && !options.needsToken && !isLoopback(host)) throw tokenNeeded('An API beyond loopback');
  const limits = { ...defaultLimits, ...options.limits };
  const streams = new EventStreams(limits);
  const listener = getRequestListener(createApp(options, streams, limits).fetch, {
    // `pawl dev` shares the process with a worker, whose libraries expect Node's own Request and Response.
    overrideGlobalObjects: false,
    errorHandler: (error) => errorResponse(new ApiError('invalid', describeError(error)), secrets),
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
      const timer = setTimeout(() => server.closeAllConnections(), limits.stopMs);
      await closed;
      clearTimeout(timer);
    },
  };
}

function createApp(
  { gateway, token, needsToken, temporalUi, secrets, log }: ServerOptions,
  streams: EventStreams,
  limits: Limits,
): App {
  const app: App = new OpenAPIHono({
    defaultHook: (result) => {
      if (!result.success) throw new ApiError('invalid', `Invalid request: ${describeIssues(result.error)}`);
    },
  });

  app.use((c, next) => {
    c.env.outgoing.setHeader('cache-control', 'no-store').setHeader('x-content-type-options', 'nosniff');
    return next();
  });
  const isOpen = !token && !needsToken;
  // With no token there is nobody to account for, and a console's polls would fill the terminal of `pawl dev`.
  const logRequest: Log['info'] = (fields, message) => log[isOpen ? 'debug' : 'info'](fields, message);
  const { middleware: observe, metrics } = observeRequests(logRequest, () => streams.count);
  // Before the guard, so that a link from another site opens it.
  addConsole(app);
  if (isOpen) app.use(requireLocalCaller);
  app.use('/v1/*', observe, authenticate({ gateway, token, isOpen, requestsPerMinute: limits.requestsPerMinute }));
  app.get('/metrics', async (c) => c.text(await metrics()));
  app.post('/v1/*', limitBody(limits.bodyBytes));

  addTurnRoutes(app, streams);
  addDeliveryRoutes(app);
  addBatchRoutes(app, streams);
  addFleetRoutes(app, temporalUi);
  app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
  app.doc31('/openapi.json', { openapi: '3.1.0', info: { title: 'pawl', version }, security: [{ token: [] }] });

  app.notFound(({ req }) =>
    errorResponse(new ApiError('noRoute', `There is no route ${req.method} ${req.path}. See /openapi.json.`), secrets),
  );
  app.onError((error, { req, env }) => {
    const apiError = toApiError(error);
    if (apiError.code === 'unavailable')
      log.error({ method: req.method, path: req.path, error: describeError(error) }, 'request failed');
    return env.outgoing.headersSent ? RESPONSE_ALREADY_SENT : errorResponse(apiError, secrets);
  });
  return app;
}
