import type { Kysely, RawBuilder } from 'kysely';
import type { Schema } from './schema.ts';

/** `events`: a turn has new events. `control`: it was stopped or closed, or its running work was replaced. */
export type Topic = 'events' | 'control';

export interface Change {
  topic: Topic;
  turnId: string;
}

/** Who in this process wants to hear of which turn. A call means "look again": it may be spurious. */
export class Watchers {
  readonly #byTurn = new Map<string, Map<() => void, Topic>>();

  get turnIds(): string[] {
    return [...this.#byTurn.keys()];
  }

  /** Returns a function that ends the watch. */
  add({ topic, turnId }: Change, listener: () => void): () => void {
    const listeners = this.#byTurn.get(turnId) ?? new Map<() => void, Topic>();
    this.#byTurn.set(turnId, listeners.set(listener, topic));
    return () => {
      if (listeners.delete(listener) && !listeners.size) this.#byTurn.delete(turnId);
    };
  }

  notify({ topic, turnId }: Change): void {
    for (const [listener, wanted] of this.#byTurn.get(turnId) ?? []) if (wanted === topic) listener();
  }
}

/** What differs between databases. Everything else in this folder is written once, in portable SQL. */
export interface Backend {
  db: Kysely<Schema>;
  /** For a host's lease, which must not wait behind a busy worker's other work. */
  leaseDb: Kysely<Schema>;
  types: { bytes: string };
  /** The store's clock, in milliseconds since the epoch. */
  now: RawBuilder<number>;
  /** Ends a SELECT whose rows must stay as they are until the transaction is over. */
  forUpdate: RawBuilder<unknown>;
  /** Makes transactions that give the same name run one after another. */
  serialize(db: Kysely<Schema>, name: string): Promise<void>;
  /** Keeps everyone else out of these tables until the transaction is over, and deadlocks with nobody. */
  lockTables(db: Kysely<Schema>, names: string[]): Promise<void>;
  hasTable(db: Kysely<Schema>, name: string): Promise<boolean>;
  /** Whether the same operation may succeed once the database is back. */
  isOutage: (error: unknown) => boolean;
  /** A sentence that names the database's disk, if that is full. */
  fullDisk(): Promise<string | undefined>;
  /** Tells watchers in other processes of a change, once the transaction commits. */
  announce(db: Kysely<Schema>, change: Change): Promise<void>;
  close(): Promise<void>;
}
