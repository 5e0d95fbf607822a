// Snapshots hold working bytes. Git converts line endings, `$Id$` and encodings as it adds a file, and its diffs are of that.
import fs from 'node:fs/promises';
import path from 'node:path';
import { git, GitError, gitPaths, joinPaths, toBytePath, type BytePath, type GitOptions } from './git.ts';
import { gitFoldersOf, readMetadata } from './repository.ts';
import { configFor, prefixOf, writeGitDir, type ShadowRepository } from './shadow-repository.ts';
import {
  changesBetween,
  isFile,
  listEntries,
  readBlobs,
  scratchIndex,
  setEntries,
  treeWith,
  type Entry,
  type FileChange,
} from './trees.ts';

const ENDING_ATTRIBUTES = ['text', 'eol', 'crlf'];
const CONTENT_ATTRIBUTES = ['ident', 'working-tree-encoding'];
const MOST_INSPECTED_BYTES = 64 * 1024 * 1024;

/** Both trees, with the files that differ between them as `git add` would store them on top of `baseCommit`. */
export async function convertTrees(
  shadow: ShadowRepository,
  from: string,
  to: string,
  baseCommit: string | null,
): Promise<{ from: string; to: string }> {
  const converter = from === to ? undefined : await openConverter(shadow);
  const changes = converter ? await convertible(shadow, converter, await changesBetween(shadow, from, to)) : [];
  if (!converter || changes.length === 0) return { from, to };

  const none = new Map<BytePath, Entry>();
  // The repository may have dropped the commit, or have been made after the snapshots began.
  const committed = baseCommit
    ? await listEntries(['ls-tree', '-r', '-z', baseCommit], { gitDir: shadow.gitDir }).catch(() => none)
    : none;
  const side = (tree: string, name: 'from' | 'to') => {
    const files = changes.map((change): [BytePath, Entry] => [change.file, change[name]]);
    return convert(shadow, converter, tree, files, committed);
  };
  return { from: await side(from, 'from'), to: await side(to, 'to') };
}

interface Converter {
  gitDir: string;
  convertsAllEndings: boolean;
}

/**
 * A second git directory over the same objects, in which attributes count. Of the repository's configuration it takes
 * only the value of `core.autocrlf`. It defines no filter, so no attribute can start a program.
 */
async function openConverter(shadow: ShadowRepository): Promise<Converter | undefined> {
  const source = shadow.ignoreRoot === shadow.root ? await gitFoldersOf(shadow.root) : undefined;
  if (!source) return undefined;
  const config = (await readMetadata(path.join(source.common, 'config'))).toString();
  const autocrlf = [...config.matchAll(/^[ \t]*autocrlf\b[ \t="]*(\w*)/gim)].at(-1)?.[1];
  const convertsAllEndings = /^(?:|true|yes|on|1|input)$/i.test(autocrlf ?? 'false');

  const gitDir = path.join(shadow.gitDir, 'converter');
  await writeGitDir(gitDir, ['info'], {
    config: `${configFor(shadow.objectFormat)}[core]\nsafecrlf = false\nautocrlf = ${convertsAllEndings}\n`,
    'info/attributes': await readMetadata(path.join(source.common, 'info/attributes')),
  });
  const objects = path.join(gitDir, 'objects');
  if (!(await fs.lstat(objects).catch(() => undefined))) await fs.symlink('../objects', objects);
  return { gitDir, convertsAllEndings };
}

/** The changes that a conversion may alter. Mostly there are none, also under `* text=auto`. */
async function convertible(shadow: ShadowRepository, converter: Converter, changes: FileChange[]) {
  if (changes.some(({ file }) => path.basename(file) === '.gitattributes')) return changes;
  const prefix = toBytePath(prefixOf(shadow));
  const fields = await gitPaths(['check-attr', '-z', '--stdin', ...ENDING_ATTRIBUTES, ...CONTENT_ATTRIBUTES], {
    gitDir: converter.gitDir,
    workTree: shadow.root,
    input: joinPaths(changes.map(({ file }) => prefix + file)),
  });
  const [byEndings, byContent] = [new Set<BytePath>(), new Set<BytePath>()];
  for (let at = 0; at < fields.length; at += 3) {
    const [file = '', attribute = '', value] = fields.slice(at, at + 3);
    if (value === 'unspecified' || value === 'unset') continue;
    (ENDING_ATTRIBUTES.includes(attribute) ? byEndings : byContent).add(file.slice(prefix.length));
  }
  const idsOf = ({ from, to }: FileChange) => [from, to].filter(isFile).map(({ id }) => id);
  const texts = changes.filter(({ file }) => converter.convertsAllEndings || byEndings.has(file));
  const blobs = await readBlobs(shadow, texts.flatMap(idsOf), MOST_INSPECTED_BYTES);
  const withReturns = new Set(
    texts.filter((text) => idsOf(text).some((id) => blobs.get(id)?.bytes.includes('\r') ?? true)),
  );
  return changes.filter((change) => byContent.has(change.file) || withReturns.has(change));
}

/** Writes the files out raw, and lets git add them under the attributes that `tree` itself has. */
async function convert(
  shadow: ShadowRepository,
  converter: Converter,
  tree: string,
  entries: [BytePath, Entry][],
  committed: Map<BytePath, Entry>,
): Promise<string> {
  const prefix = toBytePath(prefixOf(shadow));
  // What was committed unconverted stays so, as it does in the repository's index.
  const wanted = entries.filter(([file, entry]) => isFile(entry) && committed.get(prefix + file)?.id !== entry.id);
  if (wanted.length === 0) return tree;
  const names = wanted.map(([file]) => prefix + file);
  const workTree = path.join(converter.gitDir, 'files');
  const raw = { ...(await scratchIndex(shadow, tree, prefixOf(shadow))), workTree };
  const converting = { ...raw, gitDir: converter.gitDir };
  try {
    await copyOuterAttributes(shadow, workTree);
    await git(['checkout-index', '--force', '-z', '--stdin'], { ...raw, input: joinPaths(names) });
    // `text=auto` leaves a file alone whose entry has carriage returns, so the entry must be the committed one.
    const before = wanted.map(([file, { id }]): [BytePath, Entry] => [
      prefix + file,
      committed.get(prefix + file) ?? { mode: '0', id },
    ]);
    await setEntries(before, raw);
    const refused = new Set(await addAll(names, converting));
    const added = await listEntries(['ls-files', '-z', '--stage'], converting);
    const converted = wanted.map(([file, entry]): [BytePath, Entry] => {
      const id = refused.has(prefix + file) ? undefined : added.get(prefix + file)?.id;
      return [file, { ...entry, id: id ?? entry.id }];
    });
    return await treeWith(shadow, tree, converted);
  } finally {
    await fs.rm(workTree, { recursive: true, force: true });
  }
}

/** Those of the folders above a workspace that is part of a repository. */
async function copyOuterAttributes({ root, workspace }: ShadowRepository, workTree: string): Promise<void> {
  await fs.mkdir(path.join(workTree, path.relative(root, workspace)), { recursive: true });
  for (let folder = workspace; folder !== root;) {
    folder = path.dirname(folder);
    const file = path.join(folder, '.gitattributes');
    await fs.writeFile(path.join(workTree, path.relative(root, file)), await readMetadata(file));
  }
}

/** Returns the files that git refuses because they are not in their stated encoding. */
async function addAll(files: BytePath[], options: GitOptions): Promise<BytePath[]> {
  try {
    await git(['update-index', '--add', '--replace', '-z', '--stdin'], { ...options, input: joinPaths(files) });
    return [];
  } catch (error) {
    if (!(error instanceof GitError && /encod|BOM/.test(error.message))) throw error;
    if (files.length === 1) return files;
    const half = files.length >> 1;
    return [...(await addAll(files.slice(0, half), options)), ...(await addAll(files.slice(half), options))];
  }
}
