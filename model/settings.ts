import type { Config } from '../protocol/config.ts';
import { failure } from '../protocol/errors.ts';
import type { TurnOptions } from '../protocol/request.ts';
import type { Providers } from './providers.ts';
import { pricesOf } from './usage.ts';

export type ModelDefaults = Pick<Config, 'reasoning_effort' | 'wait_for_provider'> & {
  worker: Pick<Config['worker'], 'max_cost'>;
};

/** Whom a turn asks, and what it may spend: its own options, with the operator's defaults and under their ceiling. */
export function modelSettings(providers: Providers, config: ModelDefaults, options: TurnOptions) {
  const { provider, model } = providers.choose(options);
  const ceiling = config.worker.max_cost;
  const maxCost = options.maxCost === undefined ? ceiling : Math.min(options.maxCost, ceiling ?? Infinity);
  if (maxCost !== undefined && !pricesOf(provider, model)) {
    const limit = ceiling === undefined ? '--max-cost' : '[worker] max_cost';
    const table = `[providers.${provider.name}.prices.${JSON.stringify(model)}]`;
    throw failure('InvalidRequest', `${limit} needs the prices of ${model}. Set input and output under ${table}.`);
  }
  return {
    provider: provider.name,
    model,
    maxCost,
    reasoningEffort: options.reasoningEffort ?? config.reasoning_effort,
    waitForProvider: options.waitForProvider ?? config.wait_for_provider,
  };
}
