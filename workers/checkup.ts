import { checkModel, ModelClient } from '../model/index.ts';
import type { Check } from '../protocol/operations.ts';
import type { TurnOptions } from '../protocol/request.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { Setup } from './config.ts';

/** Sends the provider one small request, as a turn on this machine would. */
export async function tryProvider(
  { providers, config, env }: Setup,
  secrets: Secrets,
  options: TurnOptions,
): Promise<Check[]> {
  const { provider, model } = providers.choose(options);
  const models = new ModelClient(providers, secrets, env);
  try {
    return await checkModel(models, provider, { model, reasoningEffort: config.reasoning_effort });
  } finally {
    await models.close();
  }
}
