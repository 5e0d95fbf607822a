import { awaitDelivery } from '../client/deliveries.ts';
import { deliverSchema, deliveryStatusSchema, watchOptionsSchema, watchSummarySchema } from '../protocol/delivery.ts';
import { needs } from './access.ts';
import { json, params, responses, type App } from './openapi.ts';

/** Within what proxies allow a request. */
const DELIVERY_WAIT_MS = 25_000;

const delivery = json(deliveryStatusSchema.meta({ id: 'DeliveryStatus' }));
const watch = json(watchSummarySchema.meta({ id: 'Watch' }));

export function addDeliveryRoutes(app: App): void {
  app.openapi(
    {
      operationId: 'deliverTurn',
      method: 'post',
      path: '/v1/turns/{id}/deliver',
      ...needs('submitter'),
      request: { params, body: json(deliverSchema) },
      responses: responses('The outcome or, after 25 seconds, that it is still pending.', delivery),
    },
    async (c) => {
      const status = await c.var.gateway.deliveries.request(c.req.valid('param').id, c.req.valid('json'));
      return c.json(
        await awaitDelivery(c.var.gateway.deliveries, status, AbortSignal.timeout(DELIVERY_WAIT_MS)).catch(
          () => status,
        ),
        200,
      );
    },
  );

  app.openapi(
    {
      operationId: 'getDelivery',
      method: 'get',
      path: '/v1/turns/{id}/delivery',
      ...needs('viewer'),
      request: { params },
      responses: responses("Where the turn's delivery stands.", delivery),
    },
    async (c) => c.json(await c.var.gateway.deliveries.status(c.req.valid('param').id), 200),
  );

  app.openapi(
    {
      operationId: 'watchThread',
      method: 'post',
      path: '/v1/turns/{id}/watch',
      ...needs('submitter'),
      request: { params, body: json(watchOptionsSchema) },
      responses: responses("The thread's pull request is being followed.", watch),
    },
    async (c) => c.json(await c.var.gateway.deliveries.watch(c.req.valid('param').id, c.req.valid('json')), 200),
  );

  app.openapi(
    {
      operationId: 'getWatch',
      method: 'get',
      path: '/v1/turns/{id}/watch',
      ...needs('viewer'),
      request: { params },
      responses: responses("The thread's watch, and its rounds.", watch),
    },
    async (c) => c.json(await c.var.gateway.deliveries.watchOf(c.req.valid('param').id), 200),
  );

  app.openapi(
    {
      operationId: 'unwatchThread',
      method: 'post',
      path: '/v1/turns/{id}/unwatch',
      ...needs('submitter'),
      request: { params },
      responses: responses('No more rounds start. One that is running goes on.', watch),
    },
    async (c) => c.json(await c.var.gateway.deliveries.unwatch(c.req.valid('param').id), 200),
  );
}
