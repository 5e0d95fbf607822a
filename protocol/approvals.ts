import { z } from 'zod';

/** What an approval would allow. */
export type Grant =
  /** To run the call, with the turn's usual rights. */
  | { type: 'run' }
  | { type: 'unsandboxed' }
  /** To run it in the sandbox, with these hosts allowed too. */
  | { type: 'network'; hosts: string[] };

export interface ApprovalRequest {
  approvalId: string;
  callId: string;
  tool: string;
  /** As it would run, after any hook has rewritten it. */
  input: unknown;
  summary: string;
  reason: string;
  grant: Grant;
  reviewer: 'user' | 'guardian';
  /** ISO 8601. */
  expiresAt: string;
}

export interface Resolution {
  /** `unanswered`: its time ran out, or the guardian failed. `cancelled`: the turn ended first. */
  decision: 'approved' | 'denied' | 'unanswered' | 'cancelled';
  by: string;
  reason?: string;
  forThread?: boolean;
}

export const decisionSchema = z.strictObject({
  approvalId: z.string().min(1).max(100),
  decision: z.enum(['approve', 'deny']),
  reason: z.string().max(2000).optional(),
  /** Answers the same request in the same way for the rest of the thread. */
  forThread: z.boolean().optional(),
  /** Who decided, as the caller names itself. */
  by: z.string().min(1).max(200).optional(),
});

export type Decision = z.infer<typeof decisionSchema>;

/** The `by` of the guardian's resolutions. No person may use it. */
export const GUARDIAN = 'guardian';
