import { parseJsonObject } from '../../../protocol/calls.ts';
import type { ModelItem, ToolOutput, UserMessage } from '../../../protocol/items.ts';
import type { ReasoningEffort } from '../../../protocol/request.ts';
import { AnthropicReader, type ThinkingFields } from './anthropic-reader.ts';
import { portableItems, roundsOf } from './history.ts';
import { jsonArguments, type Prompt, type Wire } from './wire.ts';

/** The API requires a limit. */
const DEFAULT_MAX_TOKENS = 32_000;
const MAX_ID_LENGTH = 64;

const cached = { type: 'ephemeral' as const };

export function anthropicBody(prompt: Prompt) {
  const { model, instructions, tools, reasoningEffort, maxOutputTokens, forbidsCalls } = prompt;
  const specs = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    input_schema: { ...parameters, type: 'object' as const },
  }));
  return {
    model,
    stream: true as const,
    max_tokens: maxOutputTokens ?? DEFAULT_MAX_TOKENS,
    ...thinkingFor(reasoningEffort),
    // At the top, this marks the last block without changing it. The mark on `system` is shared between threads.
    cache_control: cached,
    system: instructions.trim() ? [{ type: 'text' as const, text: instructions, cache_control: cached }] : undefined,
    tools: tools.length ? specs : undefined,
    tool_choice: tools.length && forbidsCalls ? { type: 'none' as const } : undefined,
    messages: messagesOf(prompt),
  };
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
    const told = [...outputs.map(resultBlock), ...messages.flatMap(contentBlocks)];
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
    content: output.images?.length ? contentBlocks(output) : text,
    is_error: output.success ? undefined : true,
  };
}

function contentBlocks({ text, images = [] }: UserMessage | ToolOutput) {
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
