import type { TurnError } from './errors.ts';
import type { Transport, Usage } from './events.ts';
import type { Carried, Dropped, ModelItem, ToolCall, UserMessage } from './items.ts';

/** One try at one step. */
export interface Attempt {
  turnId: string;
  step: number;
  /** Unique to this try. */
  token: string;
  /** From 1, counted since a response last completed. */
  number: number;
  maxRetries: number;
}

/** The whole items of a response, in a form that no provider can object to later. */
export interface ModelOutput {
  items: ModelItem[];
  calls: ToolCall[];
  /** Of every call that the response made, a repeated one included. */
  fingerprints: string[];
}

export interface TokenReport {
  /** A `refusal` reports the window or the rate limits, and nothing was spent. */
  basis: 'count' | 'estimate' | 'refusal';
  usage: Usage;
  durationMs: number;
  contextWindow: number;
  rateLimits?: Record<string, string>;
}

/** How a turn's compaction stands. */
export interface Compacting {
  inARow: number;
  /** How many tokens of steps a summary request may hold, after a longer one overflowed. */
  limit: number | null;
  /** The model has answered a request for a summary with a call. */
  forbidsCalls?: boolean;
}

/** What came of one request for a step. The model engine decides it, and the ledger records it. */
export type StepOutcome = { output?: ModelOutput; tokens?: TokenReport; warnings?: string[] } &
  /** `contextTokens` is the provider's count of the conversation, where it gave one. */
  (
    | { type: 'completed'; output: ModelOutput; cut: boolean; contextTokens?: number; isWindowFull: boolean }
    /** The request asked for a summary in place of the step, and `items` replace the conversation. */
    | {
        type: 'compacted';
        items: UserMessage[];
        carried: Carried;
        cut: boolean;
        tokensBefore: number;
        tokensAfter: number;
      }
    | { type: 'interrupted' }
    /** The provider refused one thing that the next request does without. */
    | { type: 'dropped'; dropped: Dropped; warning: string }
    | { type: 'summaryEvaded' }
    /** The prompt was too long. `error` is set when it cannot be made shorter. */
    | { type: 'overflowed'; contextTokens: number; limit?: number; error?: TurnError }
    /** So was the request for a summary. The next one may hold `limit` tokens of steps. */
    | { type: 'summaryOverflowed'; limit: number; error?: TurnError }
    /** `delayMs` is set when, and only when, a transport retry follows. */
    | { type: 'broken'; output: ModelOutput; error: TurnError; transport: Transport; delayMs?: number }
    /** The WebSocket broke for good, and the turn goes on over HTTP. */
    | { type: 'fellBack'; output: ModelOutput; cause: string; delayMs: number }
    | { type: 'refused'; error: TurnError }
  );
