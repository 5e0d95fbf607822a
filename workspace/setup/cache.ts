import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryLock, type Lock } from '../../sandbox/index.ts';
import { removeTree } from '../folders.ts';
import { contentsOf, extractArchive, writeArchive, type Checkout, type SetupResult } from './archive.ts';

const POLL_MS = 100;

/** On a miss, the turn has the sole right to fill the entry until it releases `lock`, or its process dies. */
type Lookup = { type: 'hit' } | { type: 'miss'; lock?: Lock };

/**
 * What setups have made on this host, by key, for all of its processes. `KEY` is a whole entry, and `KEY.tmp` is one that
 * is being made or removed. Whoever changes either holds the key's lock, which readers share.
 */
export class SetupCache {
  readonly #folder: string;
  readonly #maxBytes: number;

  constructor(folder: string, maxBytes: number) {
    this.#folder = folder;
    this.#maxBytes = maxBytes;
  }

  /** Copies the key's entry into a checkout. While another turn is making the entry, it waits. */
  async lookUp(key: string, checkout: Checkout, signal: AbortSignal): Promise<Lookup> {
    const { entry, sizeFile, lockFile, tooLarge } = this.#pathsOf(key);
    const versionOfEntry = async () => (await fs.stat(sizeFile).catch(() => undefined))?.ctimeMs;
    for (; ; await sleep(POLL_MS * (0.5 + Math.random()), undefined, { signal })) {
      const reading = tryLock(lockFile, 'shared');
      if (!reading) continue;
      let seen: number | undefined;
      try {
        if (await extractArchive(entry, checkout, signal)) {
          await fs.utimes(entry, new Date(), new Date());
          return { type: 'hit' };
        }
        seen = await versionOfEntry();
      } finally {
        reading.release();
      }
      // Turns need not queue for an entry that will not be kept.
      if (Number(await fs.readFile(tooLarge, 'utf8').catch(() => 0)) > this.#maxBytes) return { type: 'miss' };
      const lock = tryLock(lockFile);
      if (lock && (await versionOfEntry()) === seen) return { type: 'miss', lock };
      lock?.release();
    }
  }

  /** For the holder of a miss's lock. False if the entry alone is over the cap. */
  async store(key: string, checkout: Checkout, result: SetupResult, signal: AbortSignal): Promise<boolean> {
    const { entry, draft, tooLarge } = this.#pathsOf(key);
    const { added, bytes } = contentsOf(checkout, result);
    if (bytes > this.#maxBytes) {
      await fs.writeFile(tooLarge, String(bytes));
      return false;
    }
    await this.#remove(key);
    await this.trim(bytes);
    try {
      await fs.mkdir(draft, { mode: 0o700 });
      await writeArchive(draft, checkout, { ...result, added }, signal);
      await fs.writeFile(path.join(draft, 'size'), String(bytes));
      await fs.rename(draft, entry);
    } finally {
      await removeTree(draft);
    }
    // Others may have been stored meanwhile.
    await this.trim();
    return true;
  }

  /** Removes what dead processes left, and the least recently used entries until `room` is free. Those in use stay. */
  async trim(room = 0): Promise<void> {
    const names = await fs.readdir(this.#folder).catch(() => []);
    const keys = new Set(names.flatMap((name) => /^([\da-f]{64})(?:\.tmp)?$/.exec(name)?.[1] ?? []));
    const entries = await Promise.all([...keys].map((key) => this.#describe(key)));
    let total = entries.reduce((sum, { bytes }) => sum + bytes, room);
    for (const { key, bytes } of entries.sort((a, b) => a.usedAt - b.usedAt)) {
      const { draft, lockFile } = this.#pathsOf(key);
      const isEvicted = total > this.#maxBytes;
      const lock = isEvicted || existsSync(draft) ? tryLock(lockFile) : undefined;
      if (!lock) continue;
      await (isEvicted ? this.#remove(key) : removeTree(draft)).finally(() => lock.release());
      if (isEvicted) total -= bytes;
    }
  }

  async #describe(key: string) {
    const { entry, sizeFile } = this.#pathsOf(key);
    const bytes = Number(await fs.readFile(sizeFile, 'utf8').catch(() => 0)) || 0;
    return { key, bytes, usedAt: (await fs.stat(entry).catch(() => undefined))?.mtimeMs ?? 0 };
  }

  async #remove(key: string): Promise<void> {
    const { entry, draft } = this.#pathsOf(key);
    await removeTree(draft);
    if (existsSync(entry)) await fs.rename(entry, draft);
    await removeTree(draft);
  }

  #pathsOf(key: string) {
    const entry = path.join(this.#folder, key);
    return {
      entry,
      sizeFile: path.join(entry, 'size'),
      draft: `${entry}.tmp`,
      lockFile: `${entry}.lock`,
      tooLarge: `${entry}.too-large`,
    };
  }
}
