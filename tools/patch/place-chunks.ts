import { excerpt, limits, PatchError } from './errors.ts';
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

const foldPunctuation = (line: string) =>
  line
    .replace(/[\u2010-\u2015\u2212]/g, '-')
    .replace(/[\u2018-\u201B]/g, "'")
    .replace(/[\u201C-\u201F]/g, '"')
    .replace(/(?! )\p{Zs}/gu, ' ');

const loosest = (line: string): string => foldPunctuation(line).trim();

/** From the strictest comparison to the loosest. */
const PASSES = [(line: string) => line, (line: string) => line.trimEnd(), (line: string) => line.trim(), loosest];

/** Finds runs of lines in one file. */
export class LineSearch {
  readonly #path: string;
  readonly #lines: string[];
  /** The lines as each pass sees them, built on first use. */
  readonly #normalized: string[][] = [];
  #effort = 0;

  constructor(path: string, lines: string[]) {
    this.#path = path;
    this.#lines = lines;
  }

  /** Where `wanted` first starts at or after `from`, in the strictest pass that finds it. */
  find(wanted: string[], from: number): number | undefined {
    for (const [pass, normalize] of PASSES.entries()) {
      const lines = (this.#normalized[pass] ??= this.#lines.map(normalize));
      const found = this.#indexOfRun(lines, wanted.map(normalize), from);
      if (found !== undefined) return found;
      // A pass that fails reads the rest of the file, and it can do so for every chunk.
      if (this.#effort > limits.searchEffort) {
        const remedy = 'Copy the context exactly, or send fewer chunks at a time';
        throw new PatchError('failed', `Too much of the patch differs from ${this.#path} to search on. ${remedy}.`);
      }
    }
    return undefined;
  }

  /** Knuth-Morris-Pratt, because a plain search is quadratic in files of repeated lines. */
  #indexOfRun(lines: string[], run: string[], from: number): number | undefined {
    const fallback = new Int32Array(run.length);
    const extend = (matched: number, next = '') => {
      this.#effort += 1 + (next.length >> 6);
      while (matched > 0 && run[matched] !== next) matched = fallback[matched - 1] ?? 0;
      return run[matched] === next ? matched + 1 : 0;
    };
    for (let index = 1; index < run.length; index++) fallback[index] = extend(fallback[index - 1] ?? 0, run[index]);
    for (let index = from, matched = 0; index < lines.length; index++) {
      matched = extend(matched, lines[index]);
      if (matched === run.length) return index + 1 - matched;
    }
    return undefined;
  }
}
