import { z } from '@hono/zod-openapi';
import { turnStatuses } from '../protocol/operations.ts';
import {
  labelsSchema,
  schedulingSchema,
  turnFilterSchema,
  turnIdSchema,
  turnReference,
  turnRequestSchema,
} from '../protocol/request.ts';
import { flawOfSteering } from '../protocol/workflow.ts';

export const turnParams = z.object({
  id: turnReference.describe('Percent-encoded: `/` is `%2F`.'),
});

export const startBody = turnRequestSchema.safeExtend({
  id: turnIdSchema.optional().describe('An idempotency key. Default: a new id.'),
  // The generator would copy the flag of their pattern into it.
  labels: labelsSchema.meta({ type: 'object', additionalProperties: { type: 'string', maxLength: 200 } }).optional(),
  ...schedulingSchema.shape,
});

export const steerBody = z.strictObject({ text: z.string() }).superRefine(({ text }, context) => {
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

export const listQuery = turnFilterSchema.extend({
  labels: z.string().transform(jsonOrText).pipe(labelsSchema).optional().describe('A JSON object. All must match.'),
  limit: z.coerce.number().pipe(turnFilterSchema.shape.limit.unwrap()).optional().describe('1 to 1,000. Default 100.'),
});

export const diffQuery = z.strictObject({ turnOnly: z.enum(['true', 'false']).optional() });

export const checkupQuery = z.strictObject({ taskQueue: schedulingSchema.shape.taskQueue });

export const eventsHeaders = z.object({
  'last-event-id': z
    .string()
    .regex(/^\d{0,9}$/, 'must be the seq of an event')
    .optional(),
});

const time = z.iso.datetime();

export const turnAnswer = z
  .object({
    turnId: z.string(),
    threadId: z.string(),
    title: z.string(),
    status: z.enum(turnStatuses),
    error: z.object({ code: z.string(), kind: z.string(), message: z.string() }).nullable(),
    host: z.string().nullable(),
    waitingOn: z.enum(['worker', 'host', 'model', 'provider', 'tool', 'approval']).nullable(),
    since: time,
    retryAt: time.nullable(),
    approvals: z.array(
      z.object({
        approvalId: z.string(),
        callId: z.string(),
        tool: z.string(),
        summary: z.string(),
        reason: z.string(),
        expiresAt: time,
      }),
    ),
    parentTurnId: z.string().nullable(),
    createdAt: time,
    step: z.int(),
    usage: z.object({
      inputTokens: z.int(),
      cachedInputTokens: z.int(),
      outputTokens: z.int(),
      reasoningTokens: z.int(),
      costUsd: z.number().optional(),
    }),
    workspace: z.union([
      z.object({ path: z.string() }),
      z.object({ git: z.object({ url: z.string(), ref: z.string().optional() }) }),
    ]),
    taskQueue: z.string(),
    options: z
      .object({})
      .describe("The turn's settings once a worker has opened it, and until then the options that the request gave."),
    labels: z.record(z.string(), z.string()),
    lastSeq: z.int(),
  })
  .meta({ id: 'Turn' });

const event = z
  .object({ type: z.string(), threadId: z.string(), turnId: z.string(), at: time, seq: z.int().optional() })
  .meta({ id: 'Event', description: 'Each type has further fields. Deltas have no seq.' });

export const recordAnswer = z.object({ turn: turnAnswer, prompt: z.string().nullable(), events: z.array(event) });

export const prunedAnswer = z.object({ count: z.int(), threadIds: z.array(z.string()) });

export const checksAnswer = z.array(z.object({ name: z.string(), detail: z.string(), remedy: z.string().optional() }));

export const doneAnswer = z.object({ ok: z.boolean() });
