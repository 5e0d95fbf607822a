import { createRequire } from 'node:module';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { OpenAPIHono } from '@hono/zod-openapi';
import type { Gateway } from '../client/gateway.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { describeIssues } from '../protocol/validation.ts';
import type { createLog } from '../workers/log.ts';
import { Refusal, refusalOf, responseOf } from './errors.ts';
import { limitBody, requireLocalCaller, requireToken } from './guards.ts';
import { addHandlers, type App } from './handlers.ts';
import type { Limits } from './limits.ts';
import type { EventStreams } from './streams.ts';

const { version } = createRequire(import.meta.url)('pawl/package.json') as { version: string };

export interface AppOptions {
  gateway: Gateway;
  /** Without one, only callers on this machine are served. */
  token: string | undefined;
  secrets: Secrets;
  log: ReturnType<typeof createLog>;
}

export function createApp({ gateway, token, secrets, log }: AppOptions, streams: EventStreams, limits: Limits): App {
  const app: App = new OpenAPIHono({
    defaultHook: (result) => {
      if (!result.success) throw new Refusal('invalid', `Invalid request: ${describeIssues(result.error)}`);
    },
  });

  app.use((c, next) => {
    c.env.outgoing.setHeader('cache-control', 'no-store').setHeader('x-content-type-options', 'nosniff');
    return next();
  });
  if (token) app.use('/v1/*', requireToken(token));
  else app.use(requireLocalCaller);
  app.post('/v1/*', limitBody(limits.bodyBytes));

  addHandlers(app, gateway, streams);
  app.openAPIRegistry.registerComponent('securitySchemes', 'token', { type: 'http', scheme: 'bearer' });
  app.doc31('/openapi.json', { openapi: '3.1.0', info: { title: 'pawl', version }, security: [{ token: [] }] });

  app.notFound(({ req }) =>
    responseOf(new Refusal('noRoute', `There is no route ${req.method} ${req.path}. See /openapi.json.`), secrets),
  );
  app.onError((error, { req, env }) => {
    const refusal = refusalOf(error);
    if (refusal.code === 'unavailable')
      log.error({ method: req.method, path: req.path, error: refusal.message }, 'request failed');
    return env.outgoing.headersSent ? RESPONSE_ALREADY_SENT : responseOf(refusal, secrets);
  });
  return app;
}
