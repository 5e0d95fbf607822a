import type { Frame } from './http.ts';
import { unreadable, type ResponseHeaders } from './transport-error.ts';
import type { Completion, Reader } from './wires/wire.ts';

const MAX_ITEMS = 1000;

/** The response to one request, as far as it has come, over either transport. */
export class Reading {
  headers: ResponseHeaders | undefined;
  lastFrame: Frame | undefined;
  readonly #newReader: () => Reader;
  readonly #onText: (text: string) => void;
  #reader: Reader;
  #hasText = false;

  constructor(newReader: () => Reader, onText: (text: string) => void) {
    this.#newReader = newReader;
    this.#onText = onText;
    this.#reader = newReader();
  }

  get items(): Reader['items'] {
    return this.#reader.items;
  }

  /** Nothing was shown or delivered, so the request can be sent again unnoticed. */
  get isEmpty(): boolean {
    return !this.#hasText && !this.items.length;
  }

  /** Reads a response from its start, up to its terminal event. */
  async read(frames: AsyncIterable<Frame>): Promise<Completion> {
    const reader = (this.#reader = this.#newReader());
    for await (const frame of frames) {
      this.lastFrame = frame;
      const text = reader.read(frame);
      if (text) {
        this.#hasText = true;
        this.#onText(text);
      }
      if (reader.items.length > MAX_ITEMS) {
        reader.items.length = 0;
        throw unreadable(`it has over ${MAX_ITEMS} items`);
      }
      if (reader.completion) return reader.completion;
    }
    throw unreadable('the stream ended before its terminal event');
  }
}
