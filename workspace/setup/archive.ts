// One entry of the setup cache: how it is made from a thread's folder, and copied into another's.
import { constants } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { bytesOf, toBytePath, type BytePath } from '../git.ts';
import type { Entry } from '../trees.ts';
import { forEach, overwrite, search, unless, wasWritten, type Found } from './files.ts';

const COPY = constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL;
const PERMISSIONS = 0o777;
const BLOCK_BYTES = 4096;

const itemSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('folder'), path: z.string(), mode: z.number() }),
  z.object({ type: z.literal('link'), path: z.string(), target: z.string() }),
  z.object({
    type: z.literal('file'),
    path: z.string(),
    mode: z.number(),
    size: z.number(),
    mtimeMs: z.number(),
    /** Where it holds the thread's uid. */
    uidAt: z.array(z.number()),
  }),
]);

/** Paths start at the thread's folder. The content of a file lies beside the manifest, under its position in `items`. */
const manifestSchema = z.object({
  threadUid: z.string(),
  /** The repository's files that setup changed or removed, each with the version that it started from. */
  replaced: z.array(z.tuple([z.string(), z.string()])),
  items: z.array(itemSchema),
});

type Item = z.infer<typeof itemSchema>;
type Manifest = z.infer<typeof manifestSchema>;

/**
 * A thread's folder with a fresh clone. The folders of two threads differ only in their uids, which are of one length.
 * So writing one uid over the other moves every absolute path, also inside a program or a compiled module.
 */
export interface Checkout {
  root: string;
  threadUid: string;
  /** The repository's files, by their paths from `root`. */
  tracked: Map<BytePath, Entry>;
}

/** What a setup did to a checkout. */
export interface SetupResult {
  /** Everything in the clone and in HOME. */
  found: Found[];
  replaced: BytePath[];
  sinceMs: number;
}

const versionOf = (entry: Entry | undefined) => (entry ? `${entry.mode} ${entry.id}` : '');

/** The repository's files that setup leaves alone, and the folders that hold them. */
function untouchedOf({ tracked }: Checkout, replaced: BytePath[]) {
  const files = new Set(tracked.keys());
  for (const file of replaced) files.delete(file);
  const folders = new Set<BytePath>();
  for (const file of files) {
    for (let up = path.dirname(file); up !== '.' && !folders.has(up); up = path.dirname(up)) folders.add(up);
  }
  return { files, folders };
}

/** What setup added or changed, and the disk that it takes. The `.git` of the clone and of its submodules stays out. */
export function contentsOf(checkout: Checkout, { found, replaced }: SetupResult): { added: Found[]; bytes: number } {
  const { files, folders } = untouchedOf(checkout, replaced);
  const start = toBytePath(checkout.root).length + 1;
  const added = found.filter(({ path: absolute, stats }) => {
    const file = absolute.slice(start);
    const repository = /^(.*?)\/\.git(?:\/|$)/s.exec(file)?.[1];
    if (repository !== undefined && (folders.has(repository) || repository === 'work')) return false;
    return !files.has(file) && !folders.has(file) && (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink());
  });
  const blocks = added.reduce((sum, { stats }) => sum + (stats.isFile() ? Math.ceil(stats.size / BLOCK_BYTES) : 0), 0);
  return { added, bytes: (blocks + 1) * BLOCK_BYTES };
}

export async function writeArchive(
  folder: string,
  { root, threadUid, tracked }: Checkout,
  { added, replaced, sinceMs }: { added: Found[] } & Omit<SetupResult, 'found'>,
  signal: AbortSignal,
): Promise<void> {
  const start = toBytePath(root).length + 1;
  const items: Item[] = [];
  const itemOf = async (found: Found, index: number): Promise<Item> => {
    const { stats } = found;
    const [source, file, mode] = [bytesOf(found.path), found.path.slice(start), stats.mode & PERMISSIONS];
    if (stats.isDirectory()) return { type: 'folder', path: file, mode };
    if (stats.isSymbolicLink()) return { type: 'link', path: file, target: await fs.readlink(source, 'latin1') };
    await fs.copyFile(source, path.join(folder, String(index)), COPY);
    const uidAt = wasWritten(stats, sinceMs) ? (await search(found, [threadUid])).map(({ at }) => at) : [];
    return { type: 'file', path: file, mode, size: stats.size, mtimeMs: stats.mtimeMs, uidAt };
  };
  await forEach(added, async (found, index) => {
    signal.throwIfAborted();
    items[index] = await itemOf(found, index);
  });
  const manifest: Manifest = {
    threadUid,
    items,
    replaced: replaced.map((file) => [file, versionOf(tracked.get(file))]),
  };
  await fs.writeFile(path.join(folder, 'manifest.json'), JSON.stringify(manifest));
}

/** Copies an archive into a checkout. False, with nothing changed, if it is absent, damaged, or does not fit. */
export async function extractArchive(folder: string, checkout: Checkout, signal: AbortSignal): Promise<boolean> {
  const manifest = await readManifest(folder);
  if (!manifest) return false;
  const { root, threadUid, tracked } = checkout;
  const { items } = manifest;
  const replaced = manifest.replaced.map(([file]) => file);
  const { files, folders } = untouchedOf(checkout, replaced);
  // Otherwise it would bring back an old version of a file that the repository has changed or added since.
  const fits =
    manifest.replaced.every(([file, version]) => versionOf(tracked.get(file)) === version) &&
    items.every((item) => !files.has(item.path) && (item.type === 'folder' || !folders.has(item.path)));
  if (!fits || !(await isWhole(folder, items))) return false;

  const move = (text: BytePath) => text.replaceAll(manifest.threadUid, threadUid);
  const at = (file: BytePath) => `${toBytePath(root)}/${move(file)}`;
  for (const file of replaced) {
    await fs.rm(bytesOf(at(file)));
    for (let up = path.dirname(file); up.includes('/') && !folders.has(up); up = path.dirname(up)) {
      await fs.rmdir(bytesOf(at(up))).catch(unless('ENOTEMPTY', 'EEXIST'));
    }
  }
  // Every parent is made here, so none is a link, and nothing is written outside the thread's folder.
  const parents = new Set(items.map((item) => (item.type === 'folder' ? item.path : path.dirname(item.path))));
  await makeFolders([...parents], at);
  await forEach(items, async (item, index) => {
    signal.throwIfAborted();
    const target = at(item.path);
    if (item.type === 'link') await fs.symlink(bytesOf(move(item.target)), bytesOf(target));
    if (item.type !== 'file') return;
    await fs.copyFile(path.join(folder, String(index)), bytesOf(target), COPY);
    const writes = item.uidAt.map((offset) => ({ at: offset, text: threadUid }));
    const time = item.mtimeMs / 1000;
    await (writes.length ? overwrite(target, item, writes) : fs.utimes(bytesOf(target), time, time));
  });
  // Last, since some are read-only.
  await forEach(items, async (item) => item.type === 'folder' && fs.chmod(bytesOf(at(item.path)), item.mode));
  return true;
}

async function makeFolders(folders: BytePath[], at: (file: BytePath) => BytePath): Promise<void> {
  const made = new Map<BytePath, Promise<void>>([['.', Promise.resolve()]]);
  const make = (folder: BytePath): Promise<void> => {
    const making =
      made.get(folder) ??
      make(path.dirname(folder))
        .then(() => fs.mkdir(bytesOf(at(folder))))
        .catch(async (error: unknown) => {
          if (!(await fs.lstat(bytesOf(at(folder))).catch(() => undefined))?.isDirectory()) throw error;
        });
    made.set(folder, making);
    return making;
  };
  await forEach(folders, make);
}

async function readManifest(folder: string): Promise<Manifest | undefined> {
  try {
    return manifestSchema.parse(JSON.parse(await fs.readFile(path.join(folder, 'manifest.json'), 'utf8')));
  } catch {
    return undefined;
  }
}

/** A power cut can leave files of a renamed folder empty, and people clean up by hand. */
async function isWhole(folder: string, items: Item[]): Promise<boolean> {
  let isMissing = false;
  await forEach(items, async (item, index) => {
    if (item.type !== 'file') return;
    const stats = await fs.stat(path.join(folder, String(index))).catch(unless('ENOENT'));
    if (stats?.size !== item.size) isMissing = true;
  });
  return !isMissing;
}
