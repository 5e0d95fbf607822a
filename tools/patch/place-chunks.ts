// Decides where each chunk goes. What could mean two things is refused, and any other liberty is told to the model.
import { excerpt, PatchError } from './errors.ts';
import { indentOf, LineSearch, type Match } from './line-search.ts';
import type { Chunk, ChunkLine } from './parse.ts';

interface PlacedChunk {
  /** The index of the first line that the chunk covers. */
  start: number;
  lines: ChunkLine[];
}

/** Lines of a chunk, or its anchor, and where they were found. */
type Found = Match & { wanted: string[] };

const MAX_QUOTED_LINES = 12;

const oldLinesOf = (lines: ChunkLine[]) => lines.filter((line) => line.sign !== '+').map((line) => line.text);

/** Finds each chunk after the one before it. `placed` is in the file's order, and `notes` are for the model. */
export function placeChunks(path: string, fileLines: string[], chunks: Chunk[]) {
  const placer = new Placer(path, fileLines);
  const placed = chunks.map((chunk) => placer.place(chunk));
  placer.noteRepeat(Infinity);
  return { placed: placed.sort((a, b) => a.start - b.start), notes: placer.notes };
}

class Placer {
  readonly notes: string[] = [];
  readonly #path: string;
  readonly #fileLines: string[];
  readonly #search: LineSearch;
  #number = 0;
  #cursor = 0;
  /** The line of the chunk's latest anchor. */
  #anchor: number | undefined;
  /** The latest chunk that took the first exact fit, with nothing else to narrow it down. */
  #firstFit: (Found & { number: number }) | undefined;

  constructor(path: string, fileLines: string[]) {
    this.#path = path;
    this.#fileLines = fileLines;
    this.#search = new LineSearch(path, fileLines);
  }

  place(chunk: Chunk): PlacedChunk {
    this.#number++;
    this.#anchor = undefined;
    const wanted = oldLinesOf(chunk.lines);
    const anchor = chunk.anchors.map((line) => this.#passAnchor(line, wanted)).at(-1);
    if (wanted.length > 0) return this.#placeEdit(chunk);
    if (anchor && !chunk.atEndOfFile) {
      this.#take(anchor, !anchor.pass.ignores && chunk.anchors.length === 1);
      return { start: this.#cursor, lines: chunk.lines };
    }
    if (!chunk.atEndOfFile && this.#fileLines.length > 0)
      this.#note('has no context, so it went at the end of the file');
    return { start: this.#fileLines.length, lines: chunk.lines };
  }

  /** Chunks come in the file's order, so only a repeat before the next chunk could have been meant. */
  noteRepeat(before: number): void {
    const first = this.#firstFit;
    const repeat = first && this.#search.findNext(first.wanted, first, before);
    if (!first || repeat === undefined) return;
    this.#note(`fits at line ${first.start + 1} and again at line ${repeat + 1}. It went to the first`, first.number);
  }

  #passAnchor(line: string, chunkLines: string[]): Found {
    const match = this.#search.find([line], this.#cursor);
    if (!match) throw this.#misfit([line], `this whole anchor line ${this.#where()}`);
    const found = { ...match, wanted: [line] };
    if (match.pass.ignores) {
      const rival = this.#rivalOf(found);
      // The chunk's own lines may still tell the two apart.
      if (rival !== undefined && (chunkLines.length === 0 || this.#search.find(chunkLines, rival))) {
        throw this.#ambiguous(`Its anchor "${excerpt(line)}" is inexact, and fits`, match.start, rival);
      }
      this.#note(`has an inexact anchor, which matched line ${match.start + 1} by ignoring ${match.pass.ignores}`);
    }
    this.#anchor = match.start;
    this.#cursor = match.start + 1;
    return found;
  }

  #placeEdit(chunk: Chunk): PlacedChunk {
    const { lines, ...found } = this.#locate(chunk);
    const { start, pass, wanted } = found;
    const ignored = pass.ignores ?? (lines.length < chunk.lines.length ? 'its blank last lines' : undefined);
    const rival = ignored ? this.#rivalOf(found) : undefined;
    if (rival !== undefined) throw this.#ambiguous(`It is inexact. Ignoring ${ignored}, it fits`, start, rival);
    const nearer = chunk.atEndOfFile ? undefined : this.#looserFitUnderAnchor(found);
    if (nearer !== undefined) {
      throw this.#ambiguous('It fits inexactly under its anchor, and better beyond that block:', nearer, start);
    }

    if (ignored) this.#note(`is inexact, and matched at line ${start + 1} by ignoring ${ignored}`);
    this.#take(found, !ignored && chunk.anchors.length === 0);
    this.#cursor = start + wanted.length;
    return { start, lines: pass.ignores ? this.#indentLikeFile(lines, start) : lines };
  }

  #locate(chunk: Chunk): Found & { lines: ChunkLine[] } {
    // Models end a chunk with blank context that the file lacks, and repeat the anchor as its first line.
    const trimmed = chunk.lines.slice(
      0,
      chunk.lines.findLastIndex(({ sign, text }) => sign !== ' ' || text !== '') + 1,
    );
    const from = this.#anchor ?? this.#cursor;
    for (const lines of trimmed.length < chunk.lines.length ? [chunk.lines, trimmed] : [chunk.lines]) {
      const wanted = oldLinesOf(lines);
      if (wanted.length === 0) continue;
      const last = chunk.atEndOfFile ? this.#fileLines.length - wanted.length : 0;
      const match =
        this.#search.find(wanted, Math.max(this.#cursor, last)) ??
        this.#search.find(wanted, Math.max(from, last), this.#cursor);
      if (match) return { ...match, wanted, lines };
    }
    const where = chunk.atEndOfFile ? 'at the end of the file' : this.#where();
    throw this.#misfit(oldLinesOf(chunk.lines), `these lines ${where}`);
  }

  #take(found: Found, isFirstFit: boolean): void {
    this.noteRepeat(found.start);
    this.#firstFit = isFirstFit ? { ...found, number: this.#number } : undefined;
  }

  /** Another place that fits as well. An anchor that heads a block rules out what lies beyond that block. */
  #rivalOf(found: Found): number | undefined {
    const end = this.#anchor === undefined ? 0 : this.#search.endOfBlock(this.#anchor);
    return this.#search.findNext(found.wanted, found, found.start < end ? end : Infinity);
  }

  #looserFitUnderAnchor({ wanted, start }: Found): number | undefined {
    if (this.#anchor === undefined) return undefined;
    const end = this.#search.endOfBlock(this.#anchor);
    return start < end ? undefined : this.#search.find(wanted, this.#anchor, end)?.start;
  }

  /** A chunk that misquotes the file's indentation has that of its added lines wrong too, and it often has a meaning. */
  #indentLikeFile(lines: ChunkLine[], start: number): ChunkLine[] {
    const quotes = oldLinesOf(lines).flatMap((text, index) => {
      const at = start + index;
      return text.trim() ? { at, quoted: indentOf(text), actual: indentOf(this.#fileLines[at] ?? '') } : [];
    });
    const wrong = quotes.find(({ quoted, actual }) => quoted !== actual);
    if (!wrong) return lines;

    // What each indentation of the patch stands for. Null where the chunk uses it for two different ones.
    const meanings = new Map<string, string | null>();
    for (const { quoted, actual } of quotes) {
      meanings.set(quoted, meanings.has(quoted) && meanings.get(quoted) !== actual ? null : actual);
    }
    for (const { quoted, actual } of quotes) {
      // The file's own stands for itself, unless it could as well mean one level deeper than the quoted line.
      const looksNested = actual.startsWith(quoted) && actual.length > quoted.length + 1;
      if (!meanings.has(actual) && !looksNested) meanings.set(actual, actual);
    }
    const indented = lines.map(({ sign, text }) => {
      if (sign !== '+' || !text.trim()) return { sign, text };
      const indent = meanings.get(indentOf(text));
      if (typeof indent === 'string') return { sign, text: indent + text.trimStart() };
      const [actual, quoted] = [wrong.actual, wrong.quoted].map((space) => excerpt(JSON.stringify(space)));
      throw this.#refusal(
        `Line ${wrong.at + 1} is indented with ${actual} where the patch has ${quoted}, so it is unclear how to ` +
          `indent "${excerpt(text.trim())}". Copy the file's indentation exactly.`,
      );
    });
    if (indented.some(({ text }, index) => text !== lines[index]?.text)) {
      this.#note("had its added lines given the file's indentation");
    }
    return indented;
  }

  #where(): string {
    return this.#cursor === 0 ? 'in the file' : `after line ${this.#cursor}`;
  }

  #note(what: string, number = this.#number): void {
    this.notes.push(`Chunk ${number} of ${this.#path} ${what}.`);
  }

  #misfit(wanted: string[], what: string): PatchError {
    return this.#refusal(explain(this.#search, this.#fileLines, wanted, what));
  }

  #refusal(why: string): PatchError {
    return new PatchError('failed', `Chunk ${this.#number} does not fit ${this.#path}. ${why}`);
  }

  #ambiguous(how: string, first: number, second: number): PatchError {
    return new PatchError(
      'failed',
      `Chunk ${this.#number} of ${this.#path} is ambiguous. ${how} at line ${first + 1} and at line ${second + 1}. ` +
        'Copy the lines exactly, with their tabs and spaces, and give more context.',
    );
  }
}

/** What was expected, and where the file comes closest to it. */
function explain(search: LineSearch, fileLines: string[], wanted: string[], what: string): string {
  const quoted = wanted.slice(0, MAX_QUOTED_LINES).map(excerpt);
  if (wanted.length > quoted.length) quoted.push(`[... ${wanted.length - quoted.length} more lines]`);
  const expected = `Expected ${what}:\n${quoted.join('\n')}\n`;
  const elsewhere = search.find(wanted, 0)?.start;
  if (elsewhere !== undefined) {
    return `${expected}That is at line ${elsewhere + 1}. Chunks must follow the file's order and must not overlap.`;
  }
  // The longest start of `wanted` that the file has, by bisection.
  let [matched, tooMany, start] = [0, wanted.length, 0];
  while (tooMany - matched > 1) {
    const count = (matched + tooMany) >> 1;
    const found = search.find(wanted.slice(0, count), 0)?.start;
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
