import type { HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { OpenAPIHono } from '@hono/zod-openapi';
import { getTurn, type Gateway } from '../client/gateway.ts';
import { newTurnId } from '../client/ids.ts';
import { renderHtml } from '../client/report/html.ts';
import { parseStart } from '../protocol/request.ts';
import * as routes from './routes.ts';
import type { EventStreams } from './streams.ts';

export type App = OpenAPIHono<{ Bindings: HttpBindings }>;

const done = { ok: true };

export function addHandlers(app: App, gateway: Gateway, streams: EventStreams): void {
  app.openapi(routes.health, (c) => c.json(done, 200));

  app.openapi(routes.start, async (c) => {
    const { id = newTurnId(), request, scheduling } = parseStart(c.req.valid('json'));
    return c.json(await gateway.start(id, request, scheduling), 200);
  });

  app.openapi(routes.list, async (c) => c.json(await gateway.list(c.req.valid('query')), 200));

  app.openapi(routes.status, async (c) => c.json(await getTurn(gateway, c.req.valid('param').id), 200));

  app.openapi(routes.events, async (c) => {
    const after = Number(c.req.valid('header')['last-event-id'] ?? 0);
    await streams.serve(c.env.outgoing, c.req.valid('param').id, after);
    return RESPONSE_ALREADY_SENT;
  });

  app.openapi(routes.abort, async (c) => {
    await gateway.abort(c.req.valid('param').id);
    return c.json(done, 200);
  });

  app.openapi(routes.steer, async (c) => {
    await gateway.steer(c.req.valid('param').id, c.req.valid('json').text);
    return c.json(done, 200);
  });

  app.openapi(routes.decide, async (c) => {
    await gateway.decide(c.req.valid('param').id, { by: 'the API', ...c.req.valid('json') });
    return c.json(done, 200);
  });

  app.openapi(routes.record, async (c) => c.json(await gateway.record(c.req.valid('param').id), 200));

  app.openapi(routes.report, async (c) => {
    // The page brings its own policy. This adds an origin of its own, from which the API cannot be called.
    c.header('content-security-policy', "sandbox; frame-ancestors 'none'");
    return c.html(renderHtml(await gateway.record(c.req.valid('param').id)));
  });

  app.openapi(routes.diff, async (c) => {
    const turnOnly = c.req.valid('query').turnOnly === 'true';
    const { bytes, truncated, stale } = await gateway.diff(c.req.valid('param').id, { turnOnly });
    return c.body(new Uint8Array(bytes), 200, {
      'content-type': 'application/octet-stream',
      'pawl-truncated': String(truncated),
      'pawl-stale': String(stale),
    });
  });

  app.openapi(routes.prune, async (c) => c.json(await gateway.prune(c.req.valid('json')), 200));

  app.openapi(routes.checkup, async (c) => c.json(await gateway.checkup(c.req.valid('query').taskQueue), 200));
}
