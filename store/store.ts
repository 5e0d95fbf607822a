import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { describeError, UsageError } from '../protocol/errors.ts';
import { Watchers, type Backend, type Change } from './backend.ts';
import { describeLocation, fullDiskAt, isPostgres } from './location.ts';
import { migrate } from './migrations.ts';
import type { Schema } from './schema.ts';
import { openSqlite } from './sqlite.ts';

const OUTAGE_RETRY_MS = 200;

export type Database = Kysely<Schema>;

/** A database with pawl's tables, on SQLite or PostgreSQL. */
export class Store {
  readonly backend: Backend;
  readonly #watchers: Watchers;
  #closed = false;

  static async open(location: string): Promise<Store> {
    const watchers = new Watchers();
    let backend: Backend | undefined;
    try {
      backend = isPostgres(location)
        ? await (await import('./postgres.ts')).openPostgres(location, watchers)
        : await openSqlite(location, watchers);
      await migrate(backend);
      return new Store(backend, watchers);
    } catch (error) {
      await backend?.close();
      if (error instanceof UsageError) throw error;
      // SQLite calls some failures of a full disk "disk I/O error" or "unable to open".
      const cause = (isPostgres(location) ? undefined : fullDiskAt(location)) ?? describeError(error);
      throw new UsageError(`Cannot open the store at ${describeLocation(location)}: ${cause}`);
    }
  }

  private constructor(backend: Backend, watchers: Watchers) {
    this.backend = backend;
    this.#watchers = watchers;
  }

  get db(): Database {
    return this.backend.db;
  }

  async now(db = this.db): Promise<number> {
    return (await db.selectNoFrom(this.backend.now.as('now')).executeTakeFirstOrThrow()).now;
  }

  /** Runs `work` in one transaction. Once that commits, watchers everywhere hear of what `work` put in `changes`. */
  async transaction<Result>(work: (db: Database, changes: Change[]) => Promise<Result>): Promise<Result> {
    const changes: Change[] = [];
    const result = await this.db.transaction().execute(async (db) => {
      const done = await work(db, changes);
      for (const change of changes) await this.backend.announce(db, change);
      return done;
    });
    for (const change of changes) this.#watchers.notify(change);
    return result;
  }

  /** Repeats an idempotent operation for as long as the database is away. */
  async throughOutage<Result>(operation: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    for (; ; await sleep(OUTAGE_RETRY_MS)) {
      try {
        return await operation();
      } catch (error) {
        if (this.#closed || signal?.aborted || !this.backend.isOutage(error)) throw error;
      }
    }
  }

  /** Returns a function that ends the watch. */
  watch(change: Change, listener: () => void): () => void {
    return this.#watchers.add(change, listener);
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await this.backend.close();
  }
}
