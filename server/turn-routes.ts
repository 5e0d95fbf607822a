// The routes of turns: each one's entry in the OpenAPI document, and then its handler.

import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { z } from '@hono/zod-openapi';
import { getTurn, newTurnId } from '../client/gateway.ts';
import { renderHtml } from '../client/report/html.ts';
import { decisionSchema } from '../protocol/approvals.ts';
import { gapsToHeaders } from '../protocol/diffs.ts';
import { eventSchema, turnFilterSchema, turnRecordSchema, turnSummarySchema } from '../protocol/operations.ts';
import { labelsSchema, parseStart, turnRequestSchema } from '../protocol/request.ts';
import { flawOfSteering } from '../protocol/workflow.ts';
import { needs } from './access.ts';
import {
  body,
  eventsHeaders,
  flag,
  json,
  ok,
  okSchema,
  params,
  raw,
  responses,
  startFields,
  type App,
} from './openapi.ts';
import type { EventStreams } from './streams.ts';

// What callers send, where HTTP adds something to the protocol's schemas.

const startBody = turnRequestSchema.safeExtend(startFields);

const steerBody = z.strictObject({ text: z.string() }).superRefine(({ text }, context) => {
  const message = flawOfSteering(text);
  if (message) context.addIssue({ code: 'custom', message });
});

function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const listQuery = turnFilterSchema.extend({
  labels: z.string().transform(jsonOrText).pipe(labelsSchema).optional().describe('A JSON object. All must match.'),
  latest: z
    .enum(['true', 'false'])
    .transform((text) => text === 'true')
    .optional()
    .describe("Only each thread's latest turn."),
  limit: z.coerce.number().pipe(turnFilterSchema.shape.limit.unwrap()).optional().describe('1 to 1,000. Default 100.'),
});

const diffQuery = z.strictObject({ turnOnly: z.enum(['true', 'false']).optional() });

// What they get back. An id makes a schema a named component of the document.
const turn = turnSummarySchema.meta({ id: 'Turn' });
const event = eventSchema.meta({ id: 'Event', description: 'Each type has further fields. Deltas have no seq.' });
const record = turnRecordSchema.extend({ turn, events: z.array(event) });

export function addTurnRoutes(app: App, streams: EventStreams): void {
  app.openapi(
    {
      operationId: 'startTurn',
      summary: 'Start a turn, or with `resume` the next one of a thread',
      method: 'post',
      path: '/v1/turns',
      ...needs('submitter'),
      request: { body: body(startBody) },
      responses: responses('The new turn, or the one that has this id and request.', json(turn)),
    },
    async (c) => {
      const { id = newTurnId(), request, scheduling } = parseStart(c.req.valid('json'));
      return c.json(await c.var.gateway.start(id, request, scheduling), 200);
    },
  );

  app.openapi(
    {
      operationId: 'listTurns',
      method: 'get',
      path: '/v1/turns',
      ...needs('viewer'),
      request: { query: listQuery },
      responses: responses('Newest first. For the next page, give the last id as `before`.', json(z.array(turn))),
    },
    async (c) => c.json(await c.var.gateway.list(c.req.valid('query')), 200),
  );

  app.openapi(
    {
      operationId: 'getTurn',
      method: 'get',
      path: '/v1/turns/{id}',
      ...needs('viewer'),
      request: { params },
      responses: responses('Where the turn stands.', json(turn)),
    },
    async (c) => c.json(await getTurn(c.var.gateway, c.req.valid('param').id), 200),
  );

  app.openapi(
    {
      operationId: 'followTurn',
      method: 'get',
      path: '/v1/turns/{id}/events',
      ...needs('viewer'),
      request: { params, headers: eventsHeaders },
      responses: responses('Server-sent events, with `seq` as the id, up to the envelope.', raw('text/event-stream')),
    },
    async (c) => {
      const after = Number(c.req.valid('header')['last-event-id'] ?? 0);
      const { id } = c.req.valid('param');
      await streams.serve(c.env.outgoing, {
        token: c.var.caller.name,
        isAllowed: c.var.isStillValid,
        find: () => getTurn(c.var.gateway, id),
        events: (options) => c.var.gateway.events(id, { ...options, after }),
      });
      return RESPONSE_ALREADY_SENT;
    },
  );

  app.openapi(
    {
      operationId: 'abortTurn',
      method: 'post',
      path: '/v1/turns/{id}/abort',
      ...needs('submitter'),
      request: { params },
      responses: responses('The turn is asked to stop. Its envelope says when it has.', json(okSchema)),
    },
    async (c) => {
      await c.var.gateway.abort(c.req.valid('param').id);
      return c.json(ok, 200);
    },
  );

  app.openapi(
    {
      operationId: 'steerTurn',
      method: 'post',
      path: '/v1/turns/{id}/steer',
      ...needs('submitter'),
      request: { params, body: body(steerBody) },
      responses: responses('The model gets the message before its next step.', json(okSchema)),
    },
    async (c) => {
      await c.var.gateway.steer(c.req.valid('param').id, c.req.valid('json').text);
      return c.json(ok, 200);
    },
  );

  app.openapi(
    {
      operationId: 'decideApproval',
      method: 'post',
      path: '/v1/turns/{id}/decide',
      ...needs('approver'),
      request: { params, body: body(decisionSchema) },
      responses: responses('The approval request is settled.', json(okSchema)),
    },
    async (c) => {
      await c.var.gateway.decide(c.req.valid('param').id, { by: 'the API', ...c.req.valid('json') });
      return c.json(ok, 200);
    },
  );

  app.openapi(
    {
      operationId: 'getRecord',
      method: 'get',
      path: '/v1/turns/{id}/record',
      ...needs('viewer'),
      request: { params },
      responses: responses('The turn, its prompt and its events so far, less the deltas.', json(record)),
    },
    async (c) => c.json(await c.var.gateway.record(c.req.valid('param').id), 200),
  );

  app.openapi(
    {
      operationId: 'getReport',
      method: 'get',
      path: '/v1/turns/{id}/report',
      ...needs('viewer'),
      request: { params },
      responses: responses('The turn as one self-contained page.', raw('text/html')),
    },
    async (c) => {
      // The page brings its own policy. This adds an origin of its own, from which the API cannot be called.
      c.header('content-security-policy', "sandbox; frame-ancestors 'none'");
      return c.html(renderHtml(await c.var.gateway.record(c.req.valid('param').id)));
    },
  );

  app.openapi(
    {
      operationId: 'getDiff',
      method: 'get',
      path: '/v1/turns/{id}/diff',
      ...needs('viewer'),
      request: { params, query: diffQuery },
      responses: responses("The thread's change up to this turn, or only the turn's, for `git apply`.", {
        ...raw('application/octet-stream'),
        headers: {
          'Pawl-Truncated': flag('The patch is cut. Do not apply it.'),
          'Pawl-Stale': flag('The files may have changed since it was taken.'),
          'Pawl-Omitted': {
            description: 'Files left out for their size: `{ count, names }` as percent-encoded JSON.',
            schema: { type: 'string' as const },
          },
          'Pawl-Redacted': {
            description: 'Files in which a key is redacted, in the same form.',
            schema: { type: 'string' as const },
          },
        },
      }),
    },
    async (c) => {
      const turnOnly = c.req.valid('query').turnOnly === 'true';
      const { bytes, truncated, stale, ...gaps } = await c.var.gateway.diff(c.req.valid('param').id, { turnOnly });
      return c.body(new Uint8Array(bytes), 200, {
        'content-type': 'application/octet-stream',
        'pawl-truncated': String(truncated),
        'pawl-stale': String(stale),
        ...gapsToHeaders(gaps),
      });
    },
  );
}
