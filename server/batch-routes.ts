import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { z } from '@hono/zod-openapi';
import { newTurnId } from '../client/gateway.ts';
import {
  batchDeliverSchema,
  batchReportSchema,
  batchRequestSchema,
  batchSummarySchema,
  problemSchema,
  retrySchema,
} from '../protocol/batch.ts';
import { splitStart } from '../protocol/request.ts';
import { needs } from './access.ts';
import { body, eventsHeaders, json, ok, okSchema, params, raw, responses, startFields, type App } from './openapi.ts';
import type { EventStreams } from './streams.ts';

const summary = batchSummarySchema.meta({ id: 'Batch' });
const startBody = batchRequestSchema.extend(startFields);
const listQuery = z.strictObject({ limit: z.coerce.number().int().min(1).max(1000).default(100) });

export function addBatchRoutes(app: App, streams: EventStreams): void {
  app.openapi(
    {
      operationId: 'startBatch',
      method: 'post',
      path: '/v1/batches',
      ...needs('submitter'),
      request: { body: body(startBody) },
      responses: responses('The new batch, or the one that has this id and request.', json(summary)),
    },
    async (c) => {
      const { id = newTurnId(), scheduling, rest } = splitStart(c.req.valid('json'));
      return c.json(await c.var.gateway.batches.start(id, rest, scheduling), 200);
    },
  );

  app.openapi(
    {
      operationId: 'dryRunBatch',
      method: 'post',
      path: '/v1/batch-dry-runs',
      ...needs('submitter'),
      request: { body: body(startBody) },
      responses: responses('The items that could not run. Nothing is spent or stored.', json(z.array(problemSchema))),
    },
    async (c) => {
      const { scheduling, rest } = splitStart(c.req.valid('json'));
      return c.json(await c.var.gateway.batches.dryRun(rest, scheduling), 200);
    },
  );

  app.openapi(
    {
      operationId: 'listBatches',
      method: 'get',
      path: '/v1/batches',
      ...needs('viewer'),
      request: { query: listQuery },
      responses: responses('Newest first.', json(z.array(summary))),
    },
    async (c) => c.json(await c.var.gateway.batches.list(c.req.valid('query').limit), 200),
  );

  app.openapi(
    {
      operationId: 'getBatch',
      method: 'get',
      path: '/v1/batches/{id}',
      ...needs('viewer'),
      request: { params },
      responses: responses('The batch, with its items in order.', json(batchReportSchema)),
    },
    async (c) => c.json(await c.var.gateway.batches.report(c.req.valid('param').id), 200),
  );

  app.openapi(
    {
      operationId: 'getBatchSummary',
      method: 'get',
      path: '/v1/batches/{id}/summary',
      ...needs('viewer'),
      request: { params },
      responses: responses('The batch, without its items.', json(summary)),
    },
    async (c) => c.json(await c.var.gateway.batches.summary(c.req.valid('param').id), 200),
  );

  app.openapi(
    {
      operationId: 'followBatch',
      method: 'get',
      path: '/v1/batches/{id}/events',
      ...needs('viewer'),
      request: { params, headers: eventsHeaders },
      responses: responses('Server-sent events of the latest run, retry or delivery.', raw('text/event-stream')),
    },
    async (c) => {
      const { id } = c.req.valid('param');
      const last = c.req.valid('header')['last-event-id'];
      const after = last ? Number(last) : undefined;
      await streams.serve(c.env.outgoing, {
        token: c.var.caller.name,
        isAllowed: c.var.isStillValid,
        find: () => c.var.gateway.batches.summary(id),
        events: (options) => c.var.gateway.batches.events(id, { ...options, after }),
      });
      return RESPONSE_ALREADY_SENT;
    },
  );

  app.openapi(
    {
      operationId: 'abortBatch',
      method: 'post',
      path: '/v1/batches/{id}/abort',
      ...needs('submitter'),
      request: { params },
      responses: responses('Running turns are asked to stop, and the rest are skipped.', json(okSchema)),
    },
    async (c) => {
      await c.var.gateway.batches.abort(c.req.valid('param').id);
      return c.json(ok, 200);
    },
  );

  app.openapi(
    {
      operationId: 'retryBatch',
      method: 'post',
      path: '/v1/batches/{id}/retry',
      ...needs('submitter'),
      request: { params, body: json(retrySchema) },
      responses: responses('What failed, was aborted or was skipped is waiting again.', json(summary)),
    },
    async (c) => c.json(await c.var.gateway.batches.retry(c.req.valid('param').id, c.req.valid('json')), 200),
  );

  app.openapi(
    {
      operationId: 'deliverBatch',
      method: 'post',
      path: '/v1/batches/{id}/deliver',
      ...needs('submitter'),
      request: { params, body: json(batchDeliverSchema) },
      responses: responses('The items are waiting to be delivered.', json(summary)),
    },
    async (c) => c.json(await c.var.gateway.batches.deliver(c.req.valid('param').id, c.req.valid('json')), 200),
  );

  app.openapi(
    {
      operationId: 'refreshBatch',
      method: 'post',
      path: '/v1/batches/{id}/refresh',
      ...needs('viewer'),
      request: { params },
      responses: responses(
        'The open pull requests were looked up. This lists what went wrong.',
        json(z.array(z.string())),
      ),
    },
    async (c) => c.json(await c.var.gateway.batches.refresh(c.req.valid('param').id), 200),
  );
}
