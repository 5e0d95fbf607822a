import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'libsql';
import { errorCodeOf } from '../protocol/errors.ts';

export interface Lock {
  release(): void;
}

type Mode = 'shared' | 'exclusive';

const statements = { shared: 'BEGIN; SELECT count(*) FROM sqlite_master', exclusive: 'BEGIN EXCLUSIVE' };

/** Held locks, kept reachable: the garbage collector would close their files. */
const held = new Set<Database.Database>();

/**
 * A lock that the kernel frees when its process dies. Node has no flock, and SQLite's file locks are the same thing.
 * Returns undefined if someone else has it.
 */
export function tryLock(file: string, mode: Mode = 'exclusive'): Lock | undefined {
  mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  const database = new Database(file);
  try {
    database.exec(`PRAGMA journal_mode = OFF; ${statements[mode]}`);
  } catch (error) {
    database.close();
    if (errorCodeOf(error) === 'SQLITE_BUSY') return undefined;
    throw error;
  }
  held.add(database);
  return {
    release() {
      if (held.delete(database)) database.close();
    },
  };
}

export async function waitForLock(file: string, mode: Mode = 'exclusive'): Promise<Lock> {
  for (;;) {
    const lock = tryLock(file, mode);
    if (lock) return lock;
    await sleep(5 + Math.random() * 10);
  }
}
