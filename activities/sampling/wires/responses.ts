import type { PromptItem, ToolOutput, UserMessage } from '../../../protocol/items.ts';
import { dataUrl, portableItems } from './history.ts';
import { ResponsesReader, type NativeFields } from './responses-reader.ts';
import { bearer, jsonArguments, type Prompt, type Wire } from './wire.ts';

const MAX_ID_LENGTH = 64;

export function responsesBody(prompt: Prompt) {
  const { model, instructions, tools, cacheKey, reasoningEffort, maxOutputTokens, outputSchema: schema } = prompt;
  const usedIds = new Set<string>();
  return {
    model,
    instructions,
    tools: tools.map(({ name, description, parameters }) => ({
      type: 'function' as const,
      name,
      description,
      parameters,
      strict: false,
    })),
    stream: true as const,
    store: false,
    include: ['reasoning.encrypted_content' as const],
    prompt_cache_key: cacheKey,
    reasoning: reasoningEffort && { effort: reasoningEffort },
    max_output_tokens: maxOutputTokens,
    tool_choice: prompt.forbidsCalls ? ('none' as const) : undefined,
    // Strict mode refuses most schemas, and no mode takes a root that is not an object.
    text:
      schema?.type === 'object'
        ? { format: { type: 'json_schema' as const, name: 'answer', schema, strict: false } }
        : undefined,
    input: portableItems(prompt, MAX_ID_LENGTH).flatMap((item) => inputItem(item, usedIds) ?? []),
  };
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
      // The API's full form of a message requires an id.
      if (!id) return { type: 'message' as const, role: 'assistant' as const, content: item.text, phase };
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
