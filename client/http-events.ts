import { setTimeout as sleep } from 'node:timers/promises';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { describeError, UsageError } from '../protocol/errors.ts';
import { isEnvelope, type TurnEvent } from '../protocol/events.ts';
import type { FollowOptions } from './gateway.ts';
import type { ApiConnection } from './http-connection.ts';

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 5000;
/** A stream that comes straight back is not worth a notice. */
const QUIET_FAILURES = 3;

async function* messagesOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<EventSourceMessage> {
  const ready: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => void ready.push(message) });
  const decoder = new TextDecoder();
  for await (const chunk of body) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* ready.splice(0);
  }
}

/** Yields a turn's events up to its envelope, each once, over as many streams as that takes. */
export async function* followOverHttp(
  api: ApiConnection,
  path: string,
  { after = 0, signal, onStalled }: FollowOptions,
): AsyncGenerator<TurnEvent> {
  let cursor = after;
  let deltasYielded = 0;
  for (let failures = 0; ; failures++) {
    let cause = 'The server closed it.';
    try {
      const headers = { 'last-event-id': String(cursor) };
      const { body } = await api.send(path, 'text/event-stream', { headers, signal });
      let deltasRead = 0;
      for await (const { event: name = 'message', data } of messagesOf(body)) {
        signal?.throwIfAborted();
        if (name === 'end') return;
        if (name === 'stalled') onStalled?.((JSON.parse(data) as { message: string }).message);
        if (name !== 'message') continue;
        const event = JSON.parse(data) as TurnEvent;
        // A new stream repeats the deltas since the last seq.
        if (event.seq === undefined && ++deltasRead <= deltasYielded) continue;
        if (event.seq !== undefined) [cursor, deltasRead] = [event.seq, 0];
        deltasYielded = deltasRead;
        failures = 0;
        yield event;
        if (isEnvelope(event)) return;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof UsageError) throw error;
      cause = describeError(error);
    }
    if (failures === QUIET_FAILURES) onStalled?.(`The event stream is lost; trying again. ${cause}`);
    const delayMs = Math.min(FIRST_DELAY_MS * 2 ** failures, LONGEST_DELAY_MS) * (1 - Math.random() / 4);
    await sleep(delayMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}
