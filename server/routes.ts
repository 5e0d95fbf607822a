import { createRoute, z } from '@hono/zod-openapi';
import { apiErrorSchema } from '../client/http-protocol.ts';
import { decisionSchema } from '../protocol/approvals.ts';
import { pruneSchema } from '../protocol/operations.ts';
import * as schemas from './schemas.ts';

const params = schemas.turnParams;

const json = <Schema extends z.ZodType>(schema: Schema) => ({ content: { 'application/json': { schema } } });
const body = <Schema extends z.ZodType>(schema: Schema) => ({ ...json(schema), required: true });
const raw = (mediaType: string) => ({ content: { [mediaType]: { schema: { type: 'string' as const } } } });
const flag = (description: string) => ({ description, schema: { type: 'boolean' as const } });

const answers = <Content extends object>(description: string, content: Content) => ({
  200: { description, ...content },
  default: { description: 'A refusal or a failure.', ...json(apiErrorSchema) },
});

export const health = createRoute({
  operationId: 'health',
  method: 'get',
  path: '/healthz',
  security: [],
  responses: answers('The process is alive.', json(schemas.doneAnswer)),
});

export const start = createRoute({
  operationId: 'startTurn',
  summary: 'Start a turn, or with `resume` the next one of a thread',
  method: 'post',
  path: '/v1/turns',
  request: { body: body(schemas.startBody) },
  responses: answers('The new turn, or the one that has this id and request.', json(schemas.turnAnswer)),
});

export const list = createRoute({
  operationId: 'listTurns',
  method: 'get',
  path: '/v1/turns',
  request: { query: schemas.listQuery },
  responses: answers(
    'Newest first. For the next page, give the last id as `before`.',
    json(z.array(schemas.turnAnswer)),
  ),
});

export const status = createRoute({
  operationId: 'getTurn',
  method: 'get',
  path: '/v1/turns/{id}',
  request: { params },
  responses: answers('Where the turn stands.', json(schemas.turnAnswer)),
});

export const events = createRoute({
  operationId: 'followTurn',
  method: 'get',
  path: '/v1/turns/{id}/events',
  request: { params, headers: schemas.eventsHeaders },
  responses: answers('Server-sent events, with `seq` as the id, up to the envelope.', raw('text/event-stream')),
});

export const abort = createRoute({
  operationId: 'abortTurn',
  method: 'post',
  path: '/v1/turns/{id}/abort',
  request: { params },
  responses: answers('The turn is asked to stop. Its envelope says when it has.', json(schemas.doneAnswer)),
});

export const steer = createRoute({
  operationId: 'steerTurn',
  method: 'post',
  path: '/v1/turns/{id}/steer',
  request: { params, body: body(schemas.steerBody) },
  responses: answers('The model gets the message before its next step.', json(schemas.doneAnswer)),
});

export const decide = createRoute({
  operationId: 'decideApproval',
  method: 'post',
  path: '/v1/turns/{id}/decide',
  request: { params, body: body(decisionSchema) },
  responses: answers('The approval request is settled.', json(schemas.doneAnswer)),
});

export const record = createRoute({
  operationId: 'getRecord',
  method: 'get',
  path: '/v1/turns/{id}/record',
  request: { params },
  responses: answers('The turn, its prompt and its events so far, less the deltas.', json(schemas.recordAnswer)),
});

export const report = createRoute({
  operationId: 'getReport',
  method: 'get',
  path: '/v1/turns/{id}/report',
  request: { params },
  responses: answers('The turn as one self-contained page.', raw('text/html')),
});

export const diff = createRoute({
  operationId: 'getDiff',
  method: 'get',
  path: '/v1/turns/{id}/diff',
  request: { params, query: schemas.diffQuery },
  responses: answers("The thread's change up to this turn, or only the turn's, for `git apply`.", {
    ...raw('application/octet-stream'),
    headers: {
      'Pawl-Truncated': flag('The patch is cut. Do not apply it.'),
      'Pawl-Stale': flag('The files may have changed since it was taken.'),
    },
  }),
});

export const prune = createRoute({
  operationId: 'pruneThreads',
  method: 'post',
  path: '/v1/prune',
  request: { body: body(pruneSchema) },
  responses: answers('The threads that were removed, or would be.', json(schemas.prunedAnswer)),
});

export const checkup = createRoute({
  operationId: 'checkup',
  method: 'get',
  path: '/v1/checkup',
  request: { query: schemas.checkupQuery },
  responses: answers('The store, Temporal and the workers. A failed check has a remedy.', json(schemas.checksAnswer)),
});
