import type { z } from 'zod';
import type { ToolOutcome } from '../../protocol/events.ts';
import type { SandboxPolicy } from '../sandbox/policy.ts';

/** The right to keep a side effect going. It lapses unless the worker keeps renewing it. */
export interface Lease {
  /** On the clock of `monotonicMs`. */
  readonly expiresAt: number;
  /** Returns a function that ends the subscription. */
  onRenew(listener: () => void): () => void;
}

/** A clock that never jumps and that all processes of a machine share. */
export const monotonicMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);

export interface ToolContext {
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
  exitCode?: number;
}

/** A handler returns a result or throws `RespondToModel`. Anything else is Fatal. */
export interface Tool<Input = unknown> {
  name: string;
  description: string;
  input: z.ZodType<Input>;
  /** The field that a freeform call's text fills. Without one, a freeform call is Fatal. */
  freeformField?: string;
  /** Whether it may run beside other calls of the same response. */
  overlaps: boolean;
  run(input: Input, context: ToolContext): Promise<ToolResult>;
}

/** A failure that the model can be told the truth about. The turn goes on. */
export class RespondToModel extends Error {
  override name = 'RespondToModel';
}
