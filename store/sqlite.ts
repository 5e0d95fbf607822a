import { closeSync, existsSync, mkdirSync, openSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CompiledQuery,
  Kysely,
  sql,
  SqliteDialect,
  SqliteDriver,
  type DatabaseConnection,
  type SqliteDatabase,
} from 'kysely';
import Database from 'libsql';
import { LRUCache } from 'lru-cache';
import { errorCodeOf } from '../protocol/errors.ts';
import type { Backend, Watchers } from './backend.ts';
import { fullDiskAt } from './location.ts';
import type { Schema } from './schema.ts';

const POLL_MS = 20;
const BUSY_MS = 10_000;

const isBusy = (error: unknown) => /^SQLITE_(BUSY|LOCKED)/.test(errorCodeOf(error) ?? '');

const open = new Set<Database.Database>();

/** Whether this process is inside a transaction, for which every other writer of that file has to wait. */
export const holdsWriteLock = (): boolean => [...open].some((database) => database.inTransaction);

/** SQLite's own busy timeout would block the event loop, and with it every heartbeat of the worker. */
async function whenFree<Result>(action: () => Result | Promise<Result>): Promise<Result> {
  for (const giveUpAt = performance.now() + BUSY_MS; ; await sleep(1 + Math.random() * 4)) {
    try {
      return await action();
    } catch (error) {
      if (!isBusy(error) || performance.now() > giveUpAt) throw error;
    }
  }
}

export async function openSqlite(file: string, watchers: Watchers): Promise<Backend> {
  if (!existsSync(file)) {
    mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    closeSync(openSync(file, 'a', 0o600));
  }
  const database = new Database(file, { timeout: 20 });
  // FULL, because a claim that a power cut could undo would let its side effect run twice.
  await whenFree(() => database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON'));

  const statements = new LRUCache<string, ReturnType<SqliteDatabase['prepare']>>({
    max: 200,
    memoMethod: (text) => {
      const statement = database.prepare(text);
      // The getter is a native call, and Kysely asks before every query.
      return Object.defineProperty(statement, 'reader', { value: statement.reader });
    },
  });
  open.add(database);
  const close = () => (open.delete(database), database.close());
  const config = { database: { prepare: (text: string) => statements.memo(text), close } };

  class ImmediateDriver extends SqliteDriver {
    // Takes the write lock first: a transaction that has already read cannot wait for it.
    override async beginTransaction(): Promise<void> {
      await whenFree(() => database.exec('BEGIN IMMEDIATE'));
    }

    override async rollbackTransaction(connection: DatabaseConnection): Promise<void> {
      if (database.inTransaction) await connection.executeQuery(CompiledQuery.raw('ROLLBACK'));
    }
  }
  class Dialect extends SqliteDialect {
    override createDriver = () => new ImmediateDriver(config);
  }

  const db = new Kysely<Schema>({ dialect: new Dialect(config) });
  const stopPolling = pollOtherProcesses(db, watchers);
  return {
    db,
    // No transaction here waits on a network, so the queue for the one connection is short.
    leaseDb: db,
    types: { bytes: 'blob' },
    now: sql<number>`cast(unixepoch('subsec') * 1000 as integer)`,
    forUpdate: sql``,
    // The write lock is the whole file's, and other processes poll.
    serialize: async () => {},
    lockTables: async () => {},
    announce: async () => {},
    hasTable: async (on, name) =>
      (await sql`select 1 from sqlite_master where name = ${name}`.execute(on)).rows.length > 0,
    isOutage: (error) => isBusy(error) || /^SQLITE_(IOERR|FULL)/.test(errorCodeOf(error) ?? ''),
    fullDisk: async () => fullDiskAt(file),
    close: () => (stopPolling(), db.destroy()),
  };
}

/** One query for all watchers of the process, and only after some other process has committed. */
function pollOtherProcesses(db: Kysely<Schema>, watchers: Watchers): () => void {
  let version: number | undefined;
  let seen = new Map<string, { last_seq: number; control_seq: number }>();

  async function poll() {
    const { turnIds } = watchers;
    if (!turnIds.length) return;
    const current = (await sql<{ data_version: number }>`pragma data_version`.execute(db)).rows[0]?.data_version;
    if (current === version) return;
    const turns = await db
      .selectFrom('turns')
      .select(['id', 'last_seq', 'control_seq'])
      .where('id', 'in', sql<string>`(select value from json_each(${JSON.stringify(turnIds)}))`)
      .execute();
    for (const { id, last_seq, control_seq } of turns) {
      if (seen.get(id)?.last_seq !== last_seq) watchers.notify({ topic: 'events', turnId: id });
      if (seen.get(id)?.control_seq !== control_seq) watchers.notify({ topic: 'control', turnId: id });
    }
    version = current;
    seen = new Map(turns.map((turn) => [turn.id, turn]));
  }

  // A poll that fails is made up for by the next one.
  const timer = setInterval(() => void poll().catch(() => {}), POLL_MS).unref();
  return () => clearInterval(timer);
}
