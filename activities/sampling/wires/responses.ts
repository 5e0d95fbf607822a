import type { PromptItem } from '../../../protocol/items.ts';
import { ResponsesReader, type NativeFields } from './responses-reader.ts';
import { jsonArguments, type Prompt, type Wire } from './wire.ts';

export function responsesBody({ model, instructions, tools, items, cacheKey }: Prompt) {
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
    input: items.flatMap((item) => inputItem(item, usedIds) ?? []),
  };
}

function inputItem(item: PromptItem, usedIds: Set<string>) {
  if (item.type === 'user') {
    return {
      type: 'message' as const,
      role: 'user' as const,
      content: [{ type: 'input_text' as const, text: item.text }],
    };
  }
  if (item.type === 'output') {
    const type = item.payload === 'freeform' ? ('custom_tool_call_output' as const) : ('function_call_output' as const);
    return { type, call_id: item.callId, output: item.text };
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
  headers: (key): Record<string, string> => (key ? { authorization: `Bearer ${key}` } : {}),
  body: responsesBody,
  reader: (origin) => new ResponsesReader(origin),
};
