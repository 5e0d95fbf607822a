import fs from 'node:fs/promises';
import path from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { errorCodeOf } from '../../protocol/errors.ts';
import { isWithin, startFolderOf, type SandboxPolicy } from '../../sandbox/index.ts';
import * as disk from './disk.ts';
import type { Attributes } from './disk.ts';
import { editContent } from './edit.ts';
import { inMib, limits, PatchError, systemReason } from './errors.ts';
import type { Chunk, Operation } from './parse.ts';
import { hostPathOf, writeRuleOf, type WriteRule } from './writable.ts';

/** One change to the disk, which happens whole or not at all. */
export interface Step {
  action: 'A' | 'M' | 'D' | 'folder';
  /** The path as the model knows it. */
  shown: string;
  run(): Promise<void>;
}

/** A file's new bytes, and what to tell the model of them. */
export interface Rewritten {
  content: Buffer;
  report?: string;
}

/** An operation of a patch, or the one of `edit_file` or `write_file`. */
export type FileOperation =
  | Operation
  | { type: 'edit'; path: string; change(content: Buffer): Rewritten }
  | { type: 'write'; path: string; change(content: Buffer | undefined): Rewritten };

interface Target {
  shown: string;
  realPath: string;
  entry: Entry;
}

export interface PatchPlan {
  steps: Step[];
  /** Where a chunk was not taken to the letter. */
  notes: string[];
  reports: string[];
}

/** Checks every operation and writes nothing. Throws a PatchError if any of them cannot be done. Undefined if stopped. */
export async function planPatch(
  operations: FileOperation[],
  workdir: string,
  policy: SandboxPolicy,
  signal: AbortSignal,
): Promise<PatchPlan | undefined> {
  const planner = new Planner(policy, hostPathOf(policy, startFolderOf(policy), workdir), await writeRuleOf(policy));
  for (const operation of operations) {
    // Edits are synchronous, and leases must be renewed between them.
    await setImmediate();
    if (signal.aborted) return undefined;
    await planner.plan(operation);
  }
  return signal.aborted ? undefined : planner;
}

const cannot = (verb: string, shown: string, reason: string) =>
  new PatchError('failed', `Cannot ${verb} ${shown}: ${reason}.`);

function whyNotAFile(entry: Entry): string {
  if (entry.type === 'unusable') return entry.reason;
  return entry.type === 'folder' ? 'it is a folder' : 'there is no such file';
}

class Planner implements PatchPlan {
  readonly steps: Step[] = [];
  readonly notes: string[] = [];
  readonly reports: string[] = [];
  readonly #tree = new DraftTree();
  readonly #policy: SandboxPolicy;
  readonly #folder: string;
  readonly #whyDenied: WriteRule;
  #bytesEdited = 0;
  #lastDeletion: { realPath: string; step: Step } | undefined;

  constructor(policy: SandboxPolicy, folder: string, whyDenied: WriteRule) {
    this.#policy = policy;
    this.#folder = folder;
    this.#whyDenied = whyDenied;
  }

  plan(operation: FileOperation): Promise<void> {
    switch (operation.type) {
      case 'add':
        return this.#add(operation.path, Buffer.from(operation.content));
      case 'delete':
        return this.#delete(operation.path);
      case 'update':
        return this.#update(operation.path, operation.chunks, operation.moveTo);
      case 'edit':
      case 'write':
        return this.#rewrite(operation);
    }
  }

  async #rewrite(operation: Exclude<FileOperation, Operation>): Promise<void> {
    const target = await this.#target(operation.path, 'follow');
    await this.#target(operation.path, 'keep');
    const { shown, realPath, entry } = target;
    let rewritten: Rewritten;
    if (entry.type === 'file') {
      rewritten = operation.change(await this.#read(target, entry));
      this.#write('M', target, rewritten.content, entry.attributes);
    } else if (entry.type === 'missing' && operation.type === 'write') {
      rewritten = operation.change(undefined);
      await this.#makeFolder(path.dirname(realPath), shown);
      this.#write('A', target, rewritten.content);
    } else throw cannot(operation.type, shown, whyNotAFile(entry));
    if (rewritten.report) this.reports.push(rewritten.report);
  }

  async #add(written: string, content: Buffer, attributes?: disk.Attributes): Promise<void> {
    await this.#target(written, 'follow');
    const target = await this.#target(written, 'keep');
    const { shown, realPath, entry } = target;
    if (entry.type === 'file' || entry.type === 'link') {
      const remedy = `To replace it on purpose, put "*** Delete File: ${written}" earlier in the same patch`;
      throw cannot('create', shown, `it already exists. ${remedy}`);
    }
    if (entry.type !== 'missing') throw cannot('create', shown, whyNotAFile(entry));
    await this.#makeFolder(path.dirname(realPath), shown);
    // A deletion and the addition after it become one step, so that a failed write does not lose the file.
    const replaces = this.#lastDeletion?.realPath === realPath && this.#lastDeletion.step === this.steps.at(-1);
    if (replaces) this.steps.pop();
    this.#write(replaces ? 'M' : 'A', target, content, attributes ?? entry.attributes);
  }

  async #delete(written: string): Promise<void> {
    const { shown, realPath, entry } = await this.#target(written, 'keep');
    if (entry.type !== 'file' && entry.type !== 'link') throw cannot('delete', shown, whyNotAFile(entry));
    this.#tree.set(realPath, { type: 'missing', attributes: entry.type === 'file' ? entry.attributes : undefined });
    this.#lastDeletion = { realPath, step: { action: 'D', shown, run: () => disk.removeFile(realPath) } };
    this.steps.push(this.#lastDeletion.step);
  }

  async #update(written: string, chunks: Chunk[], moveTo: string | undefined): Promise<void> {
    const source = await this.#target(written, 'follow');
    const { shown, entry } = source;
    if (entry.type !== 'file') throw cannot('update', shown, whyNotAFile(entry));
    const { content, notes } = editContent(shown, await this.#read(source, entry), chunks);
    this.notes.push(...notes);
    const name = await this.#target(written, 'keep');
    if (moveTo === undefined || (await this.#target(moveTo, 'keep')).realPath === name.realPath) {
      return this.#write('M', source, content, entry.attributes);
    }
    if (name.entry.type === 'link') throw cannot('move', shown, 'it is a symbolic link. Use mv');
    await this.#add(moveTo, content, entry.attributes);
    await this.#delete(written);
  }

  /** Asks the policy before anything is said about the file, even whether it exists. */
  async #target(written: string, lastLink: 'follow' | 'keep'): Promise<Target> {
    const hostPath = hostPathOf(this.#policy, this.#folder, written);
    const realPath = await this.#tree.resolve(hostPath, lastLink);
    const denial = this.#whyDenied(realPath ?? path.normalize(hostPath));
    if (denial) throw new PatchError('denied', `Writing ${written} is not permitted: ${denial}.`);
    if (realPath === undefined) throw cannot('reach', written, 'too many levels of symbolic links');
    const shown = isWithin(this.#policy.tmp, hostPath) ? `${written} (in the sandbox's private /tmp)` : written;
    return { shown, realPath, entry: await this.#tree.get(realPath) };
  }

  async #read({ shown, realPath }: Target, { size, content }: Entry & { type: 'file' }): Promise<Buffer> {
    if (size > limits.fileBytes) {
      throw cannot('update', shown, `it is larger than ${inMib(limits.fileBytes)}. Use a command`);
    }
    this.#bytesEdited += size;
    if (this.#bytesEdited > limits.totalFileBytes) {
      throw cannot('update', shown, `one patch may update ${inMib(limits.totalFileBytes)} in all. Split the patch`);
    }
    try {
      return content ?? (await disk.readFile(realPath));
    } catch (error) {
      throw cannot('read', shown, systemReason(error));
    }
  }

  #write(action: 'A' | 'M', { shown, realPath }: Target, content: Buffer, attributes?: disk.Attributes): void {
    const write = action === 'A' ? disk.createFile : disk.replaceFile;
    this.#tree.set(realPath, { type: 'file', size: content.length, attributes, content });
    this.steps.push({ action, shown, run: () => write(realPath, content, attributes) });
  }

  async #makeFolder(realPath: string, forFile: string): Promise<void> {
    const { type } = await this.#tree.get(realPath);
    if (type === 'folder') return;
    const name = path.basename(realPath);
    if (type !== 'missing') throw cannot('create', forFile, `${name} is not a usable folder`);
    await this.#makeFolder(path.dirname(realPath), forFile);
    this.#tree.set(realPath, { type: 'folder', onDisk: false });
    this.steps.push({ action: 'folder', shown: `${name}/ for ${forFile}`, run: () => disk.makeFolder(realPath) });
  }
}

type Entry =
  /** `content` is set once the patch has changed the file. */
  | { type: 'file'; size: number; attributes?: Attributes; content?: Buffer }
  | { type: 'folder'; onDisk: boolean }
  | { type: 'link'; target: string }
  /** `attributes` are those of a file that the patch deleted. */
  | { type: 'missing'; attributes?: Attributes }
  | { type: 'unusable'; reason: string };

/** As many as Linux follows. */
const MAX_LINKS = 40;

async function entryOnDisk(realPath: string): Promise<Entry> {
  try {
    const stats = await fs.lstat(realPath);
    if (stats.isFile()) return { type: 'file', size: stats.size, attributes: stats };
    if (stats.isDirectory()) return { type: 'folder', onDisk: true };
    if (stats.isSymbolicLink()) return { type: 'link', target: await fs.readlink(realPath) };
    return { type: 'unusable', reason: 'it is not a regular file' };
  } catch (error) {
    return errorCodeOf(error) === 'ENOENT' ? { type: 'missing' } : { type: 'unusable', reason: systemReason(error) };
  }
}

/** The file system as it will be after the operations planned so far. */
class DraftTree {
  readonly #entries = new Map<string, Entry>([['/', { type: 'folder', onDisk: true }]]);

  async get(realPath: string): Promise<Entry> {
    const known = this.#entries.get(realPath);
    if (known) return known;
    if (Buffer.byteLength(path.basename(realPath)) > limits.nameBytes) {
      return { type: 'unusable', reason: 'the name is too long' };
    }
    const parent = await this.get(path.dirname(realPath));
    const entry: Entry = parent.type === 'folder' && parent.onDisk ? await entryOnDisk(realPath) : { type: 'missing' };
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
      if (entry.type !== 'link' || (pending.length === 0 && lastLink === 'keep')) {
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
