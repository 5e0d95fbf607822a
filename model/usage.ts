import { noUsage, type Usage } from '../protocol/events.ts';
import type { TurnSettings } from '../protocol/request.ts';
import type { TokenReport } from '../protocol/sampling.ts';
import { traitsOfModel } from './catalog.ts';
import type { Reply } from './client.ts';
import { estimateTokens } from './conversation.ts';
import type { Provider } from './providers.ts';

/** One request, for counting what it used. */
export interface Exchanged {
  reply: Reply;
  provider: Provider;
  settings: Pick<TurnSettings, 'model' | 'tokenBudget'>;
  /** The size of what was sent, for an estimate. */
  promptTokens?: number;
  durationMs: number;
}

export function countTokens(request: Exchanged, usage: Usage): TokenReport {
  const { reply, provider, settings, promptTokens = 0 } = request;
  // Some servers report no usage, and a token budget would then never run out.
  if (usage.inputTokens || usage.outputTokens || settings.tokenBudget === undefined) {
    return tokenReport(request, 'count', priced(usage, provider, settings.model));
  }
  const estimate = { ...noUsage, inputTokens: promptTokens, outputTokens: estimateTokens(...reply.items) };
  return tokenReport(request, 'estimate', priced(estimate, provider, settings.model));
}

export function tokenReport(
  { reply, provider, settings, durationMs }: Exchanged,
  basis: TokenReport['basis'],
  usage: Usage,
): TokenReport {
  return {
    basis,
    usage,
    durationMs,
    contextWindow: traitsOfModel(provider, settings.model).contextWindow,
    rateLimits: reply.rateLimits,
  };
}

/** The usage with its cost, if the configuration gives the model's prices. */
function priced(usage: Usage, { prices = {} }: Provider, model: string): Usage {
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
