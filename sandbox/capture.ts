import { StringDecoder } from 'node:string_decoder';
import type { Secrets } from '../protocol/secrets.ts';
import { headOf } from '../protocol/text.ts';
import { BoundedText } from './bounded-text.ts';
import { PhraseWatch } from './phrase-watch.ts';
import type { CommandResult, CommandSpec, Progress } from './spec.ts';

const PROGRESS_INTERVAL_MS = 100;
export const MAX_DELTA_BYTES = 256 * 1024;

/** Turns a command's bytes into redacted, bounded text, and reports it while it grows. */
export class Capture {
  readonly #decoder = new StringDecoder();
  readonly #redactor: ReturnType<Secrets['stream']>;
  readonly #text: BoundedText;
  readonly #watch: PhraseWatch;
  readonly #onProgress: (progress: Progress) => void;
  #delta = '';
  #deltaBudget = MAX_DELTA_BYTES;
  #timer: NodeJS.Timeout | undefined;
  #hasReported = false;

  constructor(
    spec: Pick<CommandSpec, 'maxOutputBytes' | 'watchFor'>,
    secrets: Secrets,
    onProgress: (progress: Progress) => void,
  ) {
    this.#redactor = secrets.stream();
    this.#text = new BoundedText(spec.maxOutputBytes);
    this.#watch = new PhraseWatch(spec.watchFor ?? []);
    this.#onProgress = onProgress;
  }

  write(bytes: Buffer): void {
    this.#append(this.#redactor.push(this.#decoder.write(bytes)));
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

  finish(): Pick<CommandResult, 'output' | 'sawPhrase'> {
    clearTimeout(this.#timer);
    this.#append(this.#redactor.push(this.#decoder.end()) + this.#redactor.flush());
    // Whoever saw the start live gets the rest too. A quick command has only its result.
    if (this.#hasReported && this.#delta) this.#report();
    return { output: this.#text.toString(), sawPhrase: this.#watch.seen };
  }

  #append(text: string): void {
    this.#text.append(text);
    this.#watch.push(text);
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
