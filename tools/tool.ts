import type { z } from 'zod';
import type { PlanStep, ToolOutcome } from '../protocol/events.ts';
import type { Image } from '../protocol/images.ts';
import type { RunningAgent } from '../protocol/workflow.ts';
import type { Lease, SandboxPolicy } from '../sandbox/index.ts';

export interface ToolContext {
  turnId: string;
  threadId: string;
  callId: string;
  /** The same for this call on every worker and after every reset, and for no other call. */
  idempotencyKey: string;
  /** The sessions that the turn has started and not seen end, on this worker or an earlier one. */
  openSessions: number[];
  /** Fires when the call must stop. The handler then ends its work, waits until it is gone, and returns `aborted`. */
  signal: AbortSignal;
  sandbox: SandboxPolicy;
  lease: Lease;
  /** Reports running output: what is new (best-effort), and all of it so far (bounded). */
  progress(output: { delta: string; soFar: string }): void;
}

export interface ToolResult {
  /** `rejected` promises that nothing was executed. `aborted` means stopped early, by the signal or a lapsed lease. */
  outcome: Extract<ToolOutcome, 'completed' | 'failed' | 'timedOut' | 'denied' | 'rejected' | 'aborted'>;
  /** What the model reads. Most wires have no success flag, so this says whether it worked. */
  text: string;
  images?: Image[];
  exitCode?: number;
  /** With `denied`: the network policy blocked these, each as an entry of `allow_hosts` would name it. */
  blockedHosts?: string[];
  /** The call started, or looked at, a process that can outlive it. */
  session?: { id: number; isRunning: boolean };
  plan?: PlanStep[];
  /** The call goes on as a sub-agent's turn, and is suspended until that has ended. */
  agent?: RunningAgent;
}

/** What the approval policy needs to know of one call. */
export interface Intent {
  /** Default: true unless the tool is `readOnly`. */
  canWrite?: boolean;
  /** Shell text, for the `allow` and `deny` rules. */
  command?: string;
  /** Text typed into a running program. Only the `deny` rules apply, and only where it parses as shell text. */
  typed?: string;
  /** The model asks to run it outside the sandbox, and this is why. */
  escalation?: string;
}

/** A handler returns a result or throws `RespondToModel`. Anything else is Fatal. */
export interface Tool<Input = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** The JSON Schema that the model sees, where that is not the one of `input`. */
  parameters?: Record<string, unknown>;
  /** The field that a freeform call's text fills. Without one, a freeform call is Fatal. */
  freeformField?: string;
  /** Whether it may run beside other calls of the same response. */
  overlaps: boolean;
  /** The operator vouches that it changes nothing, so it needs no approval and its loss is not Fatal. */
  readOnly?: boolean;
  /** It obeys `context.sandbox`, so after a denial a second attempt with more rights can help. */
  escalates?: boolean;
  intentOf?(input: Input): Intent;
  /** The call as the text of a patch, for the hooks that watch `apply_patch`. */
  asPatch?(input: Input): string;
  run(input: Input, context: ToolContext): Promise<ToolResult>;
}

/** Of a custom or MCP tool's output: 10,000 tokens, as for a command. */
export const MAX_OUTPUT_BYTES = 40_000;
