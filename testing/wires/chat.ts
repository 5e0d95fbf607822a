import { z } from 'zod';
import type { Usage } from '../../protocol/events.ts';
import type { FinishReason, OutputPart } from '../replies.ts';
import type { Item, ModelRequest } from '../request.ts';
import {
  contentSchema,
  functionArguments,
  openAiErrorBody,
  readOrThrow,
  type Encoder,
  type Frame,
  type Wire,
} from './wire.ts';

const message = z.discriminatedUnion('role', [
  z.object({ role: z.enum(['system', 'developer', 'user']), content: contentSchema }),
  z.object({ role: z.literal('tool'), tool_call_id: z.string(), content: contentSchema }),
  z.object({
    role: z.literal('assistant'),
    content: contentSchema.nullish(),
    reasoning_content: z.string().optional(),
    reasoning_details: z.array(z.object({ data: z.string().optional() })).optional(),
    tool_calls: z
      .array(z.object({ id: z.string(), function: z.object({ name: z.string(), arguments: z.string() }) }))
      .min(1)
      .optional(),
  }),
]);

function itemsOf(sent: z.output<typeof message>): Item[] {
  if (sent.role === 'tool') return [{ type: 'output', callId: sent.tool_call_id, freeform: false, ...sent.content }];
  if (sent.role !== 'assistant') return [{ type: 'message', role: sent.role, ...sent.content }];
  const { content, reasoning_content: thought, reasoning_details: details, tool_calls: calls = [] } = sent;
  const items: Item[] = [];
  if (thought || details) items.push({ type: 'reasoning', text: thought ?? '', opaque: details?.[0]?.data });
  if (content?.text || !calls.length) items.push({ type: 'message', role: 'assistant', text: content?.text ?? '' });
  for (const { id, function: call } of calls) {
    items.push({ type: 'call', callId: id, name: call.name, freeform: false, text: call.arguments });
  }
  return items;
}

function readItems(body: unknown): Item[] {
  const { messages } = readOrThrow(z.object({ messages: z.array(message) }), body);
  let awaited = 0;
  for (const sent of messages) {
    if (awaited > 0 && sent.role !== 'tool') throw new Error('a message comes between calls and their results');
    awaited = sent.role === 'assistant' ? (sent.tool_calls?.length ?? 0) : awaited - 1;
  }
  return messages.flatMap(itemsOf);
}

class ChatEncoder implements Encoder {
  readonly #request: ModelRequest;
  #calls = 0;
  #withheld = '';

  constructor(request: ModelRequest) {
    this.#request = request;
  }

  open(): Frame[] {
    return [this.#choice({ role: 'assistant', content: '' })];
  }

  begin(part: OutputPart): Frame[] {
    if (part.type !== 'call') return [];
    this.#calls++;
    this.#withheld = '';
    return [this.#call({ id: part.callId, type: 'function', function: { name: part.name, arguments: '' } })];
  }

  delta(part: OutputPart, text: string): Frame[] {
    if (part.type !== 'call')
      return [this.#choice({ [part.type === 'message' ? 'content' : 'reasoning_content']: text })];
    if (part.freeform) return [];
    // Nothing but its arguments shows that a call is whole, so their last piece waits for `finish`.
    const due = this.#withheld;
    this.#withheld = text;
    return due ? [this.#call({ function: { arguments: due } })] : [];
  }

  finish(part: OutputPart): Frame[] {
    if (part.type === 'message') return [];
    if (part.type === 'reasoning') {
      return [this.#choice({ reasoning_details: [{ type: 'reasoning.encrypted', data: part.opaque }] })];
    }
    return [this.#call({ function: { arguments: part.freeform ? functionArguments(part) : this.#withheld } })];
  }

  close(ending: FinishReason, usage: Usage): Frame[] {
    if (ending.type === 'failed') return [{ type: 'chunk', data: { error: ending.error } }];
    const reason = ending.type === 'outputLimit' ? 'length' : this.#calls ? 'tool_calls' : 'stop';
    const counts = {
      prompt_tokens: usage.inputTokens,
      prompt_tokens_details: { cached_tokens: usage.cachedInputTokens, cache_write_tokens: usage.cacheWriteTokens },
      completion_tokens: usage.outputTokens,
      completion_tokens_details: { reasoning_tokens: usage.reasoningTokens },
      total_tokens: usage.inputTokens + usage.outputTokens,
    };
    const isAsked = z.object({ include_usage: z.literal(true) }).safeParse(this.#request.body.stream_options).success;
    return [
      this.#choice({}, reason),
      ...(isAsked ? [this.#chunk({ choices: [], usage: counts })] : []),
      { type: 'done' },
    ];
  }

  #call(fields: object): Frame {
    return this.#choice({ tool_calls: [{ index: this.#calls - 1, ...fields }] });
  }

  #choice(delta: object, reason: string | null = null): Frame {
    return this.#chunk({ choices: [{ index: 0, delta, finish_reason: reason }] });
  }

  #chunk(fields: object): Frame {
    const { index, body, at } = this.#request;
    const created = Math.floor((performance.timeOrigin + at) / 1000);
    const head = { id: `chatcmpl-${index}`, object: 'chat.completion.chunk', created, model: body.model };
    return { type: 'chunk', data: { ...head, ...fields } };
  }
}

/** Chat Completions. */
export const chatWire: Wire = {
  path: '/v1/chat/completions',
  readItems,
  encoder: (request) => new ChatEncoder(request),
  eventText: ({ type, data }) => `data: ${type === 'done' ? '[DONE]' : JSON.stringify(data)}\n\n`,
  errorBody: openAiErrorBody,
};
