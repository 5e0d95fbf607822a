import { z } from 'zod';
import type { Usage } from '../../protocol/events.ts';
import type { FinishReason, OutputPart, ProviderError } from '../replies.ts';
import type { Item, ModelRequest } from '../request.ts';
import {
  contentOf,
  contentSchema,
  functionArguments,
  readOrThrow,
  type Encoder,
  type Frame,
  type Wire,
} from './wire.ts';

const name = z.string().regex(/^[\w-]+$/);

const block = z.discriminatedUnion('type', [
  z.object({ type: z.literal('text'), text: z.string() }),
  z.looseObject({ type: z.literal('image') }),
  z.object({ type: z.literal('thinking'), thinking: z.string(), signature: z.string() }),
  z.object({ type: z.literal('redacted_thinking'), data: z.string() }),
  z.object({ type: z.literal('tool_use'), id: name, name, input: z.record(z.string(), z.unknown()) }),
  z.object({ type: z.literal('tool_result'), tool_use_id: name, content: contentSchema.default({ text: '' }) }),
]);

const message = z.object({
  role: z.enum(['user', 'assistant']),
  content: z.preprocess((text) => (typeof text === 'string' ? [{ type: 'text', text }] : text), z.array(block).min(1)),
});

const requestBody = z.object({ max_tokens: z.int().min(1), messages: z.array(message) });

function itemsOf({ role, content }: z.output<typeof message>): Item[] {
  const items: Item[] = [];
  for (const part of content) {
    switch (part.type) {
      case 'text':
        items.push({ type: 'message', role, text: part.text });
        break;
      case 'thinking':
        items.push({ type: 'reasoning', text: part.thinking, opaque: part.signature });
        break;
      case 'redacted_thinking':
        items.push({ type: 'reasoning', text: '', opaque: part.data });
        break;
      case 'tool_use':
        items.push({
          type: 'call',
          callId: part.id,
          name: part.name,
          freeform: false,
          text: JSON.stringify(part.input),
        });
        break;
      case 'tool_result':
        items.push({ type: 'output', callId: part.tool_use_id, freeform: false, ...part.content });
        break;
      case 'image': {
        const { text, images = [] } = contentOf([part]);
        const last = items.at(-1);
        if (last?.type !== 'message') items.push({ type: 'message', role, text, images });
        else Object.assign(last, { text: `${last.text}\n${text}`, images: [...(last.images ?? []), ...images] });
      }
    }
  }
  return items;
}

function readItems(body: unknown): Item[] {
  const { messages } = readOrThrow(requestBody, body);
  if (messages.at(-1)?.role !== 'user') throw new Error('the last message is not from the user');
  for (const [position, { content }] of messages.entries()) {
    const calls = content.filter(({ type }) => type === 'tool_use').length;
    const results = messages[position + 1]?.content.slice(0, calls).filter(({ type }) => type === 'tool_result') ?? [];
    if (results.length < calls) throw new Error(`the results of message ${position} do not come first in the next`);
  }
  return messages.flatMap(itemsOf);
}

const errorTypes: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

const errorBody = (error: ProviderError, status = 500) => ({
  type: 'error',
  error: { type: errorTypes[status] ?? 'api_error', ...error },
});

class AnthropicEncoder implements Encoder {
  readonly #request: ModelRequest;
  #index = -1;
  #isOpen = false;
  #hasCalls = false;

  constructor(request: ModelRequest) {
    this.#request = request;
  }

  open({ inputTokens = 0, cachedInputTokens = 0, cacheWriteTokens = 0 }: Partial<Usage> = {}): Frame[] {
    const usage = { input_tokens: Math.max(0, inputTokens - cachedInputTokens - cacheWriteTokens), output_tokens: 0 };
    const { index, body } = this.#request;
    const empty = { content: [], stop_reason: null, stop_sequence: null, usage };
    const head = { id: `msg_${index}`, type: 'message', role: 'assistant', model: body.model };
    return [{ type: 'message_start', message: { ...head, ...empty } }, { type: 'ping' }];
  }

  begin(part: OutputPart): Frame[] {
    this.#isOpen = true;
    this.#hasCalls ||= part.type === 'call';
    const empty = { message: { type: 'text', text: '' }, reasoning: { type: 'thinking', thinking: '', signature: '' } };
    const opening =
      part.type === 'call' ? { type: 'tool_use', id: part.callId, name: part.name, input: {} } : empty[part.type];
    return [{ type: 'content_block_start', index: ++this.#index, content_block: opening }];
  }

  delta(part: OutputPart, text: string): Frame[] {
    if (part.type === 'message') return [this.#delta('text', { text })];
    if (part.type === 'reasoning') return [this.#delta('thinking', { thinking: text })];
    return part.freeform ? [] : [this.#delta('input_json', { partial_json: text })];
  }

  finish(part: OutputPart): Frame[] {
    const frames = [];
    if (part.type === 'reasoning') frames.push(this.#delta('signature', { signature: part.opaque }));
    if (part.type === 'call' && part.freeform)
      frames.push(this.#delta('input_json', { partial_json: functionArguments(part) }));
    return [...frames, ...this.#stopBlock()];
  }

  close(ending: FinishReason, usage: Usage): Frame[] {
    if (ending.type === 'failed') return [errorBody(ending.error)];
    const limited = ending.type === 'outputLimit';
    const { inputTokens, cachedInputTokens, cacheWriteTokens = 0 } = usage;
    const counts = {
      input_tokens: inputTokens - cachedInputTokens - cacheWriteTokens,
      cache_read_input_tokens: cachedInputTokens,
      cache_creation_input_tokens: cacheWriteTokens,
      output_tokens: usage.outputTokens,
      output_tokens_details: { thinking_tokens: usage.reasoningTokens },
    };
    const delta = {
      stop_reason: limited ? 'max_tokens' : this.#hasCalls ? 'tool_use' : 'end_turn',
      stop_sequence: null,
    };
    return [
      ...(limited ? this.#stopBlock() : []),
      { type: 'message_delta', delta, usage: counts },
      { type: 'message_stop' },
    ];
  }

  #stopBlock(): Frame[] {
    const frames = this.#isOpen ? [{ type: 'content_block_stop', index: this.#index }] : [];
    this.#isOpen = false;
    return frames;
  }

  #delta(kind: string, fields: object): Frame {
    return { type: 'content_block_delta', index: this.#index, delta: { type: `${kind}_delta`, ...fields } };
  }
}

/** Anthropic's Messages API. */
export const anthropicWire: Wire = {
  path: '/v1/messages',
  readItems,
  encoder: (request) => new AnthropicEncoder(request),
  errorBody,
};
