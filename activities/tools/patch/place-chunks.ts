import { excerpt, PatchError } from './errors.ts';
import { LineSearch } from './line-search.ts';
import type { Chunk, ChunkLine } from './parse.ts';

interface PlacedChunk {
  /** The index of the first line that the chunk covers. */
  start: number;
  lines: ChunkLine[];
}

const MAX_QUOTED_LINES = 12;

const oldLinesOf = (lines: ChunkLine[]) => lines.filter((line) => line.sign !== '+').map((line) => line.text);

/** Finds each chunk after the one before it. The result is in the file's order. */
export function placeChunks(path: string, fileLines: string[], chunks: Chunk[]): PlacedChunk[] {
  const search = new LineSearch(path, fileLines);
  let cursor = 0;
  const placed = chunks.map((chunk, index) => {
    const misfit = (wanted: string[], what: string) =>
      new PatchError('failed', `Chunk ${index + 1} does not fit ${path}. ${explain(search, fileLines, wanted, what)}`);
    const where = () => (cursor === 0 ? 'in the file' : `after line ${cursor}`);
    for (const anchor of chunk.anchors) {
      const found = search.find([anchor], cursor);
      if (found === undefined) throw misfit([anchor], `this whole anchor line ${where()}`);
      cursor = found + 1;
    }
    const wanted = oldLinesOf(chunk.lines);
    if (wanted.length === 0) {
      return { start: chunk.anchors.length > 0 && !chunk.atEndOfFile ? cursor : fileLines.length, lines: chunk.lines };
    }
    const place = locate(search, chunk, cursor, fileLines.length);
    if (!place) throw misfit(wanted, `these lines ${chunk.atEndOfFile ? 'at the end of the file' : where()}`);
    cursor = place.start + oldLinesOf(place.lines).length;
    return place;
  });
  return placed.sort((a, b) => a.start - b.start);
}

function locate(search: LineSearch, chunk: Chunk, cursor: number, lineCount: number): PlacedChunk | undefined {
  // Models end a chunk with blank context that the file lacks, and repeat the anchor as its first line.
  const trimmed = chunk.lines.slice(0, chunk.lines.findLastIndex((line) => line.sign !== ' ' || line.text !== '') + 1);
  for (const from of chunk.anchors.length > 0 ? [cursor, cursor - 1] : [cursor]) {
    for (const lines of [chunk.lines, trimmed]) {
      const wanted = oldLinesOf(lines);
      if (wanted.length === 0) continue;
      const start = search.find(wanted, chunk.atEndOfFile ? Math.max(from, lineCount - wanted.length) : from);
      if (start !== undefined) return { start, lines };
    }
  }
  return undefined;
}

/** What was expected, and where the file comes closest to it. */
function explain(search: LineSearch, fileLines: string[], wanted: string[], what: string): string {
  const quoted = wanted.slice(0, MAX_QUOTED_LINES).map(excerpt);
  if (wanted.length > quoted.length) quoted.push(`[... ${wanted.length - quoted.length} more lines]`);
  const expected = `Expected ${what}:\n${quoted.join('\n')}\n`;
  const elsewhere = search.find(wanted, 0);
  if (elsewhere !== undefined) {
    return `${expected}That is at line ${elsewhere + 1}. Chunks must follow the file's order and must not overlap.`;
  }
  // The longest start of `wanted` that the file has, by bisection.
  let [matched, tooMany, start] = [0, wanted.length, 0];
  while (tooMany - matched > 1) {
    const count = (matched + tooMany) >> 1;
    const found = search.find(wanted.slice(0, count), 0);
    if (found === undefined) tooMany = count;
    else [matched, start] = [count, found];
  }
  const missing = wanted[matched] ?? '';
  if (matched === 0) {
    const fragment = missing.trim().slice(0, 200);
    const containing = fileLines.findIndex((line) => line.includes(fragment));
    if (containing === -1) return `${expected}The file has no line "${excerpt(missing)}". Read it again.`;
    start = containing;
  }
  const actual = fileLines[start + matched];
  const found = actual === undefined ? 'the file ends' : `line ${start + matched + 1} is "${excerpt(actual)}"`;
  return `${expected}The closest match starts at line ${start + 1}, but ${found} where the patch has "${excerpt(missing)}".`;
}
