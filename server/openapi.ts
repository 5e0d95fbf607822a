// What the files of routes share.

import type { HttpBindings } from '@hono/node-server';
import { z, type OpenAPIHono } from '@hono/zod-openapi';
import { apiErrorSchema } from '../client/http-protocol.ts';
import { turnReference } from '../protocol/request.ts';

export type App = OpenAPIHono<{ Bindings: HttpBindings }>;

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
