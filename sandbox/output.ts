// A command's output in the supervisor process: what is kept of it, and what it says of the sandbox.
import { StringDecoder } from 'node:string_decoder';
import type { Secrets } from '../protocol/secrets.ts';
import { headOf, showNul, tailOf } from '../protocol/text.ts';
import { ClueWatch } from './clues.ts';
import type { Progress } from './messages.ts';

const PROGRESS_INTERVAL_MS = 100;
export const MAX_DELTA_BYTES = 256 * 1024;

interface CaptureOptions {
  maxOutputBytes: number;
  /** From all of the output: also from the part that is dropped. */
  picksClues?: boolean;
}

/** Turns a command's bytes into redacted, bounded text, and reports it while it grows. */
export class Capture {
  readonly #decoder = new StringDecoder();
  readonly #redactor: ReturnType<Secrets['stream']>;
  readonly #text: BoundedText;
  readonly #watch: ClueWatch | undefined;
  readonly #onProgress: (progress: Progress) => void;
  #delta = '';
  #deltaBudget = MAX_DELTA_BYTES;
  #timer: NodeJS.Timeout | undefined;
  #hasReported = false;
  #takeRest: ((text: string) => void) | undefined;

  constructor(spec: CaptureOptions, secrets: Secrets, onProgress: (progress: Progress) => void) {
    this.#redactor = secrets.stream();
    this.#text = new BoundedText(spec.maxOutputBytes);
    this.#watch = spec.picksClues ? new ClueWatch() : undefined;
    this.#onProgress = onProgress;
  }

  write(bytes: Buffer): void {
    const text = this.#redactor.push(this.#decoder.write(bytes));
    if (this.#takeRest) return this.#takeRest(text);
    this.#append(text);
    this.#timer ??= setTimeout(() => this.#report(), PROGRESS_INTERVAL_MS);
  }

  /** The output since the last `take`. What follows gets the whole limit again. */
  take(): string {
    const output = this.#text.toString();
    this.#text.clear();
    this.#delta = '';
    this.#deltaBudget = MAX_DELTA_BYTES;
    return output;
  }

  /** If more is to come, `takeRest` gets it. What may be the start of a key is then held back for that. */
  finish(takeRest?: (text: string) => void): { output: string; clues: string[] } {
    clearTimeout(this.#timer);
    this.#takeRest = takeRest;
    if (!takeRest) this.#append(this.#redactor.push(this.#decoder.end()) + this.#redactor.flush());
    // Whoever saw the start live gets the rest too. A quick command has only its result.
    if (this.#hasReported && this.#delta) this.#report();
    return { output: this.#text.toString(), clues: this.#watch?.finish() ?? [] };
  }

  #append(text: string): void {
    this.#text.append(text);
    this.#watch?.push(text);
    if (this.#deltaBudget <= 0) return;
    const bytes = Buffer.byteLength(text);
    this.#delta += bytes <= this.#deltaBudget ? text : headOf(text, this.#deltaBudget);
    this.#deltaBudget -= bytes;
  }

  #report(): void {
    this.#onProgress({ delta: this.#delta, soFar: this.#text.toString() });
    this.#delta = '';
    this.#timer = undefined;
    this.#hasReported = true;
  }
}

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
    const start = showNul(this.#start);
    if (this.#bytes <= this.#limit && Buffer.byteLength(start) <= this.#limit) return start;
    const head = headOf(start, this.#limit >> 1);
    const tail = tailOf(showNul(this.#end.slice(-this.#limit)), this.#limit >> 1);
    const kept = this.#start.slice(0, head.length) + this.#end.slice(this.#end.length - tail.length);
    const dropped = this.#bytes - Buffer.byteLength(kept);
    return `${head}\n[... ${dropped} bytes of output dropped ...]\n${tail}`;
  }
}
