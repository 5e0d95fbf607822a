// The routes about the caller, the fleet, tokens and upkeep.

import { z } from '@hono/zod-openapi';
import { meSchema, newTokenSchema, tokenSchema } from '../protocol/callers.ts';
import { fleetSchema } from '../protocol/fleet.ts';
import { checkSchema, prunedSchema, pruneSchema } from '../protocol/operations.ts';
import { schedulingSchema } from '../protocol/request.ts';
import { givenUpSchema } from '../protocol/webhooks.ts';
import { needs } from './access.ts';
import { body, json, ok, okSchema, params, responses, type App } from './openapi.ts';

const fleetQuery = z.strictObject({ days: z.coerce.number().int().min(1).max(366).default(30) });

const checkupQuery = z.strictObject({ taskQueue: schedulingSchema.shape.taskQueue });

export function addFleetRoutes(app: App, temporalUi: string | undefined): void {
  app.openapi(
    {
      operationId: 'health',
      method: 'get',
      path: '/healthz',
      security: [],
      responses: responses('The process is alive.', json(okSchema)),
    },
    (c) => c.json(ok, 200),
  );

  app.openapi(
    {
      operationId: 'getCaller',
      method: 'get',
      path: '/v1/me',
      ...needs('viewer'),
      responses: responses("The token's name, roles and team.", json(meSchema)),
    },
    (c) => c.json({ ...c.var.caller, temporalUi: temporalUi ?? null }, 200),
  );

  app.openapi(
    {
      operationId: 'getFleet',
      method: 'get',
      path: '/v1/fleet',
      ...needs('viewer'),
      request: { query: fleetQuery },
      responses: responses('Hosts, open turns, and spend by day, team and model.', json(fleetSchema)),
    },
    async (c) => c.json(await c.var.gateway.fleet(c.req.valid('query').days), 200),
  );

  app.openapi(
    {
      operationId: 'createToken',
      method: 'post',
      path: '/v1/tokens',
      ...needs('admin', 'everyone'),
      request: { body: body(newTokenSchema) },
      responses: responses('The token, this once.', json(z.object({ token: z.string() }))),
    },
    async (c) => c.json({ token: await c.var.gateway.tokens.create(c.req.valid('json')) }, 200),
  );

  app.openapi(
    {
      operationId: 'listTokens',
      method: 'get',
      path: '/v1/tokens',
      ...needs('admin', 'everyone'),
      responses: responses('By name.', json(z.array(tokenSchema))),
    },
    async (c) => c.json(await c.var.gateway.tokens.list(), 200),
  );

  app.openapi(
    {
      operationId: 'revokeToken',
      method: 'post',
      path: '/v1/tokens/{id}/revoke',
      ...needs('admin', 'everyone'),
      request: { params },
      responses: responses('The token of this name no longer works, and its streams end.', json(okSchema)),
    },
    async (c) => {
      await c.var.gateway.tokens.revoke(c.req.valid('param').id);
      return c.json(ok, 200);
    },
  );

  app.openapi(
    {
      operationId: 'pruneThreads',
      method: 'post',
      path: '/v1/prune',
      ...needs('admin', 'everyone'),
      request: { body: body(pruneSchema) },
      responses: responses('The threads that were removed, or would be.', json(prunedSchema)),
    },
    async (c) => c.json(await c.var.gateway.prune(c.req.valid('json')), 200),
  );

  app.openapi(
    {
      operationId: 'listGivenUpWebhooks',
      method: 'get',
      path: '/v1/webhooks/given-up',
      ...needs('admin', 'everyone'),
      responses: responses('The latest 1,000 webhooks and traces that were given up.', json(z.array(givenUpSchema))),
    },
    async (c) => c.json(await c.var.gateway.givenUp(), 200),
  );

  app.openapi(
    {
      operationId: 'checkup',
      method: 'get',
      path: '/v1/checkup',
      ...needs('viewer'),
      request: { query: checkupQuery },
      responses: responses(
        'The store, Temporal and the workers. A failed check has a remedy.',
        json(z.array(checkSchema)),
      ),
    },
    async (c) => c.json(await c.var.gateway.checkup(c.req.valid('query').taskQueue), 200),
  );
}
