import type { Grant } from './approvals.ts';
import type { TurnError } from './errors.ts';
import type { PlanStep, ToolOutcome } from './events.ts';
import type { Image } from './images.ts';
import type { ToolCall } from './items.ts';
import type { RunningAgent } from './workflow.ts';

/** A call as the ledger has it: one of the model's, or one of pawl's own that needs the same guarantees. */
export interface RecordedCall extends ToolCall {
  /** An environment's setup, `--setup`, `--check`, or the Stop hooks. */
  internal?: 'environment' | 'setup' | 'check' | 'stop';
  readOnly?: boolean;
  corrective?: true;
  /** Its arguments held a key, so what is stored is not what the model asked for. */
  redacted?: true;
}

/** What the tools that were offered say of a call. */
export interface CallTraits {
  readOnly?: boolean;
  overlaps?: boolean;
  /** In the tool's own names and types, however the model wrote them. */
  arguments?: string;
}

/** What an environment's setup does is no change of the turn's. */
export const changesFiles = ({ readOnly, internal }: RecordedCall) => !readOnly && internal !== 'environment';

export interface CallResult {
  outcome: ToolOutcome;
  executed: boolean;
  /** What the model reads. */
  text: string;
  images?: Image[];
  exitCode?: number;
  session?: { id: number; isRunning: boolean };
  plan?: PlanStep[];
  /** Its worker shut down or lost its lease, so the outcome says nothing of the call itself. */
  isWorkersFault?: boolean;
  /** Ends the turn. */
  fatal?: TurnError;
}

export const rejected = (reason: string): CallResult => ({
  outcome: 'rejected',
  executed: false,
  text: `The call was rejected and not run: ${reason}`,
});

/** What a suspended call keeps for its next claim, so that nothing before that point happens twice. */
export interface SuspendedCall {
  /** As the hooks left it. */
  input: unknown;
  /** What the hooks had to tell the model. */
  context?: string;
  /** The output of a first attempt that was denied. */
  deniedOutput?: string;
  /** `key` names the request, for an answer that lasts the thread. */
  approval?: { id: string; key: string; grant: Grant; reviewer: 'user' | 'guardian'; expiresAt: number };
  agent?: RunningAgent;
}

/** How far one claim took a call. */
export type CallOutcome =
  | { type: 'ended'; result: CallResult }
  /** The handler started, and what it did is unknown. */
  | { type: 'lost'; cause: string }
  | { type: 'needsApproval'; grant: Grant; reason: string; suspended: SuspendedCall }
  | { type: 'spawnedAgent'; agent: RunningAgent; suspended: SuspendedCall };

/** Why running work is told to stop: its turn was, its worker shuts down, or the turn's time ran out. */
export type StopReason = 'stopped' | 'drained' | 'timeUp';
