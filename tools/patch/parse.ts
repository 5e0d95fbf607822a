import { excerpt, inMib, limits, PatchError } from './errors.ts';

export interface ChunkLine {
  sign: ' ' | '-' | '+';
  text: string;
}

export interface Chunk {
  /** Lines to find, one after another, before looking for the chunk. */
  anchors: string[];
  lines: ChunkLine[];
  atEndOfFile: boolean;
}

export type Operation =
  | { type: 'add'; path: string; content: string }
  | { type: 'delete'; path: string }
  | { type: 'update'; path: string; moveTo: string | undefined; chunks: Chunk[] };

const UNIFIED_DIFF_RANGE = /^@@ -\d+(,\d+)? \+\d+(,\d+)? @@/;
/** Stars that close the marker, or the quotes and emphasis of prose. */
const DECORATED = /^\*\*|[\s*]\*$|\s\*{3}\s|^(["'`*]).*\1$/;
const NO_NEWLINE_NOTE = '\\ No newline at end of file';

/** Throws nothing but a `rejected` PatchError. */
export function parsePatch(text: string): Operation[] {
  const reader = new PatchReader(text);
  const operations: Operation[] = [];
  reader.skipBlankLines();
  do {
    operations.push(parseOperation(reader));
    reader.skipBlankLines();
  } while (reader.line !== undefined);
  const chunks = operations.reduce((sum, next) => sum + (next.type === 'update' ? next.chunks.length || 1 : 1), 0);
  if (chunks > limits.chunks) {
    throw new PatchError('rejected', `The patch has more than ${limits.chunks} files and chunks. Split it.`);
  }
  return operations;
}

function parseOperation(reader: PatchReader): Operation {
  const added = reader.takeNewPath('*** Add File:');
  if (added) return { type: 'add', path: added, content: parseContent(reader) };
  const deleted = reader.takePath('*** Delete File:');
  if (deleted) return { type: 'delete', path: deleted };
  const path = reader.takePath('*** Update File:');
  if (!path) throw reader.expected('"*** Add File: ", "*** Update File: " or "*** Delete File: " and a path');
  const moveTo = reader.takeNewPath('*** Move to:');
  const chunks: Chunk[] = [];
  while (!atMarker(reader)) {
    const chunk = parseChunk(reader);
    if (chunk.lines.length > 0) chunks.push(chunk);
  }
  if (!moveTo && !chunks.some((chunk) => chunk.lines.some((line) => line.sign !== ' '))) {
    throw reader.expected(`a line that starts with "-" or "+" in the update of ${path}`);
  }
  return { type: 'update', path, moveTo, chunks };
}

const atMarker = ({ line }: PatchReader) => line === undefined || line.startsWith('***');

function parseContent(reader: PatchReader): string {
  let [content, blankLines] = ['', ''];
  for (; !atMarker(reader); reader.advance()) {
    if (reader.line?.startsWith('+')) [content, blankLines] = [`${content}${blankLines}${reader.line.slice(1)}\n`, ''];
    else if (reader.line === '') blankLines += '\n';
    else throw reader.expected('a line of the new file, starting with "+"');
  }
  takeEndOfFile(reader);
  return content;
}

function parseChunk(reader: PatchReader): Chunk {
  const anchors: string[] = [];
  for (; reader.line?.startsWith('@@'); reader.advance()) {
    const anchor = reader.line.replace(/^@@ ?|\r$/g, '');
    if (!['', '@@'].includes(anchor.trim()) && !UNIFIED_DIFF_RANGE.test(reader.line)) anchors.push(anchor);
  }
  const lines: ChunkLine[] = [];
  let trailingBlanks = 0;
  for (; !atMarker(reader) && !reader.line?.startsWith('@@'); reader.advance()) {
    const line = reader.line?.replace(/\r$/, '') ?? '';
    if (line === NO_NEWLINE_NOTE) continue;
    const sign = line[0] ?? ' ';
    if (sign !== ' ' && sign !== '-' && sign !== '+') throw reader.expected('a line that starts with " ", "-" or "+"');
    lines.push({ sign, text: line.slice(1) });
    trailingBlanks = line === '' ? trailingBlanks + 1 : 0;
  }
  // Empty lines after nothing but additions only set the chunk apart; as context they would misplace it.
  const body = lines.slice(0, lines.length - trailingBlanks);
  const onlyAdds = body.every((line) => line.sign === '+');
  return { anchors, lines: onlyAdds ? body : lines, atEndOfFile: takeEndOfFile(reader) };
}

function takeEndOfFile(reader: PatchReader): boolean {
  if (reader.line?.trim() !== '*** End of File') return false;
  reader.advance();
  reader.skipBlankLines();
  return true;
}

const BEGIN = '*** Begin Patch';
const END = '*** End Patch';
const HEREDOC_OPENING = /^(?:apply_?patch\s*)?<<-?\s*['"]?([\w.-]+)['"]?$/;

/** A cursor over the lines between a patch's first and last marker. */
class PatchReader {
  readonly #lines: string[];
  readonly #end: number;
  #position: number;

  constructor(text: string) {
    if (Buffer.byteLength(text) > limits.patchBytes) {
      throw new PatchError('rejected', `The patch is larger than ${inMib(limits.patchBytes)}. Split it.`);
    }
    // Where the markers end in CRLF, that is how the patch travelled. Elsewhere a CR is content.
    this.#lines = text.split(text.includes(`${BEGIN}\r\n`) ? /\r?\n/ : '\n');
    const trimmed = this.#lines.map((line) => line.trim());
    const filled = [...trimmed.keys()].filter((index) => trimmed[index] !== '');
    const delimiter = HEREDOC_OPENING.exec(trimmed[filled[0] ?? 0] ?? '')?.[1];
    if (delimiter !== undefined) {
      filled.shift();
      if (trimmed[filled.at(-1) ?? 0] === delimiter) filled.pop();
    }
    const [first = 0, last = 0] = [filled[0], filled.at(-1)];
    this.#position = trimmed[first] === BEGIN ? last : first;
    this.#end = this.#lines.length;
    if (trimmed[first] !== BEGIN) throw this.expected(`"${BEGIN}" as the first line`);
    if (trimmed[last] !== END) throw this.expected(`"${END}" as the last line`);
    this.#position = first + 1;
    this.#end = last;
  }

  /** The current line, or undefined at the end. */
  get line(): string | undefined {
    return this.#position < this.#end ? this.#lines[this.#position] : undefined;
  }

  advance(): void {
    this.#position++;
  }

  skipBlankLines(): void {
    while (this.line?.trim() === '') this.advance();
  }

  /** If the current line is `marker` and a path, consumes it and returns the path. */
  takePath(marker: string): string | undefined {
    const line = this.line?.trim();
    if (!line?.startsWith(marker)) return undefined;
    const path = line.slice(marker.length).trim();
    const namesFile = !/(^|\/)\.{0,2}$/.test(path) && !path.includes('\0') && path.isWellFormed();
    if (!namesFile || Buffer.byteLength(path) > limits.pathBytes) throw this.expected('the path of a file');
    this.advance();
    return path;
  }

  /** For a file to be made, whose name no existing file can confirm. */
  takeNewPath(marker: string): string | undefined {
    const line = this.line?.trim();
    if (line?.startsWith(marker) && DECORATED.test(line.slice(marker.length).trim())) {
      throw this.expected('a bare path, with no stars or quotes around it');
    }
    return this.takePath(marker);
  }

  expected(what: string): PatchError {
    const found = excerpt(this.#lines[this.#position] ?? '');
    return new PatchError('rejected', `Line ${this.#position + 1} of the patch: expected ${what}, found "${found}".`);
  }
}
