import { z } from 'zod';

function isPattern(text: string): boolean {
  try {
    return new RegExp(text) instanceof RegExp;
  } catch {
    return false;
  }
}

function byEvent<Shape extends z.ZodRawShape>(shape: Shape) {
  const hook = z.strictObject({
    matcher: z.string().refine(isPattern, 'must be a regular expression').optional(),
    timeout_ms: z.int().min(1).max(3_600_000).optional(),
    ...shape,
  });
  const hooks = z.array(hook).default([]);
  return z.strictObject({ PreToolUse: hooks, PostToolUse: hooks, Stop: hooks });
}

export const hooksSchema = byEvent({ command: z.string().trim().min(1, 'must not be empty') });

export const hookFunctionsSchema = byEvent({
  run: z.custom((run) => typeof run === 'function', 'must be a function'),
});

/** Other unknown keys are ignored, but ignoring these would run a call that the hook meant to stop or change. */
const misplaced = z.never({ error: 'belongs in hookSpecificOutput' }).optional();

/** What a command hook may print, and a function hook return. */
export const hookAnswerSchema = z.object({
  decision: z.enum(['block', 'approve']).optional(),
  reason: z.string().optional(),
  permissionDecision: misplaced,
  updatedInput: misplaced,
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
