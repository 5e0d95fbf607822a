import type { Image } from '../../../protocol/images.ts';
import type { ModelItem, ToolCall } from '../../../protocol/items.ts';
import { ChatReader } from './chat-reader.ts';
import { dataUrl, portableItems, roundsOf, type Round } from './history.ts';
import { bearer, jsonArguments, type Prompt, type Wire } from './wire.ts';

/** OpenAI's and Azure's limit. */
const MAX_ID_LENGTH = 40;

interface Dialect {
  limitField: 'max_tokens' | 'max_completion_tokens';
  /** Added to a call that another model made. */
  foreignCall?: object;
}

/** By the model's name, which is all that a gateway leaves to go by. */
const dialects: [who: string, models: RegExp, Dialect][] = [
  ['OpenAI and Azure refuse max_tokens', /^(gpt-(?!oss)|o\d)/, { limitField: 'max_completion_tokens' }],
  [
    'Gemini refuses a call with no signature, unless it has this placeholder',
    /(^|\/)gemini-/,
    {
      limitField: 'max_tokens',
      foreignCall: { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } },
    },
  ],
];

/** Ollama ignores max_completion_tokens. */
const commonDialect: Dialect = { limitField: 'max_tokens' };

export function chatBody(prompt: Prompt) {
  const { model, instructions, tools, reasoningEffort, maxOutputTokens, forbidsCalls } = prompt;
  const dialect = dialects.find(([, models]) => models.test(model))?.[2] ?? commonDialect;
  const functions = tools.map(({ name, description, parameters }) => ({
    type: 'function' as const,
    function: { name, description, parameters },
  }));
  return {
    model,
    stream: true as const,
    stream_options: { include_usage: true },
    reasoning_effort: reasoningEffort,
    ...(dialect.limitField === 'max_tokens'
      ? { max_tokens: maxOutputTokens }
      : { max_completion_tokens: maxOutputTokens }),
    tools: tools.length ? functions : undefined,
    tool_choice: tools.length && forbidsCalls ? ('none' as const) : undefined,
    messages: [
      { role: 'system' as const, content: instructions },
      ...roundsOf(portableItems(prompt, MAX_ID_LENGTH)).flatMap((round) => [
        ...assistantMessage(round.written, dialect),
        ...round.outputs.map(({ callId, text }) => ({ role: 'tool' as const, tool_call_id: callId, content: text })),
        ...userMessage(round),
      ]),
    ],
  };
}

/** One message, since nothing may come between calls and their results. */
function assistantMessage(written: ModelItem[], dialect: Dialect) {
  const texts = written.flatMap((item) => (item.type === 'assistant' ? item.text : []));
  const calls = written.flatMap((item) => (item.type === 'call' ? toolCall(item, dialect) : []));
  if (!texts.length && !calls.length) return [];
  const reasoning: object | undefined = written.find((item) => item.type === 'reasoning')?.native?.fields;
  const content = texts.join('\n\n') || null;
  return [{ ...reasoning, role: 'assistant' as const, content, tool_calls: calls.length ? calls : undefined }];
}

function toolCall(call: ToolCall, { foreignCall }: Dialect) {
  const extra: object | undefined = call.native?.fields ?? foreignCall;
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
