import { z } from 'zod';
import { noUsage, type Usage } from '../../protocol/events.ts';
import type { ModelItem, PromptItem, ToolCall, ToolOutput, UserMessage } from '../../protocol/items.ts';
import { reported, unreadable } from '../errors.ts';
import type { Frame } from '../http.ts';
import { dataUrl, portableItems } from './history.ts';
import {
  bearer,
  expectShape,
  finalBody,
  jsonArguments,
  parseEvent,
  type Completion,
  type Prompt,
  type Reader,
  type Wire,
} from './wire.ts';

const MAX_ID_LENGTH = 64;

export function responsesBody(prompt: Prompt) {
  const { model, instructions, cacheKey, reasoningEffort, maxOutputTokens, outputSchema: schema, traits } = prompt;
  const refusesCustom = prompt.omits?.includes('custom tools');
  const tools = prompt.tools.map(({ name, description, parameters, freeform }) =>
    freeform && traits?.takesFreeform && !refusesCustom
      ? { type: 'custom' as const, name, description }
      : { type: 'function' as const, name, description, parameters, strict: false },
  );
  const items = portableItems(prompt, MAX_ID_LENGTH).map((item) => (refusesCustom ? asFunction(item) : item));
  const reasons = traits?.family === 'gpt' && traits.efforts?.length !== 0;
  const summary = (reasoningEffort ? reasoningEffort !== 'none' : reasons) ? ('auto' as const) : undefined;
  const usedIds = new Set<string>();
  const body = {
    model,
    instructions,
    tools,
    stream: true as const,
    store: false,
    include: ['reasoning.encrypted_content' as const],
    prompt_cache_key: cacheKey,
    reasoning: (reasoningEffort ?? summary) && { effort: reasoningEffort, summary },
    max_output_tokens: maxOutputTokens,
    tool_choice: prompt.forbidsCalls ? ('none' as const) : undefined,
    // Strict mode refuses most schemas, and no mode takes a root that is not an object.
    text:
      schema?.type === 'object'
        ? { format: { type: 'json_schema' as const, name: 'answer', schema, strict: false } }
        : undefined,
    input: items.flatMap((item) => inputItem(item, usedIds) ?? []),
  };
  return finalBody(body, prompt.omits, prompt.extraBody);
}

function asFunction(item: PromptItem): PromptItem {
  if ((item.type !== 'call' && item.type !== 'output') || item.payload === 'function') return item;
  if (item.type === 'output') return { ...item, payload: 'function' };
  return { ...item, payload: 'function', arguments: jsonArguments(item), native: undefined };
}

function contentOf({ text, images = [] }: UserMessage | ToolOutput) {
  return [
    { type: 'input_text' as const, text },
    ...images.map((image) => ({ type: 'input_image' as const, image_url: dataUrl(image), detail: 'auto' as const })),
  ];
}

function inputItem(item: PromptItem, usedIds: Set<string>) {
  if (item.type === 'user') {
    return {
      type: 'message' as const,
      role: 'user' as const,
      content: contentOf(item),
    };
  }
  if (item.type === 'output') {
    const result = { call_id: item.callId, output: item.images?.length ? contentOf(item) : item.text };
    return item.payload === 'freeform'
      ? { type: 'custom_tool_call_output' as const, ...result }
      : { type: 'function_call_output' as const, ...result };
  }

  const { id: given, phase, summary = [], content, encrypted_content }: NativeFields = item.native?.fields ?? {};
  // Some gateways number their items from zero in every response, and an id may occur only once.
  const id = given && !usedIds.has(given) ? given : undefined;
  if (id) usedIds.add(id);
  switch (item.type) {
    case 'assistant': {
      const text = { type: 'output_text' as const, text: item.text, annotations: [] };
      return {
        type: 'message' as const,
        id,
        role: 'assistant' as const,
        status: 'completed' as const,
        content: [text],
        phase,
      };
    }
    case 'reasoning':
      // With `store: false`, a bare id names nothing that the provider still has.
      if (!encrypted_content && !content?.length) return undefined;
      return { type: 'reasoning' as const, id, summary, content, encrypted_content };
    case 'call': {
      const call = { id, call_id: item.callId, name: item.tool };
      return item.payload === 'freeform'
        ? { type: 'custom_tool_call' as const, ...call, input: item.arguments }
        : { type: 'function_call' as const, ...call, arguments: jsonArguments(item) };
    }
  }
}

export const responses: Wire = {
  path: '/responses',
  headers: bearer,
  body: responsesBody,
  reader: (origin) => new ResponsesReader(origin),
};

/** What is sent back with an item, beside its text. */
interface NativeFields {
  id?: string;
  phase?: 'commentary' | 'final_answer';
  summary?: { type: 'summary_text'; text: string }[];
  content?: { type: 'reasoning_text'; text: string }[];
  encrypted_content?: string;
}

const text = z.string().nullish();
const count = z.number().nullish();
const parts = z.array(z.looseObject({ type: text, text, refusal: text })).nullish();

const itemSchema = z.object({
  type: z.string(),
  id: text,
  status: text,
  phase: text,
  content: parts.or(z.string().transform((whole) => [{ type: 'output_text', text: whole, refusal: null }])),
  summary: parts,
  encrypted_content: text,
  call_id: text,
  name: text,
  arguments: z.unknown().optional(),
  input: z.unknown().optional(),
});

const responseSchema = z.object({
  status: text,
  error: z.unknown().optional(),
  incomplete_details: z.object({ reason: text }).nullish(),
  output: z.array(z.unknown()).nullish(),
  usage: z
    .object({
      input_tokens: count,
      output_tokens: count,
      input_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
      output_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
    })
    .nullish(),
});

export class ResponsesReader implements Reader {
  readonly items: ModelItem[] = [];
  completion: Completion | undefined;
  usage = noUsage;
  readonly #origin: string;
  /** Calls that came with no word on whether their arguments are whole. */
  readonly #unconfirmed = new Set<ModelItem>();

  constructor(origin: string) {
    this.#origin = origin;
  }

  read(frame: Frame): string | undefined {
    if (frame.data === '[DONE]' || !frame.data.trim()) return undefined;
    const event = parseEvent(frame);
    const type = event.type ?? frame.name;
    if (type === 'response.output_text.delta') return expectShape(z.string(), event.delta);
    if (type === 'response.output_item.done') this.items.push(...this.#itemsOf(event.item));
    if (type === 'response.completed' || type === 'response.incomplete' || type === 'response.failed') {
      this.#end(type, expectShape(responseSchema, event.response ?? {}));
    }
    return undefined;
  }

  #end(type: string, { status, error, incomplete_details, output, usage }: z.infer<typeof responseSchema>): void {
    this.usage = usageOf(usage);
    if (type === 'response.failed' || status === 'failed' || error) throw reported(error ?? 'no reason was given');
    const cut = type === 'response.incomplete' || status === 'incomplete';
    if (incomplete_details?.reason === 'content_filter') {
      throw reported({ code: 'content_filter', message: 'a content filter stopped the response' });
    }
    this.#merge((output ?? []).flatMap((item) => this.#itemsOf(item)));
    const last = this.items.at(-1);
    if (cut && last?.type === 'call' && this.#unconfirmed.has(last)) last.cut = true;
    this.completion = { cut, usage: this.usage };
  }

  /** Gateways put an item in its own event, in the terminal one, or in both. */
  #merge(listed: ModelItem[]): void {
    const unmatched = new Set(this.items);
    let next = 0;
    for (const item of listed) {
      const index = this.items.findIndex((streamed) => unmatched.has(streamed) && isSameItem(streamed, item));
      const twin = this.items[index];
      if (!twin) {
        this.items.splice(next++, 0, item);
        continue;
      }
      unmatched.delete(twin);
      if (twin.type === 'call' && item.type === 'call') {
        twin.arguments ||= item.arguments;
        if (item.cut) twin.cut = true;
        if (!this.#unconfirmed.has(item)) this.#unconfirmed.delete(twin);
      }
      if (twin.native) twin.native.fields = { ...item.native?.fields, ...twin.native.fields };
      next = Math.max(next, index + 1);
    }
  }

  #itemsOf(value: unknown): ModelItem[] {
    const { type } = expectShape(itemSchema.pick({ type: true }), value);
    if (!['message', 'reasoning', 'function_call', 'custom_tool_call'].includes(type)) return [];
    const item = expectShape(itemSchema, value);
    const native = (fields: Record<string, unknown>) => ({
      origin: this.#origin,
      fields: Object.fromEntries(Object.entries({ id: item.id, ...fields }).filter(([, field]) => field)),
    });
    const joined = (list: typeof item.summary, separator: string) =>
      (list ?? []).map((part) => part.text).join(separator);

    if (type === 'message') {
      const refusal = item.content?.find((part) => part.type === 'refusal');
      if (refusal) throw reported({ code: 'refusal', message: refusal.refusal || 'the model refused' });
      const whole = joined(item.content, '');
      return whole.trim() ? [{ type: 'assistant', text: whole, native: native({ phase: item.phase }) }] : [];
    }
    if (type === 'reasoning') {
      const { summary, content, encrypted_content } = item;
      const fields = { summary, encrypted_content, content: content?.length && content };
      return [{ type, text: joined(summary, '\n\n') || joined(content, '\n\n'), native: native(fields) }];
    }
    if (!item.name) throw unreadable('a call has no name');
    const given = item.arguments ?? item.input ?? '';
    const call: ToolCall = {
      type: 'call',
      callId: item.call_id ?? item.id ?? '',
      tool: item.name,
      payload: type === 'function_call' ? 'function' : 'freeform',
      arguments: typeof given === 'string' ? given : JSON.stringify(given),
      ...(item.status === 'incomplete' && { cut: true }),
      native: native({}),
    };
    if (item.status !== 'completed') this.#unconfirmed.add(call);
    return [call];
  }
}

function usageOf(usage: z.infer<typeof responseSchema>['usage']): Usage {
  const cacheWriteTokens = usage?.input_tokens_details?.cache_write_tokens;
  return {
    inputTokens: usage?.input_tokens ?? 0,
    cachedInputTokens: usage?.input_tokens_details?.cached_tokens ?? 0,
    outputTokens: usage?.output_tokens ?? 0,
    reasoningTokens: usage?.output_tokens_details?.reasoning_tokens ?? 0,
    ...(cacheWriteTokens && { cacheWriteTokens }),
  };
}

function isSameItem(a: ModelItem, b: ModelItem): boolean {
  if (a.type === 'call' && b.type === 'call') return a.callId === b.callId && a.tool === b.tool;
  if (a.type === 'call' || b.type === 'call' || a.type !== b.type) return false;
  return a.text === b.text || (a.native?.fields.id !== undefined && a.native.fields.id === b.native?.fields.id);
}
