import { excerpt, PatchError } from './errors.ts';
import { inMib, limits } from './limits.ts';

const BEGIN = '*** Begin Patch';
const END = '*** End Patch';
const HEREDOC_OPENING = /^(?:apply_?patch\s*)?<<-?\s*['"]?([\w.-]+)['"]?$/;

/** A cursor over the lines between a patch's first and last marker. */
export class PatchReader {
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

  expected(what: string): PatchError {
    const found = excerpt(this.#lines[this.#position] ?? '');
    return new PatchError('rejected', `Line ${this.#position + 1} of the patch: expected ${what}, found "${found}".`);
  }
}
