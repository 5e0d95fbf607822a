import type { TurnEvent } from '../protocol/events.ts';
import type { TurnRequest } from '../protocol/request.ts';
import type { TurnSummary } from '../protocol/status.ts';

export interface FollowOptions {
  /** Yields only events after this `seq`. */
  after?: number;
  /** Stops following. The turn goes on. */
  signal?: AbortSignal;
  /** Told, in a sentence, when the turn is stuck on something that no event will report. */
  onStalled?: (message: string) => void;
}

/** A way to reach turns. An unknown id is a `UsageError` everywhere but in `find`. */
export interface Gateway {
  start(id: string, request: TurnRequest): Promise<void>;
  find(id: string): Promise<TurnSummary | undefined>;
  /** The turns of the thread that `id` is in, oldest first. */
  thread(id: string): Promise<TurnSummary[]>;
  events(id: string, options: FollowOptions): AsyncGenerator<TurnEvent>;
  abort(id: string): Promise<void>;
  close(): Promise<void>;
}
