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

/** Why a real provider would refuse this request, if it would. Linear in the request's size. */
export function whyMalformed({ body, items }: Pick<ModelRequest, 'body' | 'items'>): string | undefined {
  if (hasLoneSurrogate(body)) return 'the request holds a lone surrogate';
  for (const [position, item] of items.entries()) {
    const problem = itemProblem(item, items[position + 1]);
    if (problem) return `item ${position}: ${problem}`;
  }
  return pairingProblem(items);
}

function hasLoneSurrogate(value: unknown): boolean {
  if (typeof value === 'string') return !value.isWellFormed();
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(value).some(([key, field]) => !key.isWellFormed() || hasLoneSurrogate(field));
}

function itemProblem(item: Item, next: Item | undefined): string | undefined {
  if (item.type === 'message' && item.text.trim() === '') return `the ${item.role} message is blank`;
  if (item.type === 'reasoning' && !isFromModel(next)) return 'reasoning comes without the item after it';
  if (item.type === 'call' && !item.freeform && !isJson(item.text)) {
    return `the arguments of call ${item.callId} are not JSON`;
  }
  return undefined;
}

function isFromModel(item: Item | undefined): boolean {
  return item?.type === 'message' ? item.role === 'assistant' : item?.type === 'call' || item?.type === 'reasoning';
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function pairingProblem(items: Item[]): string | undefined {
  const usedIds = new Set<string>();
  const unanswered = new Map<string, { freeform: boolean }>();
  for (const item of items) {
    if (item.type === 'call') {
      if (usedIds.has(item.callId)) return `call id ${item.callId} is repeated`;
      usedIds.add(item.callId);
      unanswered.set(item.callId, item);
    } else if (item.type === 'output') {
      const call = unanswered.get(item.callId);
      if (!call) return `output ${item.callId} has no unanswered call before it`;
      if (call.freeform !== item.freeform) return `output ${item.callId} is not of its call's payload kind`;
      unanswered.delete(item.callId);
    }
  }
  const [callId] = unanswered.keys();
  return callId === undefined ? undefined : `call ${callId} has no output`;
}
