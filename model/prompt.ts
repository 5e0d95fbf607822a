import type { Optional, PromptItem } from '../protocol/items.ts';
import type { TurnSettings } from '../protocol/request.ts';
import { configuredFor, nearestEffort, traitsOfModel } from './catalog.ts';
import { originOf } from './client.ts';
import { withoutImages, type Conversation } from './conversation.ts';
import type { Provider } from './providers.ts';
import type { Prompt } from './wires/wire.ts';

type Settings = Pick<TurnSettings, 'model' | 'reasoningEffort' | 'approval' | 'reviewer'>;

/** A refused value says nothing about another, so a new effort or limit gets its own try. */
export const refuserOf = (provider: Provider, { model, reasoningEffort }: Settings) =>
  [originOf(provider, model), reasoningEffort, configuredFor(provider, model).max_output_tokens].join(' ');

/** The part of a prompt that depends on who is asked. `refused` is what that model has refused in this thread. */
export function fittedTo(provider: Provider, settings: Settings, refused: Optional[] = []) {
  const { model, approval = 'never', reviewer = 'user' } = settings;
  const traits = traitsOfModel(provider, model);
  const isClaude = provider.api === 'anthropic' || traits.family === 'claude';
  const waitsForPeople = approval !== 'never' && reviewer === 'user';
  return {
    model,
    traits,
    reasoningEffort: nearestEffort(traits, settings.reasoningEffort),
    maxOutputTokens: configuredFor(provider, model).max_output_tokens,
    cacheTtl: provider.cache_ttl ?? (waitsForPeople ? '1h' : '5m'),
    omits: isClaude ? ['complex schemas', ...refused] : refused,
    extraBody: provider.extra_body,
  } satisfies Partial<Prompt>;
}

/** The conversation as this model can take it, and what the user should know of the difference. */
export function viewOf(conversation: Conversation, provider: Provider, settings: Settings) {
  const { model, reasoningEffort: asked } = settings;
  const fit = fittedTo(provider, settings, conversation.refusedBy(refuserOf(provider, settings)));
  const stored = conversation.itemsFor(originOf(provider, model));
  const blind = (item: PromptItem) => withoutImages(item, 'This model takes no images.');
  const items = fit.traits.images ? stored : stored.map(blind);

  const warnings: string[] = [];
  if (items.some((item, index) => item !== stored[index]))
    warnings.push(`${model} takes no images, so they are left out.`);
  if (asked && asked !== fit.reasoningEffort)
    warnings.push(`${model} does not take the effort ${asked}, so it gets ${fit.reasoningEffort ?? 'its default'}.`);
  return { fit, items, warnings };
}
