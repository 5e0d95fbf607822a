import type { Usage } from '../../protocol/events.ts';
import type { Provider } from './providers.ts';

/** The usage with its cost, if the configuration gives the model's prices. */
export function priced(usage: Usage, { prices = {} }: Provider, model: string): Usage {
  const price = Object.hasOwn(prices, model) ? prices[model] : undefined;
  if (!price) return usage;
  const { inputTokens, cachedInputTokens, cacheWriteTokens = 0, outputTokens } = usage;
  const microdollars =
    (inputTokens - cachedInputTokens - cacheWriteTokens) * price.input +
    cachedInputTokens * (price.cached_input ?? price.input) +
    cacheWriteTokens * (price.cache_write ?? price.input) +
    outputTokens * price.output;
  return { ...usage, costUsd: microdollars / 1e6 };
}
