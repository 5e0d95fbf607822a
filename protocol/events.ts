import type { ApprovalRequest, Resolution } from './approvals.ts';
import type { Delivery } from './delivery.ts';
import type { DiffGaps } from './diffs.ts';
import { exitCodeOf, type TurnError } from './errors.ts';

export interface Usage {
  /** All input, cached or not. */
  inputTokens: number;
  cachedInputTokens: number;
  /** All output, reasoning included. */
  outputTokens: number;
  reasoningTokens: number;
  /** Input that was written to the cache, where a provider prices that apart. */
  cacheWriteTokens?: number;
  /** Those of them that are kept for an hour, which costs more. */
  longCacheWriteTokens?: number;
  /** Where the configuration gives the model's prices. */
  costUsd?: number;
}

export const noUsage: Usage = { inputTokens: 0, cachedInputTokens: 0, outputTokens: 0, reasoningTokens: 0 };

export const formatCost = (usd: number) => `$${usd.toFixed(usd < 1 ? 4 : 2)}`;

export function addUsage(a: Usage, b: Usage): Usage {
  const sum = (x?: number, y?: number) =>
    x === undefined && y === undefined ? undefined : Number(((x ?? 0) + (y ?? 0)).toFixed(9));
  return {
    cacheWriteTokens: sum(a.cacheWriteTokens, b.cacheWriteTokens),
    longCacheWriteTokens: sum(a.longCacheWriteTokens, b.longCacheWriteTokens),
    costUsd: sum(a.costUsd, b.costUsd),
    inputTokens: a.inputTokens + b.inputTokens,
    cachedInputTokens: a.cachedInputTokens + b.cachedInputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    reasoningTokens: a.reasoningTokens + b.reasoningTokens,
  };
}

export type ToolOutcome =
  | 'completed'
  | 'failed'
  | 'timedOut'
  | 'denied'
  | 'declined'
  | 'rejected'
  | 'blocked'
  | 'aborted'
  | 'lost';

export type Transport = 'websocket' | 'http';

export type AbortReason = 'interrupted' | 'replaced' | 'terminated';

/** A folder of the worker, used in place, or a repository, cloned once per thread. */
export type Workspace = { path: string } | { git: { url: string; ref?: string } };

/** The released payload has no tag, so this is the one place that tells the two apart. */
export const isClone = (workspace: Workspace): workspace is Extract<Workspace, { git: unknown }> => 'git' in workspace;

export const describeWorkspace = (workspace: Workspace) =>
  isClone(workspace) ? [workspace.git.url, workspace.git.ref].filter(Boolean).join(' at ') : workspace.path;

export interface PlanStep {
  step: string;
  status: 'pending' | 'in_progress' | 'completed';
}

interface EventFields {
  TurnStarted: { model: string; workspace: Workspace; provider: string; sandbox: string; by?: string };
  AgentMessage: { text: string };
  Reasoning: { text: string };
  /** `input` is the parsed arguments, or their text where they are not JSON. `summary` is one line. */
  ToolCallBegin: {
    callId: string;
    tool: string;
    input: unknown;
    summary: string;
    /** A corrective call: the model's own new call, in the response after one of its calls or a check failed. */
    corrective?: true;
  };
  ToolCallEnd: {
    callId: string;
    tool: string;
    outcome: ToolOutcome;
    success: boolean;
    executed: boolean;
    output: string;
    durationMs: number;
    exitCode?: number;
  };
  /** `deniedOutput` is that of a first attempt, if the sandbox denied one. */
  ApprovalRequested: ApprovalRequest & { deniedOutput?: string };
  ApprovalResolved: Pick<ApprovalRequest, 'approvalId' | 'callId'> & Resolution;
  /** An escalation attempt: the same call runs again, with what an approval has granted. */
  EscalationAttempt: Pick<ApprovalRequest, 'callId' | 'grant'>;
  PlanUpdated: { plan: PlanStep[] };
  /** A `spawn_agent` call has started a turn, whose events can be followed under its own id. */
  AgentSpawned: { callId: string; agentTurnId: string };
  /** A transport retry: the same step is sampled again after `delayMs`. */
  StreamError: {
    message: string;
    attempt: number;
    maxRetries: number;
    delayMs: number;
    error: TurnError;
    transport: Transport;
  };
  /** `retryAt` is set when the turn sleeps until the provider may be back. */
  Warning: { message: string; retryAt?: string };
  /** A steering message, at the moment when the model gets it. */
  UserMessage: { text: string; by?: string };
  ContextCompacted: { tokensBefore: number; tokensAfter: number };
  /** `usage` is the turn's so far, `last` and `durationMs` are the latest response's. */
  TokenCount: {
    usage: Usage;
    last: Usage;
    durationMs: number;
    contextWindow: number;
    rateLimits?: Record<string, string>;
    /** The provider refused the request, so nothing was spent, whatever `last` says of its size. */
    refused?: true;
  };
  TurnDiff: { diff: string; truncated: boolean; stale: boolean } & DiffGaps;
  Delivered: Delivery;
  Error: { error: TurnError };
  TurnComplete: {
    lastAgentMessage: string | null;
    /** The answer as a value, where the turn has an output schema and succeeded. */
    output?: unknown;
    usage: Usage;
    baseCommit: string | null;
    changedFiles: string[];
    /** Missing if nothing was pushed. */
    delivery?: Delivery;
    error: TurnError | null;
    /** Only in a workflow's result: long fields were cut, and the store has them whole. */
    truncated?: true;
  };
  TurnAborted: { reason: AbortReason; usage: Usage; changedFiles: string[]; by?: string; truncated?: true };
}

interface DeltaFields {
  AgentMessageDelta: { text: string };
  ToolOutputDelta: { callId: string; text: string };
}

type Tagged<Fields> = { [Type in keyof Fields]: { type: Type } & Fields[Type] }[keyof Fields];

/** An event as its author writes it, before the store stamps it. */
export type EventBody = Tagged<EventFields>;
export type DeltaBody = Tagged<DeltaFields>;

interface Stamp {
  threadId: string;
  turnId: string;
  /** ISO 8601. */
  at: string;
}

/** Deltas are live and best-effort, so they have no `seq` to resume from. */
export type TurnEvent = (EventBody & Stamp & { seq: number }) | (DeltaBody & Stamp & { seq?: undefined });

export type EventOf<Type extends TurnEvent['type']> = Extract<TurnEvent, { type: Type }>;

/** The last event of a turn. `TurnComplete` says that the turn is over, not that it succeeded. */
export type Envelope = EventOf<'TurnComplete' | 'TurnAborted'>;

export function isEnvelope(event: TurnEvent): event is Envelope {
  return event.type === 'TurnComplete' || event.type === 'TurnAborted';
}

export function exitCodeOfEnvelope(envelope: Envelope): number {
  if (envelope.type === 'TurnAborted') return 130;
  return envelope.error ? exitCodeOf(envelope.error) : 0;
}
