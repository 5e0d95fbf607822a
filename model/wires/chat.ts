import { z } from 'zod';
import { noUsage, type Usage } from '../../protocol/events.ts';
import type { Image } from '../../protocol/images.ts';
import {
  parseJsonObject,
  type AgentMessage,
  type ModelItem,
  type Native,
  type Reasoning,
  type ToolCall,
} from '../../protocol/items.ts';
import { reported, unreadable } from '../errors.ts';
import type { Frame } from '../http.ts';
import { dataUrl, portableItems, roundsOf, type Round } from './history.ts';
import {
  bearer,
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

/** OpenAI's and Azure's limit. */
const MAX_ID_LENGTH = 40;

/** Gemini refuses a call with no signature, unless it has this placeholder. */
const FOREIGN_GEMINI_CALL = { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } };

export function chatBody(prompt: Prompt) {
  const { model, instructions, tools, reasoningEffort, maxOutputTokens, forbidsCalls, traits, omits = [] } = prompt;
  const functions = tools.map(({ name, description, parameters }) => ({
    type: 'function' as const,
    function: { name, description, parameters },
  }));
  // Mistral's models, on any server, want the assistant to speak between a result and the user.
  const bridge = omits.includes('user messages after results')
    ? [{ role: 'assistant' as const, content: 'Noted.' }]
    : [];
  const messages = [
    { role: 'system' as const, content: instructions },
    ...roundsOf(portableItems(prompt, MAX_ID_LENGTH)).flatMap((round) => [
      ...assistantMessage(round.written, prompt),
      ...round.outputs.map(({ callId, text }) => ({ role: 'tool' as const, tool_call_id: callId, content: text })),
      ...userMessage(round).flatMap((message) => (round.outputs.length ? [...bridge, message] : [message])),
    ]),
  ];
  // OpenAI and Azure refuse max_tokens, and Ollama ignores max_completion_tokens.
  const isOpenAi = traits?.family === 'gpt' || omits.includes('max_tokens');
  const body = {
    model,
    stream: true as const,
    stream_options: { include_usage: true },
    reasoning_effort: reasoningEffort,
    ...(isOpenAi ? { max_completion_tokens: maxOutputTokens } : { max_tokens: maxOutputTokens }),
    tools: tools.length ? functions : undefined,
    tool_choice: tools.length && forbidsCalls ? ('none' as const) : undefined,
    messages: traits?.family === 'claude' ? withCacheMarks(messages, prompt) : messages,
  };
  return finalBody(body, omits, prompt.extraBody);
}

/** Behind OpenRouter or LiteLLM, Claude caches up to a marked part. The first mark is shared between threads. */
function withCacheMarks<Message extends { content: string | object[] | null }>(messages: Message[], prompt: Prompt) {
  const mark = cacheMark(prompt);
  return messages.map((message, index): Message => {
    const { content } = message;
    if (!mark || !content || (index > 0 && index < messages.length - 1)) return message;
    const parts = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
    return { ...message, content: parts.with(-1, { ...parts.at(-1), cache_control: mark }) };
  });
}

/** One message, since nothing may come between calls and their results. */
function assistantMessage(written: ModelItem[], prompt: Prompt) {
  const { traits, omits = [] } = prompt;
  const texts = written.flatMap((item) => (item.type === 'assistant' ? item.text : []));
  const calls = written.flatMap((item) => (item.type === 'call' ? toolCall(item, prompt) : []));
  if (!texts.length && !calls.length) return [];
  // DeepSeek refuses a message that lacks the field, even where it gave no reasoning.
  const blank = (traits?.family === 'deepseek' || omits.includes('messages without reasoning')) && {
    reasoning_content: '',
  };
  const given = written.find((item) => item.type === 'reasoning')?.native?.fields;
  const reasoning: object = omits.includes('reasoning_content') ? {} : { ...blank, ...given };
  const content = texts.join('\n\n') || null;
  return [{ ...reasoning, role: 'assistant' as const, content, tool_calls: calls.length ? calls : undefined }];
}

function toolCall(call: ToolCall, { traits }: Prompt) {
  const extra: object | undefined = call.native?.fields ?? (traits?.family === 'gemini' ? FOREIGN_GEMINI_CALL : {});
  const fields = { name: call.tool, arguments: jsonArguments(call) };
  return { ...extra, id: call.callId, type: 'function' as const, function: fields };
}

/** One message, since some chat templates refuse two in a row. It has the tools' images, which a result cannot hold. */
function userMessage({ outputs, messages }: Round) {
  const shown = outputs.flatMap(({ callId, images }) =>
    images?.length ? { text: `Images from call ${callId}:`, images } : [],
  );
  const pieces = [...shown, ...messages];
  if (!pieces.length) return [];
  const content = pieces.some(({ images }) => images?.length)
    ? pieces.flatMap(({ text, images = [] }) => [{ type: 'text' as const, text }, ...images.map(imagePart)])
    : pieces.map(({ text }) => text).join('\n\n');
  return [{ role: 'user' as const, content }];
}

const imagePart = (image: Image) => ({ type: 'image_url' as const, image_url: { url: dataUrl(image) } });

export const chat: Wire = {
  path: '/chat/completions',
  headers: bearer,
  body: chatBody,
  reader: (origin) => new ChatReader(origin),
};

const text = z.string().nullish();
const count = z.number().nullish();

const callDeltaSchema = z.looseObject({
  index: count,
  id: text,
  type: text,
  function: z.object({ name: text, arguments: z.unknown().optional() }).nullish(),
});

const deltaSchema = z.object({
  content: text,
  refusal: text,
  /** llama.cpp, older vLLM. */
  reasoning_content: text,
  /** Ollama, OpenRouter, vLLM. */
  reasoning: text,
  /** OpenRouter, where it carries the signatures. */
  reasoning_details: z.array(z.record(z.string(), z.unknown())).nullish(),
  tool_calls: z.array(callDeltaSchema).nullish(),
});

const usageSchema = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: count,
  prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
  completion_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
});

/** Azure sends its filter's results in chunks with no choices, and in choices with no delta. */
const chunkSchema = z.object({
  choices: z
    .array(z.object({ delta: deltaSchema.nullish(), finish_reason: text, error: z.unknown().optional() }))
    .nullish(),
  usage: usageSchema.nullish(),
});

type Delta = z.infer<typeof deltaSchema>;
type CallDelta = z.infer<typeof callDeltaSchema>;

/** Any other reason is an ordinary end. Whether there are calls is never read from it. */
const endings: ['cut' | 'filtered' | 'failed', who: string, RegExp][] = [
  ['cut', 'all', /^length$/],
  ['cut', 'gateways that pass on the reason of the model behind them', /^(max_tokens|model_length)$/i],
  ['filtered', 'OpenAI, Azure; Gemini adds a category', /^content_filter/],
  ['filtered', 'gateways that pass on the reason of the model behind them', /^(refusal|safety)$/i],
  ['failed', 'OpenRouter, vLLM', /^(error|abort)$/],
  ['failed', 'Gemini', /malformed_function_call/i],
];

const endingOf = (reason: string) => endings.find(([, , pattern]) => pattern.test(reason))?.[0] ?? 'whole';

function usageOf(usage: z.infer<typeof usageSchema>): Usage {
  const inputTokens = usage.prompt_tokens ?? 0;
  const visible = usage.completion_tokens ?? 0;
  // Gemini counts its reasoning in the total alone.
  const outputTokens = Math.max(visible, (usage.total_tokens ?? 0) - inputTokens);
  const cacheWriteTokens = usage.prompt_tokens_details?.cache_write_tokens;
  return {
    inputTokens,
    cachedInputTokens: usage.prompt_tokens_details?.cached_tokens ?? 0,
    outputTokens,
    reasoningTokens: usage.completion_tokens_details?.reasoning_tokens ?? outputTokens - visible,
    ...(cacheWriteTokens && { cacheWriteTokens }),
  };
}

type Call = ToolCall & { native: Native };

/**
 * This API marks no item's end. Text is whole once a call follows it, and a call once its arguments are a JSON object.
 * The terminal event is whichever of the usage and `[DONE]` first joins a finish reason.
 */
class ChatReader implements Reader {
  readonly items: ModelItem[] = [];
  completion: Completion | undefined;
  usage = noUsage;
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
    if (usage?.prompt_tokens) this.usage = usageOf(usage);
    if (error) throw reported({ error });
    if (delta) this.#add(delta);
    if (reason) this.#finish(reason);
    if (usage?.prompt_tokens && this.#finishReason) this.#end();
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
    this.completion = { cut, usage: this.usage };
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
