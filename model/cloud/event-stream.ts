import { EventStreamCodec, getChunkedStream } from '@smithy/core/event-streams';
import { describeError } from '../../protocol/errors.ts';
import { parseJsonObject } from '../../protocol/items.ts';
import { reported, unreadable } from '../errors.ts';
import type { Frame } from '../http.ts';

/** Inside a stream an exception has no status. These are from the API reference of `ResponseStream`. */
const statuses: Record<string, number> = {
  validationException: 400,
  modelTimeoutException: 408,
  modelStreamErrorException: 424,
  throttlingException: 429,
  internalServerException: 500,
  serviceUnavailableException: 503,
};

const textOf = (bytes: Uint8Array) => new TextDecoder().decode(bytes);
const codec = new EventStreamCodec(textOf, (text) => new TextEncoder().encode(text));

/** Reads AWS's binary event stream. Each of its chunks holds one event of the Messages API. */
export async function* framesOfEventStream(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Frame> {
  for await (const bytes of getChunkedStream(chunks)) {
    const { headers, body } = decode(bytes);
    const header = (name: string) => headers[name]?.value.toString();
    const payload = parseJsonObject(textOf(body));
    if (header(':message-type') !== 'event') {
      const type = header(':exception-type') ?? header(':error-code') ?? '';
      const message = payload?.message ?? payload?.originalMessage ?? header(':error-message') ?? type;
      throw reported({ type, message, status: statuses[type] });
    }
    if (header(':event-type') !== 'chunk') continue;
    if (typeof payload?.bytes !== 'string') throw unreadable(`a chunk has no bytes: ${textOf(body)}`);
    yield { data: Buffer.from(payload.bytes, 'base64').toString() };
  }
}

function decode(bytes: Uint8Array) {
  try {
    return codec.decode(bytes);
  } catch (error) {
    throw unreadable(describeError(error));
  }
}
