import fs from 'node:fs/promises';
import path from 'node:path';
import type { GitBlob } from '../protocol/hosts.ts';
import { git, gitPaths, joinPaths, type BytePath, type GitOptions } from './git.ts';

/** What a tree has under a name. One that it lacks has zeros for both. */
export interface Entry {
  mode: string;
  id: string;
}

/** A regular file, executable or not. */
export const isFile = ({ mode }: Entry) => mode.startsWith('100');

/** The mode of a submodule's entry. */
export const GITLINK_MODE = '160000';

export interface FileChange {
  file: BytePath;
  from: Entry;
  to: Entry;
}

export async function changesBetween({ gitDir }: GitOptions, from: string, to: string): Promise<FileChange[]> {
  if (from === to) return [];
  const fields = await gitPaths(['diff-tree', '-r', '--no-renames', '-z', '--end-of-options', from, to], { gitDir });
  return Array.from({ length: fields.length / 2 }, (_, index) => {
    const [fromMode = '', toMode = '', fromId = '', toId = ''] = (fields[index * 2] ?? '').slice(1).split(' ');
    return { file: fields[index * 2 + 1] ?? '', from: { mode: fromMode, id: fromId }, to: { mode: toMode, id: toId } };
  });
}

/** Runs `ls-files --stage` or `ls-tree`. */
export async function listEntries(args: string[], options: GitOptions): Promise<Map<BytePath, Entry>> {
  const entries = new Map<BytePath, Entry>();
  for (const line of await gitPaths(args, options)) {
    const [, mode = '', id = '', file = ''] = /^(\d+) (?:[a-z]+ )?([\da-f]+)[^\t]*\t([^]*)/.exec(line) ?? [];
    entries.set(file, { mode, id });
  }
  return entries;
}

export async function setEntries(entries: [BytePath, Entry][], options: GitOptions): Promise<void> {
  if (entries.length === 0) return;
  const input = joinPaths(entries.map(([file, { mode, id }]) => `${mode} ${id}\t${file}`));
  await git(['update-index', '-z', '--index-info'], { ...options, input });
}

/** An index that holds `tree`, below `prefix`. There is one, so it lasts until the next call. */
export async function scratchIndex({ gitDir }: GitOptions, tree: string, prefix = ''): Promise<GitOptions> {
  const options = { gitDir, workTree: gitDir, indexFile: path.join(gitDir, 'scratch-index') };
  await Promise.all(['', '.lock'].map((suffix) => fs.rm(options.indexFile + suffix, { force: true })));
  await git(['read-tree', ...(prefix ? [`--prefix=${prefix}`] : []), tree], options);
  return options;
}

export const writeTree = async (options: GitOptions) => (await git(['write-tree'], options)).toString().trim();

/** `tree`, with these entries in place of its own. */
export async function treeWith(shadow: GitOptions, tree: string, entries: [BytePath, Entry][]): Promise<string> {
  if (entries.length === 0) return tree;
  const options = await scratchIndex(shadow, tree);
  await setEntries(entries, options);
  return writeTree(options);
}

const linesOf = (ids: string[]) => Buffer.from(ids.map((id) => `${id}\n`).join(''));

/** In the order of `ids`, with 0 for what is no object. */
export async function sizesOf({ gitDir }: GitOptions, ids: string[]): Promise<number[]> {
  const output = await git(['cat-file', '--batch-check=%(objectsize)'], { gitDir, input: linesOf(ids) });
  return output
    .toString()
    .split('\n', ids.length)
    .map((size) => Number(size) || 0);
}

/** By the ids as given, which may be abbreviated. It lacks those that did not fit in `maxBytes`. */
export async function readBlobs(
  { gitDir }: GitOptions,
  ids: string[],
  maxBytes = Infinity,
): Promise<Map<string, GitBlob>> {
  const blobs = new Map<string, GitBlob>();
  if (ids.length === 0) return blobs;
  const output = await git(['cat-file', '--batch'], { gitDir, input: linesOf(ids) }, maxBytes);
  let at = 0;
  for (const asked of ids) {
    const start = output.indexOf('\n', at) + 1;
    const [id = '', , size] = output.toString('latin1', at, start).split(' ');
    const end = start + Number(size);
    if (start === 0 || !(end < output.length)) break;
    blobs.set(asked, { id, bytes: output.subarray(start, end) });
    at = end + 1;
  }
  return blobs;
}
