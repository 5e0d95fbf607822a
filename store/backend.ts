import type { Kysely, RawBuilder } from 'kysely';
import type { Schema } from './schema.ts';
import type { Change } from './watchers.ts';

/** What differs between databases. Everything else in this folder is written once, in portable SQL. */
export interface Backend {
  db: Kysely<Schema>;
  types: { bytes: string };
  /** The store's clock, in milliseconds since the epoch. */
  now: RawBuilder<number>;
  /** Ends a SELECT whose rows must stay as they are until the transaction is over. */
  forUpdate: RawBuilder<unknown>;
  /** Makes transactions that give the same name run one after another. */
  serialize(db: Kysely<Schema>, name: string): Promise<void>;
  hasTable(db: Kysely<Schema>, name: string): Promise<boolean>;
  /** Whether the same operation may succeed once the database is back. */
  isOutage: (error: unknown) => boolean;
  /** Tells watchers in other processes of a change, once the transaction commits. */
  announce(db: Kysely<Schema>, change: Change): Promise<void>;
  close(): Promise<void>;
}
