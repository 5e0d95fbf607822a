import { z } from 'zod';
import type { Usage } from '../../protocol/events.ts';
import type { FinishReason, OutputPart } from '../replies.ts';
import type { Item, ModelRequest } from '../request.ts';
import { contentSchema, openAiErrorBody, readOrThrow, type Encoder, type Frame, type Wire } from './wire.ts';

const inputItem = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('message').optional(),
    role: z.enum(['system', 'developer', 'user', 'assistant']),
    content: contentSchema,
  }),
  z.object({ type: z.literal('reasoning'), summary: contentSchema, encrypted_content: z.string().nullish() }),
  z.object({ type: z.literal('function_call'), call_id: z.string(), name: z.string(), arguments: z.string() }),
  z.object({ type: z.literal('custom_tool_call'), call_id: z.string(), name: z.string(), input: z.string() }),
  z.object({
    type: z.enum(['function_call_output', 'custom_tool_call_output']),
    call_id: z.string(),
    output: contentSchema,
  }),
]);

const requestBody = z.object({
  input: z.preprocess(
    (input) => (typeof input === 'string' ? [{ role: 'user', content: input }] : input),
    z.array(inputItem),
  ),
});

function itemOf(item: z.output<typeof inputItem>): Item {
  switch (item.type) {
    case 'reasoning':
      return { type: 'reasoning', text: item.summary.text, opaque: item.encrypted_content ?? undefined };
    case 'function_call':
      return { type: 'call', callId: item.call_id, name: item.name, freeform: false, text: item.arguments };
    case 'custom_tool_call':
      return { type: 'call', callId: item.call_id, name: item.name, freeform: true, text: item.input };
    case 'function_call_output':
    case 'custom_tool_call_output':
      return { type: 'output', callId: item.call_id, freeform: item.type.startsWith('custom'), ...item.output };
    default:
      return { type: 'message', role: item.role, ...item.content };
  }
}

/** How this API spells a part: its item, the events that carry its text, and the block that holds the text. */
function formatOf(part: OutputPart) {
  if (part.type === 'message') {
    const content = (text: string) => ({ type: 'output_text', text, annotations: [] });
    return {
      idPrefix: 'msg',
      item: (text?: string) => ({ type: 'message', role: 'assistant', content: text ? [content(text)] : [] }),
      text: { event: 'output_text', field: 'text', extra: { content_index: 0, logprobs: [] } },
      block: { event: 'content_part', content, extra: { content_index: 0 } },
    };
  }
  if (part.type === 'reasoning') {
    const content = (text: string) => ({ type: 'summary_text', text });
    return {
      idPrefix: 'rs',
      item: (text?: string) => ({
        type: 'reasoning',
        summary: text ? [content(text)] : [],
        encrypted_content: text === undefined ? null : part.opaque,
      }),
      text: { event: 'reasoning_summary_text', field: 'text', extra: { summary_index: 0 } },
      block: { event: 'reasoning_summary_part', content, extra: { summary_index: 0 } },
    };
  }
  const [idPrefix, type, field] = part.freeform
    ? (['ctc', 'custom_tool_call', 'input'] as const)
    : (['fc', 'function_call', 'arguments'] as const);
  return {
    idPrefix,
    item: (text = '') => ({ type, call_id: part.callId, name: part.name, [field]: text }),
    text: { event: `${type}_${field}`, field, extra: { name: part.name } },
  };
}

class ResponsesEncoder implements Encoder {
  readonly #request: ModelRequest;
  readonly #parts: OutputPart[] = [];
  #sequence = 0;

  constructor(request: ModelRequest) {
    this.#request = request;
  }

  open(): Frame[] {
    const response = this.#response({ status: 'in_progress', output: [] });
    return [this.#frame('created', { response }), this.#frame('in_progress', { response })];
  }

  begin(part: OutputPart): Frame[] {
    const index = this.#parts.push(part) - 1;
    const item = { ...formatOf(part).item(), id: this.#itemId(part, index), status: 'in_progress' };
    return [this.#frame('output_item.added', { output_index: index, item }), ...this.#block(part, 'added', '')];
  }

  delta(part: OutputPart, delta: string): Frame[] {
    const { event, extra } = formatOf(part).text;
    return [this.#partFrame(part, `${event}.delta`, { ...extra, delta })];
  }

  finish(part: OutputPart): Frame[] {
    const { event, field, extra } = formatOf(part).text;
    const index = this.#parts.length - 1;
    return [
      this.#partFrame(part, `${event}.done`, { ...extra, [field]: part.text }),
      ...this.#block(part, 'done', part.text),
      this.#frame('output_item.done', { output_index: index, item: this.#finalItem(part, index) }),
    ];
  }

  close(ending: FinishReason, usage: Usage): Frame[] {
    const limited = ending.type === 'outputLimit';
    const status = limited ? 'incomplete' : ending.type;
    const response = this.#response({
      status,
      output: this.#parts.flatMap((part, index) => (part.partial && !limited ? [] : this.#finalItem(part, index))),
      error: ending.type === 'failed' ? ending.error : null,
      incomplete_details: limited ? { reason: 'max_output_tokens' } : null,
      usage: {
        input_tokens: usage.inputTokens,
        input_tokens_details: { cached_tokens: usage.cachedInputTokens, cache_write_tokens: usage.cacheWriteTokens },
        output_tokens: usage.outputTokens,
        output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
        total_tokens: usage.inputTokens + usage.outputTokens,
      },
    });
    return [this.#frame(status, { response })];
  }

  #response(fields: object): object {
    const { index, body } = this.#request;
    const createdAt = Math.floor((performance.timeOrigin + this.#request.at) / 1000);
    return { id: `resp_${index}`, object: 'response', created_at: createdAt, model: body.model, ...fields };
  }

  #itemId(part: OutputPart, index: number): string {
    return `${formatOf(part).idPrefix}_${this.#request.index}_${index}`;
  }

  #finalItem(part: OutputPart, index: number): object {
    const status = part.partial ? 'incomplete' : 'completed';
    return { ...formatOf(part).item(part.text), id: this.#itemId(part, index), status };
  }

  #block(part: OutputPart, stage: 'added' | 'done', text: string): Frame[] {
    const { block } = formatOf(part);
    if (!block) return [];
    return [this.#partFrame(part, `${block.event}.${stage}`, { ...block.extra, part: block.content(text) })];
  }

  #partFrame(part: OutputPart, event: string, fields: object): Frame {
    const index = this.#parts.length - 1;
    return this.#frame(event, { item_id: this.#itemId(part, index), output_index: index, ...fields });
  }

  #frame(event: string, fields: object): Frame {
    return { type: `response.${event}`, sequence_number: this.#sequence++, ...fields };
  }
}

/** OpenAI's Responses API. */
export const responsesWire: Wire = {
  path: '/v1/responses',
  readItems: (body) => readOrThrow(requestBody, body).input.map(itemOf),
  encoder: (request) => new ResponsesEncoder(request),
  errorBody: openAiErrorBody,
};
