import type { Usage } from '../protocol/events.ts';
import type { OutputPart } from './parts.ts';
import type { ProviderError, Verdict } from './replies.ts';
import type { Item, ModelRequest } from './request.ts';

/** One JSON event of a stream. */
export interface Frame {
  type: string;
  [field: string]: unknown;
}

/** Turns one reply into frames. `delta` and `finish` concern the part last begun. */
export interface Encoder {
  open(): Frame[];
  begin(part: OutputPart): Frame[];
  delta(part: OutputPart, text: string): Frame[];
  finish(part: OutputPart): Frame[];
  close(verdict: Verdict, usage: Usage): Frame[];
}

/** All that differs between providers' APIs. */
export interface Wire {
  path: string;
  /** Throws if the body is not a request of this API. */
  readItems(body: unknown): Item[];
  encoder(request: ModelRequest): Encoder;
  /** For an API whose server-sent events are not the frame itself, named by its type. */
  eventText?: (frame: Frame) => string;
  errorBody(error: ProviderError, status?: number): unknown;
}

/** A freeform call's text, for an API that has only function calls. */
export const functionArguments = ({ text }: OutputPart) => JSON.stringify({ input: text });
