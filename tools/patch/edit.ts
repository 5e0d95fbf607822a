import { bomOf } from '../files/text.ts';
import { limits, PatchError } from './errors.ts';
import type { Chunk } from './parse.ts';
import { placeChunks } from './place-chunks.ts';

/** `content` with the chunks applied, and what the model should know of how they matched. Every line that stays is copied as bytes. */
export function editContent(path: string, content: Buffer, chunks: Chunk[]): { content: Buffer; notes: string[] } {
  const file = new TextFile(path, content);
  const output = new Output(file);
  const { placed, notes } = placeChunks(path, file.lines, file.bom.length > 0 ? chunks.map(withoutBom) : chunks);
  for (const { start, lines } of placed) {
    let position = start;
    // The lines just removed: each added line takes the ending of the one that it replaces.
    let replaced = position;
    for (const { sign, text } of lines) {
      if (sign === '+') output.add(text, position, replaced < position ? replaced++ : position - 1);
      else if (sign === '-') output.remove(position++);
      else replaced = ++position;
    }
  }
  return { content: output.finish(), notes };
}

/** A model that saw the BOM repeats it in the first line, and the file keeps its own. */
const withoutBom = (chunk: Chunk): Chunk => ({
  ...chunk,
  lines: chunk.lines.map(({ sign, text }) => ({ sign, text: text.replace(/^\uFEFF/, '') })),
});

/** Builds the new content from edits that come in the file's order. */
class Output {
  readonly #file: TextFile;
  readonly #parts: Buffer[] = [];
  #copied = 0;
  #lastEnding = '';

  constructor(file: TextFile) {
    this.#file = file;
  }

  add(text: string, before: number, endLike: number): void {
    this.#copyUpTo(before);
    this.#lastEnding = this.#file.endingNear(endLike);
    this.#parts.push(Buffer.from(text + this.#lastEnding));
  }

  remove(line: number): void {
    this.#copyUpTo(line);
    this.#copied++;
  }

  finish(): Buffer {
    this.#copyUpTo(this.#file.lines.length);
    const content = Buffer.concat([this.#file.bom, ...this.#parts]);
    return this.#file.lacksLastNewline ? content.subarray(0, content.length - this.#lastEnding.length) : content;
  }

  #copyUpTo(line: number): void {
    if (line === this.#copied) return;
    this.#parts.push(this.#file.bytes(this.#copied, line));
    this.#copied = line;
    this.#lastEnding = this.#file.endingNear(line - 1);
    // An unended last line borrows an ending, in case lines follow it. `finish` takes the last one off again.
    if (line === this.#file.lines.length && this.#file.lacksLastNewline)
      this.#parts.push(Buffer.from(this.#lastEnding));
  }
}

const [LF, CR] = [0x0a, 0x0d];

/** A file as lines to compare and bytes to keep. The decoded lines are never written back. */
class TextFile {
  /** Empty if the file has none. */
  readonly bom: Buffer;
  /** Without endings. Bytes that are not UTF-8 read as U+FFFD, as in the output of a command. */
  readonly lines: string[];
  readonly lacksLastNewline: boolean;
  readonly #body: Buffer;
  readonly #starts = [0];

  constructor(path: string, content: Buffer) {
    this.bom = bomOf(content);
    this.#body = content.subarray(this.bom.length);
    this.lacksLastNewline = this.#body.length > 0 && this.#body.at(-1) !== LF;
    for (let end = this.#body.indexOf(LF); end !== -1; end = this.#body.indexOf(LF, end + 1)) {
      if (this.#starts.length > limits.fileLines) {
        throw new PatchError('failed', `Cannot update ${path}: it has over ${limits.fileLines} lines. Use a command.`);
      }
      this.#starts.push(end + 1);
    }
    this.lines = this.#body.toString().split(/\r?\n/);
    if (this.lacksLastNewline) this.#starts.push(this.#body.length);
    else this.lines.pop();
  }

  /** The bytes of lines `from` up to `to`, with their endings. */
  bytes(from: number, to: number): Buffer {
    return this.#body.subarray(this.#starts[from], this.#starts[to]);
  }

  /** The ending of a line, or of the nearest one that has an ending. */
  endingNear(line: number): '\n' | '\r\n' {
    const ended = this.lines.length - (this.lacksLastNewline ? 1 : 0);
    const next = this.#starts[Math.min(Math.max(line, 0) + 1, ended)] ?? 0;
    return this.#body[next - 2] === CR ? '\r\n' : '\n';
  }
}
