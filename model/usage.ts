import type { ProviderConfig } from '../protocol/config.ts';
import { noUsage, type Usage } from '../protocol/events.ts';
import type { TurnSettings } from '../protocol/request.ts';
import type { TokenReport } from '../protocol/sampling.ts';
import { traitsOfModel } from './catalog.ts';
import type { Reply } from './client.ts';
import { estimateTokens } from './conversation.ts';
import type { Provider } from './providers.ts';

/** What a write to the cache costs, to plain input, where the prices do not say. */
const CACHE_WRITE_SHARE = { short: 1.25, long: 2 };

/** One request, for counting what it used. */
export interface AnsweredRequest {
  reply: Reply;
  provider: Provider;
  settings: Pick<TurnSettings, 'model' | 'tokenBudget' | 'maxCost'>;
  /** The size of what was sent, for an estimate. */
  promptTokens?: number;
  durationMs: number;
}

/** A response that broke counts as far as the provider reported it. */
export function countTokens(request: AnsweredRequest): TokenReport | undefined {
  const { reply, provider, settings, promptTokens = 0 } = request;
  const usage = reply.type === 'completed' ? reply.completion.usage : (reply.usage ?? noUsage);
  const isReported = usage.inputTokens > 0 || usage.outputTokens > 0;
  if (!isReported && reply.type !== 'completed') return undefined;
  // Some servers report no usage, and a budget would then never run out.
  if (isReported || (settings.tokenBudget ?? settings.maxCost) === undefined) {
    return tokenReport(request, 'count', priced(usage, provider, settings.model));
  }
  const estimate = { ...noUsage, inputTokens: promptTokens, outputTokens: estimateTokens(...reply.items) };
  return tokenReport(request, 'estimate', priced(estimate, provider, settings.model));
}

export function tokenReport(
  { reply, provider, settings, durationMs }: AnsweredRequest,
  basis: TokenReport['basis'],
  usage: Usage,
): TokenReport {
  const { contextWindow } = traitsOfModel(provider, settings.model);
  return { basis, usage, durationMs, contextWindow, rateLimits: reply.rateLimits };
}

export const pricesOf = ({ prices = {} }: ProviderConfig, model: string) =>
  Object.hasOwn(prices, model) ? prices[model] : undefined;

/** The usage with its cost, if the configuration gives the model's prices. */
function priced(usage: Usage, provider: Provider, model: string): Usage {
  const prices = pricesOf(provider, model);
  if (!prices) return usage;
  const { inputTokens, cachedInputTokens, cacheWriteTokens = 0, longCacheWriteTokens = 0, outputTokens } = usage;
  const tiers = prices.tiers?.toSorted((a, b) => b.above - a.above);
  const price = tiers?.find(({ above }) => inputTokens > above) ?? prices;
  const microdollars =
    Math.max(0, inputTokens - cachedInputTokens - cacheWriteTokens) * price.input +
    cachedInputTokens * (price.cached_input ?? price.input) +
    (cacheWriteTokens - longCacheWriteTokens) * (price.cache_write ?? price.input * CACHE_WRITE_SHARE.short) +
    longCacheWriteTokens * (price.cache_write_1h ?? price.input * CACHE_WRITE_SHARE.long) +
    outputTokens * price.output;
  return { ...usage, costUsd: microdollars / 1e6 };
}
