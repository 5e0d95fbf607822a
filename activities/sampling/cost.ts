import { addUsage, type Usage } from '../../protocol/events.ts';
import type { TurnTransaction } from '../../store/transaction.ts';
import type { Reply } from './model-client.ts';
import type { Provider } from './providers.ts';

interface Request {
  reply: Reply;
  provider: Provider;
  model: string;
  durationMs: number;
}

/** Charges a request to its turn, and a sub-agent's also to the root turn. */
export async function countTokens(tx: TurnTransaction, request: Request, usage: Usage): Promise<void> {
  const last = priced(usage, request.provider, request.model);
  for (const { turn } of new Set([tx, await tx.root()])) turn.usage = addUsage(turn.usage, last);
  reportTokens(tx, request, last);
}

export function reportTokens(
  tx: TurnTransaction,
  { reply: { rateLimits }, durationMs, provider }: Request,
  last: Usage,
): void {
  tx.emit({
    type: 'TokenCount',
    usage: tx.turn.usage,
    last,
    durationMs,
    contextWindow: provider.context_window,
    rateLimits,
  });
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
