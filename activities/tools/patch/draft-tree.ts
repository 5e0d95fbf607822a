import fs from 'node:fs/promises';
import path from 'node:path';
import { errorCodeOf } from '../../../protocol/errors.ts';
import type { Attributes } from './disk.ts';
import { systemReason } from './errors.ts';
import { limits } from './limits.ts';

export type Entry =
  /** `content` is set once the patch has changed the file. */
  | { kind: 'file'; size: number; attributes?: Attributes; content?: Buffer }
  | { kind: 'folder'; onDisk: boolean }
  | { kind: 'link'; target: string }
  /** `attributes` are those of a file that the patch deleted. */
  | { kind: 'missing'; attributes?: Attributes }
  | { kind: 'unusable'; reason: string };

/** As many as Linux follows. */
const MAX_LINKS = 40;

async function entryOnDisk(realPath: string): Promise<Entry> {
  try {
    const stats = await fs.lstat(realPath);
    if (stats.isFile()) return { kind: 'file', size: stats.size, attributes: stats };
    if (stats.isDirectory()) return { kind: 'folder', onDisk: true };
    if (stats.isSymbolicLink()) return { kind: 'link', target: await fs.readlink(realPath) };
    return { kind: 'unusable', reason: 'it is not a regular file' };
  } catch (error) {
    return errorCodeOf(error) === 'ENOENT' ? { kind: 'missing' } : { kind: 'unusable', reason: systemReason(error) };
  }
}

/** The file system as it will be after the operations planned so far. */
export class DraftTree {
  readonly #entries = new Map<string, Entry>([['/', { kind: 'folder', onDisk: true }]]);

  async get(realPath: string): Promise<Entry> {
    const known = this.#entries.get(realPath);
    if (known) return known;
    if (Buffer.byteLength(path.basename(realPath)) > limits.nameBytes) {
      return { kind: 'unusable', reason: 'the name is too long' };
    }
    const parent = await this.get(path.dirname(realPath));
    const entry: Entry = parent.kind === 'folder' && parent.onDisk ? await entryOnDisk(realPath) : { kind: 'missing' };
    this.#entries.set(realPath, entry);
    return entry;
  }

  set(realPath: string, entry: Entry): void {
    this.#entries.set(realPath, entry);
  }

  /** Like realpath, but the path need not exist. Undefined for a loop of links. */
  async resolve(absolutePath: string, lastLink: 'follow' | 'keep'): Promise<string | undefined> {
    const pending = absolutePath.split('/').reverse();
    let [resolved, links] = ['/', 0];
    for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
      const next = path.join(resolved, name);
      const entry = await this.get(next);
      if (entry.kind !== 'link' || (pending.length === 0 && lastLink === 'keep')) {
        resolved = next;
        continue;
      }
      if (++links > MAX_LINKS) return undefined;
      pending.push(...entry.target.split('/').reverse());
      if (path.isAbsolute(entry.target)) resolved = '/';
    }
    return resolved;
  }
}
