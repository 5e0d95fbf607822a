import { z } from 'zod';
import { UsageError } from './errors.ts';
import { oneLine } from './text.ts';

const ISSUES_SHOWN = 5;

/** What is wrong with a value, naming each field. */
export function describeIssues(error: z.ZodError): string {
  const lines = error.issues.flatMap((issue) => {
    const field = (...keys: string[]) => oneLine([...issue.path.map(String), ...keys].join('.'), 200);
    if (issue.code === 'unrecognized_keys') return issue.keys.map((key) => `${field(key)}: unknown key`);
    const message = issue.message.replace(/^Invalid (input|option): /, '');
    return issue.path.length ? `${field()}: ${message}` : message;
  });
  const more = lines.length > ISSUES_SHOWN ? `; and ${lines.length - ISSUES_SHOWN} more` : '';
  return lines.slice(0, ISSUES_SHOWN).join('; ') + more;
}

export function parseOrRefuse<Output>(schema: z.ZodType<Output>, value: unknown, what: string): Output {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new UsageError(`Invalid ${what}: ${describeIssues(parsed.error)}`);
  return parsed.data;
}

/** What the HTTP API promises of a `TurnError`. */
export const errorSchema = z.object({ code: z.string(), kind: z.string(), message: z.string() });

/** The message never quotes the value: people paste the key itself here. */
export const variableSchema = z.string().regex(/^[A-Za-z_]\w*$/, 'must be the name of an environment variable');

/** `withoutCredentials` is the message for a URL that has some. */
export const httpUrlSchema = (withoutCredentials: string) =>
  z
    .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
    .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), withoutCredentials);
