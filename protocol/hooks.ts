import { z } from 'zod';

function isPattern(text: string): boolean {
  try {
    return new RegExp(text) instanceof RegExp;
  } catch {
    return false;
  }
}

const commandHooks = z
  .array(
    z.strictObject({
      matcher: z.string().refine(isPattern, 'must be a regular expression').optional(),
      command: z.string().trim().min(1, 'must not be empty'),
      timeout_ms: z.int().min(1).max(3_600_000).optional(),
    }),
  )
  .default([]);

export const hooksSchema = z.strictObject({ PreToolUse: commandHooks, PostToolUse: commandHooks, Stop: commandHooks });

/** What a command hook may print, and a function hook return. */
export const hookAnswerSchema = z.object({
  decision: z.enum(['block', 'approve']).optional(),
  reason: z.string().optional(),
  hookSpecificOutput: z
    .object({
      permissionDecision: z.enum(['allow', 'deny', 'ask']).optional(),
      permissionDecisionReason: z.string().optional(),
      updatedInput: z.record(z.string(), z.unknown()).optional(),
      additionalContext: z.string().optional(),
    })
    .optional(),
});

export type HookAnswer = z.infer<typeof hookAnswerSchema>;

interface AboutTurn {
  /** The thread's id. */
  session_id: string;
  turn_id: string;
  cwd: string;
}

interface AboutCall extends AboutTurn {
  tool_name: string;
  tool_input: Record<string, unknown>;
  tool_use_id: string;
}

export interface HookInputs {
  PreToolUse: AboutCall;
  PostToolUse: AboutCall & { tool_response: { output: string; exit_code?: number } };
  Stop: AboutTurn & { last_assistant_message: string | null; stop_hook_active: boolean };
}

export type HookEvent = keyof HookInputs;

export type HookFunctions = {
  [Event in HookEvent]?: {
    /** A regular expression over the tool's name. */
    matcher?: string;
    timeout_ms?: number;
    run: (
      input: HookInputs[Event] & { hook_event_name: Event },
      options: { signal: AbortSignal },
    ) => HookAnswer | void | Promise<HookAnswer | void>;
  }[];
};
