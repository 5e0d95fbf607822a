import { z } from 'zod';
import type { EventBody } from './events.ts';
import { httpUrlSchema } from './validation.ts';

/** A turn's lasting events, and the end of a batch. */
const webhookEvents = [
  'TurnStarted',
  'AgentMessage',
  'Reasoning',
  'ToolCallBegin',
  'ToolCallEnd',
  'ApprovalRequested',
  'ApprovalResolved',
  'EscalationAttempt',
  'PlanUpdated',
  'AgentSpawned',
  'StreamError',
  'Warning',
  'UserMessage',
  'ContextCompacted',
  'TokenCount',
  'TurnDiff',
  'Delivered',
  'Error',
  'TurnComplete',
  'TurnAborted',
  'BatchComplete',
] as const satisfies (EventBody['type'] | 'BatchComplete')[];

// No message quotes a value: the URL may be a secret, and people paste the secret itself.
export const webhookSchema = z.strictObject({
  url: httpUrlSchema('must not hold a user name or a password'),
  secret_env: z.string().regex(/^(?!whsec_)[A-Za-z_]\w*$/, 'must be the name of an environment variable'),
  events: z.array(z.enum(webhookEvents)).min(1).default(['TurnComplete', 'TurnAborted', 'ApprovalRequested']),
});

export type WebhookConfig = z.infer<typeof webhookSchema>;

/** The type of the message that stands for a turn's spans. */
export const TRACE = 'Trace';

export const givenUpSchema = z.object({
  id: z.string().describe('Its webhook-id.'),
  host: z.string().describe('Of the receiver. The rest of its URL is not stored.'),
  type: z.string().describe(`The event's type, or ${TRACE} for a turn's spans.`),
  turnId: z.string().nullable(),
  batchId: z.string().nullable(),
  attempts: z.int(),
  at: z.string().describe('When it was given up, in ISO 8601.'),
  error: z.string().describe('Why the last attempt failed.'),
});

export type GivenUp = z.infer<typeof givenUpSchema>;
