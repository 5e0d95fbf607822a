// Finds what a setup wrote, and overwrites texts in it with others of the same length, which no file format minds.
import { constants, type Stats } from 'node:fs';
import fs from 'node:fs/promises';
import { errorCodeOf } from '../../protocol/errors.ts';
import { bytesOf, type BytePath } from '../git.ts';

const CHUNK_BYTES = 1024 * 1024;
/** Keeps Node's thread pool busy, without a long queue in front of the worker's other work. */
const AT_ONCE = 8;

export interface Found {
  path: BytePath;
  stats: Stats;
}

/** After a failure nothing new starts, and what has started ends before this throws. */
export async function forEach<Item>(
  items: Item[],
  work: (item: Item, index: number) => Promise<unknown>,
): Promise<void> {
  const queue = items.entries();
  const errors: unknown[] = [];
  const drain = async () => {
    for (const [index, item] of queue) {
      if (errors.length) return;
      await work(item, index).catch((error: unknown) => errors.push(error));
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, drain));
  if (errors.length) throw errors[0];
}

/** A file that was only renamed, or given another mode, does not count. */
export function wasWritten({ mtimeMs, birthtimeMs, ctimeMs }: Stats, sinceMs: number): boolean {
  // Some file systems keep whole seconds, or every other one.
  const since = ctimeMs % 1000 === 0 ? sinceMs - 2000 : sinceMs;
  return ctimeMs >= since && Math.max(mtimeMs, birthtimeMs || ctimeMs) >= since;
}

/** Everything below `roots`, each folder before what it holds. Links are not followed. */
export async function walk(roots: BytePath[], skipped: BytePath[], sinceMs: number): Promise<Found[]> {
  const found: Found[] = [];
  for (let paths = roots; paths.length > 0;) {
    const deeper: BytePath[] = [];
    await forEach(paths, async (path) => {
      const stats = skipped.includes(path) ? undefined : await fs.lstat(bytesOf(path)).catch(unless('ENOENT'));
      if (!stats) return;
      if (paths !== roots) found.push({ path, stats });
      if (!stats.isDirectory()) return;
      // A user's folder may hold others' folders. One that setup closed must not be passed over.
      const isForeign = stats.ctimeMs < sinceMs || stats.uid !== process.getuid?.();
      const names = await fs.readdir(bytesOf(path), 'latin1').catch(unless('ENOENT', isForeign ? 'EACCES' : ''));
      for (const name of names ?? []) deeper.push(`${path}/${name}`);
    });
    paths = deeper;
  }
  return found;
}

export const unless =
  (...codes: string[]) =>
  (error: unknown): undefined => {
    if (!codes.includes(errorCodeOf(error) ?? '?')) throw error;
  };

interface Occurrence {
  at: number;
  text: BytePath;
}

/** Where a regular file holds any of `texts`. */
export async function search({ path, stats }: Found, texts: BytePath[]): Promise<Occurrence[]> {
  const occurrences: Occurrence[] = [];
  if (stats.size === 0) return occurrences;
  const overlap = Math.max(...texts.map(({ length }) => length));
  const buffer = Buffer.allocUnsafe(Math.min(stats.size, CHUNK_BYTES + overlap));
  const file = await fs.open(bytesOf(path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    for (let start = 0; start < stats.size; start += CHUNK_BYTES) {
      const chunk = buffer.subarray(0, (await file.read(buffer, 0, buffer.length, start)).bytesRead);
      for (const text of texts) {
        const next = (from: number) => chunk.indexOf(text, from, 'latin1');
        for (let at = next(0); at !== -1 && at < CHUNK_BYTES; at = next(at + 1))
          occurrences.push({ at: start + at, text });
      }
    }
    return occurrences;
  } finally {
    await file.close();
  }
}

/** Keeps the file's mode and time, by which build tools judge it. */
export async function overwrite(
  path: BytePath,
  { mode, mtimeMs }: Pick<Stats, 'mode' | 'mtimeMs'>,
  writes: Occurrence[],
): Promise<void> {
  if (!(mode & constants.S_IWUSR)) await fs.chmod(bytesOf(path), mode | constants.S_IWUSR);
  const file = await fs.open(bytesOf(path), constants.O_WRONLY | constants.O_NOFOLLOW);
  try {
    for (const { at, text } of writes) await file.write(text, at, 'latin1');
    await file.chmod(mode);
    await file.utimes(mtimeMs / 1000, mtimeMs / 1000);
  } finally {
    await file.close();
  }
}
