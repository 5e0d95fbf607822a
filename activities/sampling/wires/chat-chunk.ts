import { z } from 'zod';
import type { Usage } from '../../../protocol/events.ts';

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
export const chunkSchema = z.object({
  choices: z
    .array(z.object({ delta: deltaSchema.nullish(), finish_reason: text, error: z.unknown().optional() }))
    .nullish(),
  usage: usageSchema.nullish(),
});

export type Delta = z.infer<typeof deltaSchema>;
export type CallDelta = z.infer<typeof callDeltaSchema>;

/** Any other reason is an ordinary end. Whether there are calls is never read from it. */
const endings: ['cut' | 'filtered' | 'failed', who: string, RegExp][] = [
  ['cut', 'all', /^length$/],
  ['cut', 'gateways that pass on the reason of the model behind them', /^(max_tokens|model_length)$/i],
  ['filtered', 'OpenAI, Azure; Gemini adds a category', /^content_filter/],
  ['filtered', 'gateways that pass on the reason of the model behind them', /^(refusal|safety)$/i],
  ['failed', 'OpenRouter, vLLM', /^(error|abort)$/],
  ['failed', 'Gemini', /malformed_function_call/i],
];

export const endingOf = (reason: string) => endings.find(([, , pattern]) => pattern.test(reason))?.[0] ?? 'whole';

export function usageOf(usage: z.infer<typeof usageSchema>): Usage {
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
