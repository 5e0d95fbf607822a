import type { CommandResult, CommandSpec, Progress } from './spec.ts';

export interface StartRequest {
  type: 'start';
  id: string;
  spec: CommandSpec;
  secrets: readonly string[];
  /** When the lease lapses, on the clock of `monotonicMs`. */
  expiresAt: number;
}

/** From the worker to the supervisor process. */
export type Request =
  | StartRequest
  | { type: 'renew'; id: string; expiresAt: number }
  | { type: 'write'; id: string; text: string }
  | { type: 'read'; id: string }
  | { type: 'stop'; id: string }
  | { type: 'close' };

/** From the supervisor process to the worker. */
export type Report =
  | { type: 'spawned'; id: string; pid: number }
  | { type: 'progress'; id: string; progress: Progress }
  | { type: 'output'; id: string; output: string }
  | { type: 'ended'; id: string; result: CommandResult };
