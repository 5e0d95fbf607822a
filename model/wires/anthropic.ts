import { z } from 'zod';
import type { Usage } from '../../protocol/events.ts';
import { parseJsonObject, type ModelItem, type ToolOutput, type UserMessage } from '../../protocol/items.ts';
import type { ReasoningEffort } from '../../protocol/request.ts';
import { reported, unreadable } from '../errors.ts';
import type { Frame } from '../http.ts';
import { portableItems, roundsOf } from './history.ts';
import {
  cacheMark,
  expectShape,
  finalBody,
  jsonArguments,
  parseEvent,
  type Completion,
  type Prompt,
  type Reader,
  type Wire,
} from './wire.ts';

/** The API requires a limit. Every model that is still served takes the lower one. */
const MAX_TOKENS = { unknown: 32_000, refused: 8192 };
const MAX_ID_LENGTH = 64;

export function anthropicBody(prompt: Prompt) {
  const { model, instructions, tools, reasoningEffort, maxOutputTokens, forbidsCalls, omits = [] } = prompt;
  const cached = cacheMark(prompt);
  const limit = maxOutputTokens ?? prompt.traits?.maxOutputTokens ?? MAX_TOKENS.unknown;
  const specs = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    input_schema: { ...parameters, type: 'object' as const },
  }));
  const body = {
    model,
    stream: true as const,
    max_tokens: omits.includes('max_tokens') ? Math.min(limit, MAX_TOKENS.refused) : limit,
    ...thinkingFor(reasoningEffort),
    // At the top, this marks the last block without changing it. The mark on `system` is shared between threads.
    cache_control: cached,
    system: instructions.trim() ? [{ type: 'text' as const, text: instructions, cache_control: cached }] : undefined,
    tools: tools.length ? specs : undefined,
    tool_choice: tools.length && forbidsCalls ? { type: 'none' as const } : undefined,
    messages: messagesOf(prompt),
  };
  return finalBody(
    body,
    omits.filter((name) => name !== 'max_tokens'),
    prompt.extraBody,
  );
}

/** Adaptive thinking, unlike a fixed budget, accepts an earlier turn that has no thinking block. */
function thinkingFor(effort: ReasoningEffort | undefined) {
  if (!effort) return {};
  if (effort === 'none') return { thinking: { type: 'disabled' as const } };
  return {
    thinking: { type: 'adaptive' as const, display: 'summarized' as const },
    output_config: { effort: effort === 'minimal' ? ('low' as const) : effort },
  };
}

function messagesOf(prompt: Prompt) {
  return roundsOf(portableItems(prompt, MAX_ID_LENGTH)).flatMap(({ written, outputs, messages }) => {
    const said = inAcceptedOrder(written).flatMap((item) => assistantBlock(item) ?? []);
    // An error's result may hold only text.
    const moved = outputs.flatMap(({ success, callId, images }) =>
      !success && images?.length ? { text: `Images from call ${callId}:`, images } : [],
    );
    const told = [...outputs.map(resultBlock), ...[...moved, ...messages].flatMap(contentBlocks)];
    // A last assistant message would be taken as the start of the answer, which newer models refuse.
    if (!told.length) told.push({ type: 'text', text: 'Continue.' });
    return [
      ...(said.length ? [{ role: 'assistant' as const, content: said }] : []),
      { role: 'user' as const, content: told },
    ];
  });
}

/** The model's own message goes back as it came. In another's, text must not part the calls from their results. */
function inAcceptedOrder(written: ModelItem[]): ModelItem[] {
  if (written.some(({ native }) => native)) return written;
  return written.toSorted((a, b) => Number(a.type === 'call') - Number(b.type === 'call'));
}

function assistantBlock(item: ModelItem) {
  if (item.type === 'assistant') return { type: 'text' as const, text: item.text };
  if (item.type === 'call') {
    return { type: 'tool_use' as const, id: item.callId, name: item.tool, input: parseJsonObject(jsonArguments(item)) };
  }
  const { signature, data }: ThinkingFields = item.native?.fields ?? {};
  if (data !== undefined) return { type: 'redacted_thinking' as const, data };
  return signature === undefined ? undefined : { type: 'thinking' as const, thinking: item.text, signature };
}

function resultBlock(output: ToolOutput) {
  const text = output.text.trim() ? output.text : '(no output)';
  return {
    type: 'tool_result' as const,
    tool_use_id: output.callId,
    content: output.success && output.images?.length ? contentBlocks(output) : text,
    is_error: output.success ? undefined : true,
  };
}

function contentBlocks({ text, images = [] }: Pick<UserMessage, 'text' | 'images'>) {
  return [
    ...(text.trim() ? [{ type: 'text' as const, text }] : []),
    ...images.map(({ mediaType, data }) => ({
      type: 'image' as const,
      source: { type: 'base64' as const, media_type: mediaType, data },
    })),
  ];
}

export const anthropic: Wire = {
  path: '/messages',
  headers: (key) => ({ 'anthropic-version': '2023-06-01', ...(key && { 'x-api-key': key }) }),
  body: anthropicBody,
  reader: (origin) => new AnthropicReader(origin),
};

/** What goes back with reasoning: the signature of a thinking block, or the data of a redacted one. */
interface ThinkingFields {
  signature?: string;
  data?: string;
}

const text = z.string().nullish();
const count = z.number().nullish();

const usageSchema = z.object({
  input_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  cache_creation: z.object({ ephemeral_1h_input_tokens: count }).nullish(),
  output_tokens: count,
  output_tokens_details: z.object({ thinking_tokens: count }).nullish(),
});

const piecesSchema = z.object({ text, thinking: text, signature: text, partial_json: text });
const PIECES = piecesSchema.keyof().options;
const blockSchema = piecesSchema.extend({
  type: z.string(),
  id: text,
  name: text,
  data: text,
  input: z.unknown().optional(),
});

const events = {
  messageStart: z.object({ message: z.object({ usage: usageSchema.nullish() }) }),
  blockStart: z.object({ index: z.number(), content_block: blockSchema }),
  blockDelta: z.object({ index: z.number(), delta: piecesSchema }),
  blockStop: z.object({ index: z.number() }),
  messageDelta: z.object({
    delta: z.object({ stop_reason: text, stop_details: z.object({ explanation: text }).nullish() }),
    usage: usageSchema.nullish(),
  }),
};

type Block = z.infer<typeof blockSchema>;

/** The stop reasons after which the model had more to say. */
const CUT_REASONS = ['max_tokens', 'model_context_window_exceeded', 'pause_turn'];

class AnthropicReader implements Reader {
  readonly items: ModelItem[] = [];
  completion: Completion | undefined;
  readonly #origin: string;
  readonly #open = new Map<number, Block>();
  /** A call that the limit cuts is closed like any other, so one without whole arguments waits for what follows. */
  #doubtful: ModelItem | undefined;
  #last: ModelItem | undefined;
  #usage: z.infer<typeof usageSchema> = {};
  #cut = false;

  constructor(origin: string) {
    this.#origin = origin;
  }

  get usage(): Usage {
    return usageOf(this.#usage);
  }

  read(frame: Frame): string | undefined {
    if (frame.data === '[DONE]' || !frame.data.trim()) return undefined;
    const event = parseEvent(frame);
    switch (typeof event.type === 'string' ? event.type : (frame.name ?? '')) {
      case 'message_start':
        this.#count(expectShape(events.messageStart, event).message.usage);
        break;
      case 'content_block_start':
        return this.#begin(expectShape(events.blockStart, event));
      case 'content_block_delta':
        return this.#extend(expectShape(events.blockDelta, event));
      case 'content_block_stop':
        this.#close(expectShape(events.blockStop, event).index);
        break;
      case 'message_delta':
        this.#stop(expectShape(events.messageDelta, event));
        break;
      case 'message_stop':
        this.#end();
        break;
    }
    return undefined;
  }

  #begin({ index, content_block: block }: z.infer<typeof events.blockStart>): string | undefined {
    if (this.#open.has(index)) throw unreadable(`block ${index} began twice`);
    this.#settleDoubt();
    this.#open.set(index, block);
    return block.text || undefined;
  }

  #extend({ index, delta }: z.infer<typeof events.blockDelta>): string | undefined {
    const block = this.#open.get(index);
    if (!block) throw unreadable(`block ${index} is not open`);
    for (const field of PIECES) if (delta[field]) block[field] = (block[field] ?? '') + delta[field];
    return delta.text || undefined;
  }

  #close(index: number): void {
    const block = this.#open.get(index);
    if (!block) return;
    this.#open.delete(index);
    this.#settleDoubt();
    const item = (this.#last = this.#itemOf(block));
    if (item?.type === 'call' && !parseJsonObject(item.arguments)) this.#doubtful = item;
    else if (item) this.items.push(item);
  }

  #settleDoubt(): void {
    if (this.#doubtful) this.items.push(this.#doubtful);
    this.#doubtful = undefined;
  }

  #stop({ delta, usage }: z.infer<typeof events.messageDelta>): void {
    this.#count(usage);
    if (delta.stop_reason === 'refusal') {
      throw reported({ code: 'refusal', message: delta.stop_details?.explanation || 'the model refused' });
    }
    if (!CUT_REASONS.includes(delta.stop_reason ?? '')) return;
    this.#cut = true;
    for (const index of this.#open.keys()) {
      this.#close(index);
      this.#cutLastCall();
    }
    this.#cutLastCall();
  }

  #cutLastCall(): void {
    if (this.#last?.type === 'call') this.#last.cut = true;
  }

  #end(): void {
    if (this.#open.size) throw unreadable('the message ended inside a block');
    this.#settleDoubt();
    this.completion = { cut: this.#cut, usage: this.usage };
  }

  /** Counts are cumulative, and an event may leave some out. */
  #count(usage: z.infer<typeof usageSchema> | null | undefined): void {
    this.#usage = { ...this.#usage, ...Object.fromEntries(Object.entries(usage ?? {}).filter(([, value]) => value)) };
  }

  #itemOf(block: Block): ModelItem | undefined {
    const native = (fields: ThinkingFields = {}) => ({ origin: this.#origin, fields: { ...fields } });
    switch (block.type) {
      case 'text':
        return block.text?.trim() ? { type: 'assistant', text: block.text, native: native() } : undefined;
      case 'thinking':
        return { type: 'reasoning', text: block.thinking ?? '', native: native({ signature: block.signature ?? '' }) };
      case 'redacted_thinking':
        return { type: 'reasoning', text: '', native: native({ data: block.data ?? '' }) };
      case 'tool_use': {
        if (!block.name) throw unreadable('a call has no name');
        // Gateways may put all the input in the opening event, where Anthropic puts an empty object.
        const opening = JSON.stringify(block.input ?? {});
        const given = block.partial_json ?? (opening === '{}' ? '' : opening);
        return {
          type: 'call',
          callId: block.id ?? '',
          tool: block.name,
          payload: 'function',
          arguments: given,
          native: native(),
        };
      }
      default:
        return undefined;
    }
  }
}

function usageOf(usage: z.infer<typeof usageSchema>): Usage {
  const cachedInputTokens = usage.cache_read_input_tokens ?? 0;
  const cacheWriteTokens = usage.cache_creation_input_tokens ?? 0;
  const longCacheWriteTokens = usage.cache_creation?.ephemeral_1h_input_tokens;
  return {
    inputTokens: (usage.input_tokens ?? 0) + cachedInputTokens + cacheWriteTokens,
    cachedInputTokens,
    outputTokens: usage.output_tokens ?? 0,
    reasoningTokens: usage.output_tokens_details?.thinking_tokens ?? 0,
    ...(cacheWriteTokens && { cacheWriteTokens }),
    ...(longCacheWriteTokens && { longCacheWriteTokens }),
  };
}
