import { parseJsonObject } from '../../../protocol/calls.ts';
import { noUsage } from '../../../protocol/events.ts';
import type { AgentMessage, ModelItem, Native, Reasoning, ToolCall } from '../../../protocol/items.ts';
import type { Frame } from '../http.ts';
import { reported, unreadable } from '../transport-error.ts';
import { chunkSchema, endingOf, usageOf, type CallDelta, type Delta } from './chat-chunk.ts';
import { expectShape, parseEvent, type Completion, type Reader } from './wire.ts';

type Call = ToolCall & { native: Native };

/**
 * This API marks no item's end. Text is whole once a call follows it, and a call once its arguments are a JSON object.
 * The terminal event is whichever of the usage and `[DONE]` first joins a finish reason.
 */
export class ChatReader implements Reader {
  readonly items: ModelItem[] = [];
  completion: Completion | undefined;
  readonly #origin: string;
  readonly #reasoning: Reasoning & { native: Native };
  readonly #details: Record<string, unknown>[] = [];
  readonly #drafts: (AgentMessage | Call)[] = [];
  readonly #whole = new Set<ModelItem>();
  readonly #callsById = new Map<string, Call>();
  readonly #callsByIndex = new Map<number, Call>();
  #lastCall: Call | undefined;
  #refusal = '';
  #finishReason = '';
  #usage = noUsage;

  constructor(origin: string) {
    this.#origin = origin;
    this.#reasoning = { type: 'reasoning', text: '', native: { origin, fields: {} } };
  }

  read(frame: Frame): string | undefined {
    const data = frame.data.trim();
    if (data === '[DONE]') this.#end();
    if (!data || this.completion) return undefined;
    const { choices, usage } = expectShape(chunkSchema, parseEvent(frame));
    const { delta, finish_reason: reason, error } = choices?.[0] ?? {};
    if (error) throw reported({ error });
    if (delta) this.#add(delta);
    if (reason) this.#finish(reason);
    if (usage?.prompt_tokens) {
      this.#usage = usageOf(usage);
      if (this.#finishReason) this.#end();
    }
    return delta?.content || undefined;
  }

  #add(delta: Delta): void {
    this.#refusal += delta.refusal ?? '';
    this.#addReasoning(delta);
    if (delta.content) {
      const last = this.#drafts.at(-1);
      if (last?.type === 'assistant') last.text += delta.content;
      else this.#drafts.push({ type: 'assistant', text: delta.content });
    }
    for (const call of delta.tool_calls ?? []) this.#addToCall(call);
  }

  /** It goes back under the name that it came by. */
  #addReasoning(delta: Delta): void {
    const { fields } = this.#reasoning.native;
    const name = delta.reasoning_content ? 'reasoning_content' : 'reasoning';
    if (delta[name]) fields[name] = this.#reasoning.text += delta[name];
    for (const piece of delta.reasoning_details ?? []) {
      fields.reasoning_details = this.#details;
      const last = this.#details.at(-1);
      const key = piece.type === 'reasoning.summary' ? 'summary' : 'text';
      if (!last || last.type !== piece.type || last.index !== piece.index || last.signature || piece.data) {
        this.#details.push(piece);
      } else {
        Object.assign(last, given(piece), { [key]: [last[key], piece[key]].join('') });
      }
    }
  }

  #addToCall(delta: CallDelta): void {
    const { index, id, type: _type, function: part, ...unknownFields } = delta;
    const sent = part?.arguments ?? '';
    // Some builds of llama.cpp send an object.
    const text = typeof sent === 'string' ? sent : JSON.stringify(sent);
    const call = this.#continuedBy(delta, text) ?? this.#beginCall(id ?? '');
    if (id) this.#callsById.set((call.callId = id), call);
    if (typeof index === 'number') this.#callsByIndex.set(index, call);
    this.#lastCall = call;
    call.tool ||= part?.name ?? '';
    call.arguments += text;
    call.native.fields = { ...call.native.fields, ...given(unknownFields) };
    if (!text.trim()) return;
    const isWhole = call.tool !== '' && text.trimEnd().endsWith('}') && parseJsonObject(call.arguments) !== undefined;
    if (isWhole === this.#whole.has(call)) return;
    if (isWhole) this.#whole.add(call);
    else this.#whole.delete(call);
    this.#publish();
  }

  /** Gemini leaves out the index and Ollama has given every call the same one, so a new id is a new call. */
  #continuedBy({ index, id, function: part }: CallDelta, text: string): Call | undefined {
    const placed = typeof index === 'number' ? this.#callsByIndex.get(index) : this.#lastCall;
    const isNamed = placed && (!id || !placed.callId || placed.callId === id);
    const call = isNamed ? placed : placed && id ? this.#callsById.get(id) : undefined;
    const startsAgain = call && this.#whole.has(call) && part?.name && text.trim();
    return startsAgain ? undefined : call;
  }

  #beginCall(callId: string): Call {
    const before = this.#drafts.at(-1);
    const native = { origin: this.#origin, fields: {} };
    const call: Call = { type: 'call', callId, tool: '', payload: 'function', arguments: '', native };
    this.#drafts.push(call);
    if (before?.type === 'assistant') {
      this.#whole.add(before);
      this.#publish();
    }
    return call;
  }

  #finish(reason: string): void {
    const ending = endingOf(reason);
    if (this.#refusal) throw reported({ code: 'refusal', message: this.#refusal });
    if (ending === 'filtered') throw reported({ code: 'content_filter', message: `a filter stopped it (${reason})` });
    if (ending === 'failed') throw reported({ message: `its finish reason is ${reason}` });
    // A later, ordinary reason does not undo a cut.
    if (endingOf(this.#finishReason) !== 'cut') this.#finishReason = reason;
    if (ending !== 'cut') return;
    // Some servers close the JSON of a call that they cut, so the last is never trusted.
    for (const draft of this.#drafts) {
      if (draft.type === 'call' && (draft === this.#drafts.at(-1) || !this.#whole.has(draft))) draft.cut = true;
    }
  }

  #end(): void {
    // Gateways add [DONE] to a stream that broke behind them.
    if (!this.#finishReason) throw unreadable('the stream ended with no finish reason');
    const cut = endingOf(this.#finishReason) === 'cut';
    for (const draft of this.#drafts) {
      if (draft.type === 'assistant' || draft.tool) this.#whole.add(draft);
      else if (!cut) throw unreadable('a call has no name');
    }
    this.#publish();
    this.completion = { cut, usage: this.#usage };
  }

  #publish(): void {
    this.items.length = 0;
    if (Object.keys(this.#reasoning.native.fields).length) this.items.push(this.#reasoning);
    for (const draft of this.#drafts) {
      if (this.#whole.has(draft) && (draft.type === 'call' || draft.text.trim())) this.items.push(draft);
    }
  }
}

const given = (fields: object) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
