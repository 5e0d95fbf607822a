import { appendFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { tailOf } from '../protocol/text.ts';

/** A log that reaches twice this size is cut back to it. */
const KEPT_LOG_BYTES = 256 * 1024;
const FLUSH_MS = 100;
const DROPPED = '[... earlier output dropped ...]\n';

/** The end of what a command's processes print after its exit, in a file that later commands can read. */
export class BackgroundLog {
  /** The file's path for a command. */
  readonly shownPath: string;
  readonly #file: string;
  #source: Readable | undefined;
  #text = '';
  #unsaved = '';
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(file: string, shownPath: string) {
    this.#file = file;
    this.shownPath = shownPath;
    this.flush();
  }

  get isOpen(): boolean {
    return this.#source?.readable === true;
  }

  /** The pipe is read for as long as anything holds it, so that no writer blocks or gets SIGPIPE. */
  follow(source: Readable): void {
    this.#source = source;
  }

  append(text: string): void {
    this.#bytes += Buffer.byteLength(text);
    this.#unsaved += text;
    if (this.#unsaved.length > 4 * KEPT_LOG_BYTES) this.#unsaved = this.#unsaved.slice(-KEPT_LOG_BYTES);
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  flush(): void {
    if (this.#source && !this.#timer) return;
    clearTimeout(this.#timer);
    const added = this.#unsaved;
    [this.#timer, this.#unsaved] = [undefined, ''];
    this.#text += added;
    try {
      if (this.#bytes <= 2 * KEPT_LOG_BYTES) return appendFileSync(this.#file, added);
      this.#text = tailOf(this.#text.slice(-KEPT_LOG_BYTES), KEPT_LOG_BYTES);
      this.#bytes = KEPT_LOG_BYTES;
      // Renamed into place, so that a reader never finds it empty.
      writeFileSync(`${this.#file}.new`, DROPPED + this.#text);
      renameSync(`${this.#file}.new`, this.#file);
    } catch {
      // A full disk costs some of the log, and must not end the supervisor.
    }
  }

  remove(): void {
    clearTimeout(this.#timer);
    this.#source?.destroy();
    rmSync(this.#file, { force: true });
  }
}
