import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { FollowOptions } from '../client/gateway.ts';
import { isLastEvent } from '../client/http-protocol.ts';
import { ApiError } from './errors.ts';

interface StreamLimits {
  /** How many may be open. A named token gets half of them at most. */
  streams: number;
  keepAliveMs: number;
  /** How long a reader may take to make room for its next event. */
  slowReaderMs: number;
}

/** `find` throws if there is nothing to follow. */
interface Source {
  /** The name of the reader's token, if it has one. */
  token: string | null;
  find: () => Promise<unknown>;
  /** The stream ends once this is false. */
  isAllowed: () => Promise<boolean>;
  events: (options: Omit<FollowOptions, 'after'>) => AsyncIterable<{ type: string; seq?: number }>;
}

const RECHECK_MS = 1000;

const frame = (data: unknown, field?: string) => `${field ? `${field}\n` : ''}data: ${JSON.stringify(data)}\n\n`;

/** The open event streams. They write to Node's response itself, which tells when its reader is behind. */
export class EventStreams {
  readonly #limits: StreamLimits;
  readonly #open = new Map<AbortController, Source['token']>();

  constructor(limits: StreamLimits) {
    this.#limits = limits;
  }

  get count(): number {
    return this.#open.size;
  }

  /** Resolves when the stream is over. */
  async serve(response: ServerResponse, source: Source): Promise<void> {
    const { streams } = this.#limits;
    if (this.#open.size >= streams) {
      throw new ApiError('tooManyStreams', `The server has ${streams} event streams open, which is its limit.`, 5);
    }
    const { token } = source;
    const share = Math.ceil(streams / 2);
    if (token && [...this.#open.values()].filter((holder) => holder === token).length >= share)
      throw new ApiError(
        'tooManyStreams',
        `The token ${token} has ${share} event streams open, which is its limit.`,
        5,
      );
    const stop = new AbortController();
    this.#open.set(stop, token);
    response.once('close', () => stop.abort());
    // While the store is away, no event can be read either.
    const recheck = () =>
      void source.isAllowed().then(
        (isAllowed) => isAllowed || stop.abort(),
        () => {},
      );
    const timer = setInterval(recheck, RECHECK_MS);
    try {
      await source.find();
      await this.#send(response, source, stop.signal);
    } catch (error) {
      if (!stop.signal.aborted || !response.headersSent) throw error;
    } finally {
      clearInterval(timer);
      this.#open.delete(stop);
    }
  }

  /** Their readers resume elsewhere, or later. */
  endAll(): void {
    for (const stop of this.#open.keys()) stop.abort();
  }

  async #send(response: ServerResponse, source: Source, signal: AbortSignal): Promise<void> {
    response.writeHead(200, {
      'content-type': 'text/event-stream',
      'cache-control': 'no-store',
      'x-accel-buffering': 'no',
      connection: 'close',
    });
    response.flushHeaders();
    const writeUnlessBehind = (text: string) => {
      if (!response.writableNeedDrain) response.write(text);
    };
    const keepAlive = setInterval(() => writeUnlessBehind(': keep-alive\n\n'), this.#limits.keepAliveMs);
    const onStalled = (message: string) => writeUnlessBehind(frame({ message }, 'event: stalled'));
    try {
      for await (const event of source.events({ signal, onStalled })) {
        // The next event is not read from the store until the socket has taken this one.
        if (!response.write(frame(event, event.seq ? `id: ${event.seq}` : undefined)))
          await this.#drained(response, signal);
        if (isLastEvent(event)) return;
      }
      response.write(frame({}, 'event: end'));
    } finally {
      clearInterval(keepAlive);
      response.end();
    }
  }

  async #drained(response: ServerResponse, signal: AbortSignal): Promise<void> {
    const timer = setTimeout(() => response.destroy(), this.#limits.slowReaderMs);
    await once(response, 'drain', { signal }).finally(() => clearTimeout(timer));
  }
}
