// The files that list a batch's items, as people save them.

import { MOST_ITEMS } from '../protocol/batch.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import { readAs, repositoryUrlOf, utf8 } from './request.ts';

/** What the API takes in one request. */
const MAX_FILE_BYTES = 30 * 1024 * 1024;

interface ItemList {
  items: unknown[];
  /** Names the line of an item. */
  placeOf: (index: number) => string;
}

function parseList(text: string, source: string, parseLine: (line: string) => unknown): ItemList {
  const lines = text
    .split(/\r\n?|\n/)
    // Files that were joined have a byte order mark in the middle, which `trim` takes for a blank.
    .map((line, index) => ({ line: line.trim(), number: index + 1 }))
    .filter(({ line }) => /[^\s,;]/.test(line) && !line.startsWith('#'));
  if (lines.length > MOST_ITEMS)
    throw new UsageError(`${source} has ${lines.length} items, and a batch takes up to ${MOST_ITEMS}. Split it.`);
  const placeOf = (index: number) => `${source}, line ${lines[index]?.number}`;
  const items = lines.map(({ line }, index) => {
    try {
      return parseLine(line);
    } catch (error) {
      throw new UsageError(`${placeOf(index)}: ${describeError(error)}`);
    }
  });
  return { items, placeOf };
}

export const parseRepositories = (text: string, source: string) =>
  parseList(text, source, (line) => {
    // `jq` and spreadsheets put quotes around a value.
    const words = line
      .replace(/\s#.*/, '')
      // A spreadsheet saves two columns with a comma or a semicolon, which would pass as part of the URL.
      .replace(/[,;]+\s*$/, '')
      .replace(/^([^\s,;]+)\s*[,;]/, '$1 ')
      .trim()
      .split(/\s+/)
      .map((word) => word.replace(/^"(.*)"$/, '$1'));
    const [url = '', ref, ...more] = words;
    if (more.length) throw new Error('a line must be a URL, and then at most a branch, tag or commit');
    return { url: repositoryUrlOf(url), ...(ref && { ref }) };
  });

export const parseTasks = (text: string, source: string) =>
  parseList(text, source, (line): unknown => {
    if (line.startsWith('[')) throw new Error("give one JSON object a line, not an array: jq -c '.[]' converts it");
    try {
      return JSON.parse(line);
    } catch {
      // The parser's own message quotes the line, which may hold a key.
      throw new Error('each line must be one whole JSON object');
    }
  });

export async function readList(kind: 'repos' | 'tasks', file: string): Promise<ItemList> {
  const text = await readAs(`--${kind}`, file, MAX_FILE_BYTES, utf8);
  return (kind === 'repos' ? parseRepositories : parseTasks)(text, file === '-' ? 'stdin' : file);
}
