// A snapshot has the pointer of an LFS file for as long as the file is as the thread found it. So its content is never
// copied, a change is a patch from the pointer to the new bytes, and a clone gives the same tree with or without git-lfs.
import { createHash, randomUUID } from 'node:crypto';
import { constants, existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { deflateSync } from 'node:zlib';
import { z } from 'zod';
import { realPath } from '../sandbox/index.ts';
import { bytesOf, GitError, gitPaths, joinPaths, toBytePath, type BytePath } from './git.ts';
import { stubOf } from './large-files.ts';
import {
  LFS_FILES,
  objectFile,
  parsePointer,
  pointerTo,
  pointerToBytes,
  readPointerText,
  textOfPointer,
  type Pointer,
} from './lfs-pointers.ts';
import { gitFoldersOf, objectFormatOf, repositoryRoot } from './repository.ts';
import { configFor, prefixOf, statsOf, writeGitDir, type ShadowRepository } from './shadow-repository.ts';
import { changesBetween, isFile, listEntries, readBlobs, treeWith, type Entry } from './trees.ts';

/** A changed file over this fits in no patch, so it is not copied either. */
const LARGEST_CHANGED_BYTES = 32 * 1024 * 1024;
/** A write this soon after another may leave the file's times as they were. */
const CLOCK_GRAIN_MS = 20;

const recordSchema = z.object({
  /** The id of the pointer in the repository's index when the thread began. A later commit does not move it. */
  id: z.string(),
  /** Known once the file has been seen with that content. */
  pointer: z.object({ oid: z.string(), size: z.number() }).optional(),
  /** Spares reading a file that has not changed. */
  seen: z.object({ version: z.string(), isOriginal: z.boolean() }).optional(),
});

type Records = Map<BytePath, z.infer<typeof recordSchema>>;

const recordsFile = ({ gitDir }: ShadowRepository) => path.join(gitDir, 'lfs-files.json');
const absolute = ({ workspace }: ShadowRepository, file: BytePath) => bytesOf(`${toBytePath(workspace)}/${file}`);

async function readRecords(shadow: ShadowRepository): Promise<Records> {
  if (!existsSync(recordsFile(shadow))) return new Map();
  const saved: unknown = JSON.parse(await fs.readFile(recordsFile(shadow), 'utf8'));
  return new Map(z.array(z.tuple([z.string(), recordSchema])).parse(saved));
}

async function writeRecords(shadow: ShadowRepository, records: Records): Promise<void> {
  await fs.writeFile(`${recordsFile(shadow)}.new`, JSON.stringify([...records]));
  await fs.rename(`${recordsFile(shadow)}.new`, recordsFile(shadow));
}

/** Before the first snapshot, notes which of `files` the workspace's repositories keep in LFS. */
export async function findLfsFiles(shadow: ShadowRepository, files: BytePath[]): Promise<void> {
  const { workspace } = shadow;
  const rules = files.filter((file) => path.basename(file) === '.gitattributes');
  const folders = rules.map((file) => path.dirname(absolute(shadow, file).toString()));
  const roots = await Promise.all([...folders, ...(prefixOf(shadow) ? [workspace] : [])].map(repositoryRoot));
  const records: Records = new Map();
  for (const root of new Set(roots)) {
    const own = root && (await gitFoldersOf(root));
    if (!own || (await objectFormatOf(own)) !== shadow.objectFormat) continue;
    const options = { gitDir: await attributeReader(shadow), workTree: root, indexFile: path.join(own.own, 'index') };
    const entries = await listEntries(['ls-files', '-z', '--stage', '--', LFS_FILES], options).catch(
      (error: unknown) => {
        // The files of an index that cannot be read are copied like any others.
        if (error instanceof GitError) return new Map<BytePath, Entry>();
        throw error;
      },
    );
    for (const [file, { id }] of entries)
      records.set(path.relative(toBytePath(workspace), `${toBytePath(root)}/${file}`), { id });
  }
  if (records.size > 0) await writeRecords(shadow, records);
}

/** An empty git directory in which attributes count. It defines no filter, so none can start a program. */
async function attributeReader(shadow: ShadowRepository): Promise<string> {
  const gitDir = path.join(shadow.gitDir, 'attribute-reader');
  await writeGitDir(gitDir, ['objects'], { config: configFor(shadow.objectFormat) });
  return gitDir;
}

/** What stands for those of `files` that are in LFS and are not to be copied: a pointer, or a stub. */
export async function lfsEntriesFor(shadow: ShadowRepository, files: BytePath[]): Promise<Map<BytePath, Entry>> {
  const records = await readRecords(shadow);
  const entries = new Map<BytePath, Entry>();
  let hasNews = false;
  for (const { file, stats } of await statsOf(
    shadow.workspace,
    files.filter((each) => records.has(each)),
  )) {
    const record = records.get(file);
    if (!record) continue;
    const version = `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    let isOriginal = record.seen?.version === version && record.seen.isOriginal;
    if (record.seen?.version !== version && stats.size === (record.pointer?.size ?? stats.size)) {
      const isSettled = Date.now() - stats.ctimeMs > CLOCK_GRAIN_MS;
      const pointer = await pointerTo(absolute(shadow, file));
      isOriginal = pointer !== undefined && blobOf(shadow, pointer).id === record.id;
      if (pointer && isOriginal) await storePointer(shadow, (record.pointer = pointer));
      record.seen = isSettled ? { version, isOriginal } : undefined;
      hasNews = true;
    }
    if (isOriginal) entries.set(file, { mode: stats.mode & 0o100 ? '100755' : '100644', id: record.id });
    else if (stats.size > LARGEST_CHANGED_BYTES) entries.set(file, stubOf(shadow, stats));
  }
  if (hasNews) await writeRecords(shadow, records);
  return entries;
}

function blobOf({ objectFormat }: ShadowRepository, pointer: Pointer) {
  const text = textOfPointer(pointer);
  const object = `blob ${text.length}\0${text}`;
  return { object, id: createHash(objectFormat).update(object).digest('hex') };
}

/** Writes the loose object itself, since git would take a process for each of thousands. */
async function storePointer(shadow: ShadowRepository, pointer: Pointer): Promise<string> {
  const { object, id } = blobOf(shadow, pointer);
  const file = path.join(shadow.gitDir, 'objects', id.slice(0, 2), id.slice(2));
  if (existsSync(file)) return id;
  const draft = path.join(shadow.gitDir, 'objects', `tmp_obj_${randomUUID()}`);
  await fs.mkdir(path.dirname(file), { recursive: true });
  await fs.writeFile(draft, deflateSync(object));
  await fs.rename(draft, file);
  return id;
}

/** `from`, with pointers for the LFS files that differ in `to`. That is what `git apply` compares a patch with. */
export async function withOldPointers(shadow: ShadowRepository, from: string, to: string): Promise<string> {
  const folders = await gitFoldersOf(shadow.root);
  if (!folders || !existsSync(path.join(folders.common, 'lfs'))) return from;
  const changes = (await changesBetween(shadow, from, to)).filter((change) => isFile(change.from));
  if (changes.length === 0) return from;
  const fields = await gitPaths(['check-attr', '-z', '--stdin', 'filter'], {
    gitDir: await attributeReader(shadow),
    workTree: shadow.root,
    input: joinPaths(changes.map(({ file }) => toBytePath(prefixOf(shadow)) + file)),
  });
  const entries: [BytePath, Entry][] = [];
  for (const { file, from: old } of changes.filter((_, index) => fields[index * 3 + 2] === 'lfs')) {
    const bytes = (await readBlobs(shadow, [old.id], 2 * LARGEST_CHANGED_BYTES)).get(old.id)?.bytes;
    const pointer = bytes && pointerToBytes(bytes);
    if (pointer) entries.push([file, { ...old, id: await storePointer(shadow, pointer) }]);
  }
  return treeWith(shadow, from, entries);
}

/** Runs `work` while those of `files` that a snapshot has as pointers are pointers on disk too, as a patch expects. */
export async function asPointers(
  shadow: ShadowRepository,
  files: BytePath[],
  work: () => Promise<void>,
): Promise<void> {
  const isPlain = (file: BytePath) => {
    const name = absolute(shadow, file).toString();
    return realPath(name) === name;
  };
  const originals = await lfsEntriesFor(shadow, files.filter(isPlain));
  const records = await readRecords(shadow);
  for (const [file, { id }] of originals) {
    const record = records.get(file);
    if (record?.id === id && record.pointer) await fs.writeFile(absolute(shadow, file), textOfPointer(record.pointer));
  }
  try {
    await work();
  } finally {
    for (const file of files.filter((each) => records.has(each) && isPlain(each))) {
      const target = absolute(shadow, file).toString();
      const pointer = parsePointer((await readPointerText(target)) ?? '');
      if (pointer && blobOf(shadow, pointer).id === records.get(file)?.id) await restoreContent(target, pointer);
    }
  }
}

async function restoreContent(file: string, pointer: Pointer): Promise<void> {
  const root = await repositoryRoot(path.dirname(file));
  const folders = root && (await gitFoldersOf(root));
  const object = folders && objectFile(folders.common, pointer);
  if (!object || (await pointerTo(object))?.oid !== pointer.oid) return;
  const { mode } = await fs.stat(file);
  await fs.copyFile(object, file, constants.COPYFILE_FICLONE);
  await fs.chmod(file, mode);
}
