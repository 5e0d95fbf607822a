import type { Chunk } from './parse.ts';
import { placeChunks } from './place-chunks.ts';
import { TextFile } from './text-file.ts';

/** `content` with the chunks applied. Every line that stays is copied as bytes. */
export function editContent(path: string, content: Buffer, chunks: Chunk[]): Buffer {
  const file = new TextFile(path, content);
  const output = new Output(file);
  for (const { start, lines } of placeChunks(path, file.lines, file.bom.length > 0 ? chunks.map(withoutBom) : chunks)) {
    let position = start;
    // The lines just removed: each added line takes the ending of the one that it replaces.
    let replaced = position;
    for (const { sign, text } of lines) {
      if (sign === '+') output.add(text, position, replaced < position ? replaced++ : position - 1);
      else if (sign === '-') output.remove(position++);
      else replaced = ++position;
    }
  }
  return output.finish();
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
