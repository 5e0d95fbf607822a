// What the files of routes share.

import { z, type OpenAPIHono } from '@hono/zod-openapi';
import { apiErrorSchema } from '../client/http-protocol.ts';
import { labelsSchema, schedulingSchema, turnIdSchema, turnReference } from '../protocol/request.ts';
import type { ApiEnv } from './access.ts';

export type App = OpenAPIHono<ApiEnv>;

export const params = z.object({ id: turnReference.describe('Percent-encoded: `/` is `%2F`.') });

export const okSchema = z.object({ ok: z.boolean() });
export const ok = { ok: true };

export const json = <Schema extends z.ZodType>(schema: Schema) => ({ content: { 'application/json': { schema } } });
export const body = <Schema extends z.ZodType>(schema: Schema) => ({ ...json(schema), required: true });
export const raw = (mediaType: string) => ({ content: { [mediaType]: { schema: { type: 'string' as const } } } });
export const flag = (description: string) => ({ description, schema: { type: 'boolean' as const } });

export const responses = <Content extends object>(description: string, content: Content) => ({
  200: { description, ...content },
  default: { description: 'A refusal or a failure.', ...json(apiErrorSchema) },
});

export const eventsHeaders = z.object({
  'last-event-id': z
    .string()
    .regex(/^\d{0,9}$/, 'must be the seq of an event')
    .optional(),
});

/** The generator would copy the flag of their pattern into the document. */
const labels = labelsSchema
  .meta({ type: 'object', additionalProperties: { type: 'string', maxLength: 200 } })
  .optional();

export const startFields = {
  id: turnIdSchema.optional().describe('An idempotency key. Default: a new id.'),
  labels,
  ...schedulingSchema.shape,
};
