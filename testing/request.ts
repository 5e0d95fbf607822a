import type { IncomingHttpHeaders } from 'node:http';
import type { Transport } from '../protocol/events.ts';

export interface Content {
  text: string;
  /** `data` is base64. */
  images?: { mediaType: string; data: string }[];
}

/** One entry of the conversation that a client sent, whatever the wire. */
export type Item =
  | ({ type: 'message'; role: 'system' | 'developer' | 'user' | 'assistant' } & Content)
  | { type: 'reasoning'; text: string; opaque: string | undefined }
  | { type: 'call'; callId: string; name: string; freeform: boolean; text: string }
  | ({ type: 'output'; callId: string; freeform: boolean } & Content);

export interface ModelRequest {
  /** Its place in `ScriptedModel.requests`. */
  readonly index: number;
  /** `performance.now()` when it arrived. */
  readonly at: number;
  readonly transport: Transport;
  /** On a WebSocket, those of the upgrade. */
  readonly headers: IncomingHttpHeaders;
  /** The path and query. */
  readonly url: string;
  /** The parsed JSON, in the wire's own shape. */
  readonly body: Record<string, unknown>;
  readonly items: Item[];
  /** How many of them came with this request. `previous_response_id` stood for the others, which `body` has too. */
  readonly itemsSent: number;
  /** The text of all messages and tool outputs, joined by newlines. */
  readonly text: string;
  /** Whether the client has hung up or the reply has ended. */
  readonly closed: boolean;
  outputOf(callId: string): string | undefined;
}

export function modelRequest(
  received: Omit<ModelRequest, 'text' | 'closed' | 'outputOf'>,
  closed: AbortSignal,
): ModelRequest {
  const { items } = received;
  return {
    ...received,
    get text() {
      return items.flatMap((item) => (item.type === 'message' || item.type === 'output' ? item.text : [])).join('\n');
    },
    get closed() {
      return closed.aborted;
    },
    outputOf: (callId) => items.find((item) => item.type === 'output' && item.callId === callId)?.text,
  };
}
