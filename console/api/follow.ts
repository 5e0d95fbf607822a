// Follows a running turn. EventSource cannot send a token, so this reads the stream from fetch.

import { EventSourceParserStream } from 'eventsource-parser/stream';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { isEnvelope, type TurnEvent } from '../../protocol/events.ts';
import type { TurnRecord } from '../../protocol/operations.ts';
import { asRequestError, request, turnPath } from './http.ts';
import { RETRY_MS, useIsVisible } from './resource.ts';

/** A burst of events is drawn once. */
const DRAW_MS = 80;
const LIVE_CHARACTERS = 16_000;

/** A turn's events so far, and the text that is still arriving. */
export class Feed {
  readonly events: TurnEvent[];
  message = '';
  /** By call. */
  readonly outputs = new Map<string, string>();
  stalled = '';
  isOver: boolean;

  constructor({ turn, events }: TurnRecord) {
    this.events = [...events];
    this.isOver = turn.status !== 'running';
  }

  get #lastSeq(): number {
    return this.events.at(-1)?.seq ?? 0;
  }

  /** Forgets the deltas, and returns the `seq` to follow from to get them again, those of every open call included. */
  rewind(): number {
    this.message = '';
    this.outputs.clear();
    const open = new Map<string, number>();
    for (const event of this.events) {
      if (event.type === 'ToolCallBegin') open.set(event.callId, event.seq);
      if (event.type === 'ToolCallEnd') open.delete(event.callId);
    }
    return Math.min(this.#lastSeq, ...open.values());
  }

  add(event: TurnEvent): void {
    this.stalled = '';
    if (event.type === 'AgentMessageDelta') {
      this.message = (this.message + event.text).slice(-LIVE_CHARACTERS);
    } else if (event.type === 'ToolOutputDelta') {
      this.outputs.set(event.callId, ((this.outputs.get(event.callId) ?? '') + event.text).slice(-LIVE_CHARACTERS));
    } else {
      if (event.seq > this.#lastSeq) this.events.push(event);
      if (isEnvelope(event)) this.isOver = true;
      if (this.isOver || ['AgentMessage', 'StreamError', 'TokenCount'].includes(event.type)) this.message = '';
      if (event.type === 'ToolCallEnd' || event.type === 'EscalationAttempt') this.outputs.delete(event.callId);
    }
  }
}

async function readStream(id: string, feed: Feed, signal: AbortSignal, onChange: () => void): Promise<void> {
  const headers = { 'last-event-id': String(feed.rewind()) };
  const { body } = await request(turnPath(id, '/events'), { signal, headers });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
  for (let next = await reader.read(); !next.done && !signal.aborted; next = await reader.read()) {
    const { event, data } = next.value;
    if (event === 'end') feed.isOver = true;
    else if (event === 'stalled') feed.stalled = (JSON.parse(data) as { message: string }).message;
    else feed.add(JSON.parse(data) as TurnEvent);
    onChange();
  }
}

export function useFeed(record: TurnRecord): Feed {
  const feed = useMemo(() => new Feed(record), [record]);
  const [, setDraws] = useState(0);
  const isVisible = useIsVisible();

  useEffect(() => {
    if (!isVisible) return undefined;
    const stop = new AbortController();
    let timer: number | undefined;
    const draw = () => {
      timer ??= window.setTimeout(() => ((timer = undefined), setDraws((count) => count + 1)), DRAW_MS);
    };
    async function follow() {
      while (!feed.isOver && !stop.signal.aborted) {
        // The page's other requests report an outage.
        const waitMs = await readStream(record.turn.turnId, feed, stop.signal, draw).then(
          () => 0,
          (error: unknown) => asRequestError(error).retryAfterMs,
        );
        await new Promise((resolve) => setTimeout(resolve, Math.max(RETRY_MS, waitMs)));
      }
    }
    void follow();
    return () => (stop.abort(), clearTimeout(timer));
  }, [feed, isVisible]);

  return feed;
}
