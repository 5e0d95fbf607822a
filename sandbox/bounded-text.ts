import { headOf, tailOf } from '../protocol/text.ts';

/** Keeps the head and tail of a text of any length, in constant memory. */
export class BoundedText {
  readonly #limit: number;
  // Both are cut by UTF-16 units, which is cheap and keeps at least as many bytes. `toString` makes the exact cut.
  #start = '';
  #end = '';
  #bytes = 0;

  constructor(limitBytes: number) {
    this.#limit = Math.max(2, limitBytes);
  }

  append(text: string): void {
    this.#bytes += Buffer.byteLength(text);
    this.#start += text.slice(0, this.#limit - this.#start.length);
    this.#end = text.length >= this.#limit ? text : this.#end + text;
    if (this.#end.length > 2 * this.#limit) this.#end = this.#end.slice(-this.#limit);
  }

  clear(): void {
    this.#start = this.#end = '';
    this.#bytes = 0;
  }

  toString(): string {
    if (this.#bytes <= this.#limit) return this.#start;
    const head = headOf(this.#start, this.#limit >> 1);
    const tail = tailOf(this.#end, this.#limit >> 1);
    const dropped = this.#bytes - Buffer.byteLength(head + tail);
    return `${head}\n[... ${dropped} bytes of output dropped ...]\n${tail}`;
  }
}
