import { z } from 'zod';
import { parseDuration } from './duration.ts';
import type { TurnEvent } from './events.ts';
import type { TurnSummary } from './status.ts';

/** All that the store has of a turn so far, less the deltas. */
export interface TurnRecord {
  turn: TurnSummary;
  /** Null for a resume without one. */
  prompt: string | null;
  events: TurnEvent[];
}

export interface Patch {
  /** For `git apply`. Not always UTF-8. */
  bytes: Uint8Array;
  /** It was over the store's limit, and is cut. */
  truncated: boolean;
  /** The files may have changed since it was taken. */
  stale: boolean;
}

export const pruneSchema = z.strictObject({
  /** How long ago a thread's last turn must have ended. */
  olderThan: z.string().refine((text) => parseDuration(text) !== undefined, 'must be a duration, such as 12h or 30d'),
  dryRun: z.boolean().optional(),
});

export type PruneOptions = z.infer<typeof pruneSchema>;

export interface Pruned {
  /** How many threads were removed, or would be. */
  count: number;
  /** The ids of the first 1,000 of them. */
  threadIds: string[];
}

/** One finding of `pawl doctor`. It has a remedy if, and only if, it failed. */
export interface Check {
  name: string;
  detail: string;
  remedy?: string;
}
