import { z } from 'zod';
import { GUARDIAN } from './approvals.ts';
import { parseDuration } from './duration.ts';

export const roles = ['viewer', 'submitter', 'approver', 'admin'] as const;
export type Role = (typeof roles)[number];

/** Every role may read. */
export const hasRole = (held: readonly Role[], needed: Role) =>
  needed === 'viewer' || held.includes(needed) || held.includes('admin');

const callerSchema = z.object({
  name: z.string().nullable().describe('Null for `PAWL_API_TOKEN`.'),
  roles: z.array(z.enum(roles)),
  team: z.string().nullable(),
});
export type Caller = z.infer<typeof callerSchema>;

export const meSchema = callerSchema.extend({
  temporalUi: z.string().nullable().describe("With a workflow's id after it, its page in Temporal's UI."),
});
export type Me = z.infer<typeof meSchema>;

/** What the log calls the server's own token. */
export const UNNAMED_TOKEN = 'PAWL_API_TOKEN';

/** A team is also a fairness key, which has at most 64 bytes. */
const name = z.string().regex(/^[A-Za-z0-9][\w.@+-]{0,63}$/, 'must be up to 64 letters, digits and _ . @ + -');

export const newTokenSchema = z.strictObject({
  name: name.refine((text) => text !== GUARDIAN && text !== UNNAMED_TOKEN, 'is reserved'),
  roles: z.array(z.enum(roles)).min(1, 'must name at least one'),
  team: name.optional(),
  expires: z
    .string()
    .refine(
      (text) => (parseDuration(text) ?? 0) > 0 && (parseDuration(text) ?? 0) < 1e13,
      'must be a duration, such as 90d',
    )
    .optional(),
});
export type NewToken = z.infer<typeof newTokenSchema>;

export const tokenSchema = callerSchema.extend({
  name: z.string(),
  createdAt: z.iso.datetime(),
  expiresAt: z.iso.datetime().nullable(),
});
export type TokenSummary = z.infer<typeof tokenSchema>;

/** Secret scanners can find a token by this. */
export const TOKEN_PREFIX = 'pawl_';

/** Who asks for something. It is no part of the request, so it does not change what an id stands for. */
export interface Asker {
  by?: string;
  team?: string;
  /** The W3C trace context to continue. */
  traceparent?: string;
  /** The workers that are to do it, where that is not the usual ones. */
  taskQueue?: string;
}

/** The standard says to ignore one that is not valid. */
export const validTraceparent = (text: string | undefined) =>
  /^00-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2}$/.exec(text?.trim() ?? '')?.[0];
