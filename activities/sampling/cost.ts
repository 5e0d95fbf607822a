import { estimateTokens, type Conversation, type Provider, type Reply } from '../../model/index.ts';
import { addUsage, noUsage, type Usage } from '../../protocol/events.ts';
import type { TurnTransaction } from '../../store/index.ts';

const ESTIMATE_WARNING = 'The provider reports no usage, so --token-budget goes by an estimate, with nothing cached.';

interface Request {
  reply: Reply;
  provider: Provider;
  model: string;
  /** What was sent, for an estimate. */
  conversation?: Conversation;
  durationMs: number;
}

/** Charges a request to its turn, and a sub-agent's also to the root turn. */
export async function countTokens(tx: TurnTransaction, request: Request, usage: Usage): Promise<void> {
  const root = await tx.root();
  // Some servers report no usage, and a token budget would then never run out.
  const isEstimated = !usage.inputTokens && !usage.outputTokens && root.turn.settings?.tokenBudget !== undefined;
  if (isEstimated) root.warnOnce(ESTIMATE_WARNING);
  const last = priced(isEstimated ? estimatedUsage(request) : usage, request.provider, request.model);
  for (const { turn } of new Set([tx, root])) turn.usage = addUsage(turn.usage, last);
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

const estimatedUsage = ({ conversation, reply }: Request): Usage => ({
  ...noUsage,
  inputTokens: conversation?.tokens ?? 0,
  outputTokens: estimateTokens(...reply.items),
});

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
