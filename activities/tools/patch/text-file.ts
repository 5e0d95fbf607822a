import { PatchError } from './errors.ts';
import { limits } from './limits.ts';

const BOM = Buffer.from('\uFEFF');
const [LF, CR] = [0x0a, 0x0d];

/** A file as lines to compare and bytes to keep. The decoded lines are never written back. */
export class TextFile {
  /** Empty if the file has none. */
  readonly bom: Buffer;
  /** Without endings. Bytes that are not UTF-8 read as U+FFFD, as in the output of a command. */
  readonly lines: string[];
  readonly lacksLastNewline: boolean;
  readonly #body: Buffer;
  readonly #starts = [0];

  constructor(path: string, content: Buffer) {
    this.bom = content.subarray(0, content.subarray(0, BOM.length).equals(BOM) ? BOM.length : 0);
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
