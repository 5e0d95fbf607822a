import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { describeError, failure, UsageError } from '../protocol/errors.ts';
import type { EventBody } from '../protocol/events.ts';
import { Secrets } from '../protocol/secrets.ts';
import type { Backend } from './backend.ts';
import { describeLocation, isPostgres, passwordsIn } from './location.ts';
import { migrate } from './migrations.ts';
import type { Schema } from './schema.ts';
import { openSqlite } from './sqlite.ts';
import { TurnTransaction } from './transaction.ts';
import { turnFromRow, type Turn } from './turn.ts';
import { Watchers, type Change } from './watchers.ts';

const OUTAGE_RETRY_MS = 200;

/** The rollout and the ledger. The operations on them are the other files of this folder. */
export class Store {
  readonly backend: Backend;
  readonly secrets: Secrets;
  /** Hears of each event that this process has committed. What a root turn repeats of a sub-agent's is left out. */
  onEvent: ((event: EventBody, turn: Turn, now: number) => void) | undefined;
  readonly #watchers: Watchers;
  #closed = false;

  static async open(location: string, secrets = new Secrets()): Promise<Store> {
    for (const password of passwordsIn(location)) secrets.add(password);
    const watchers = new Watchers();
    let backend: Backend | undefined;
    try {
      backend = isPostgres(location)
        ? await (await import('./postgres.ts')).openPostgres(location, watchers)
        : await openSqlite(location, watchers);
      await migrate(backend);
      return new Store(backend, watchers, secrets);
    } catch (error) {
      await backend?.close();
      if (error instanceof UsageError) throw error;
      throw new UsageError(`Cannot open the store at ${describeLocation(location)}: ${describeError(error)}`);
    }
  }

  private constructor(backend: Backend, watchers: Watchers, secrets: Secrets) {
    this.backend = backend;
    this.secrets = secrets;
    this.#watchers = watchers;
  }

  get db(): Kysely<Schema> {
    return this.backend.db;
  }

  async now(): Promise<number> {
    return (await this.db.selectNoFrom(this.backend.now.as('now')).executeTakeFirstOrThrow()).now;
  }

  async turn(id: string): Promise<Turn | undefined> {
    const row = await this.db.selectFrom('turns').selectAll().where('id', '=', id).executeTakeFirst();
    return row && turnFromRow(row);
  }

  /** Runs `change` in one transaction. Changes to one turn never overlap. */
  async update<Result>(turnId: string, change: (tx: TurnTransaction) => Result | Promise<Result>): Promise<Result> {
    const { backend } = this;
    const {
      tx: committed,
      result,
      changes,
    } = await this.db.transaction().execute(async (db) => {
      const tx = await this.#lock(db, turnId);
      const done = { tx, result: await change(tx), changes: await tx.flush() };
      for (const each of done.changes) await backend.announce(db, each);
      return done;
    });
    for (const each of changes) this.#watchers.notify(each);
    for (const event of committed.emitted) this.onEvent?.(event, committed.turn, committed.now);
    return result;
  }

  async #lock(db: Kysely<Schema>, turnId: string): Promise<TurnTransaction> {
    const { now, forUpdate } = this.backend;
    const row = await db
      .selectFrom('turns')
      .selectAll()
      .select(now.as('now'))
      .where('id', '=', turnId)
      .modifyEnd(forUpdate)
      .executeTakeFirst();
    if (!row) throw failure('ThreadNotFound', `Turn ${turnId} is not in this worker's store. Check PAWL_STORE.`);
    return new TurnTransaction(db, row, this.secrets, (other) => this.#lock(db, other));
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
