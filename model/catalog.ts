import type { EditTools, ProviderConfig } from '../protocol/config.ts';
import { reasoningEfforts, type ReasoningEffort } from '../protocol/request.ts';

/** What is known about a model. */
export interface ModelTraits {
  contextWindow: number;
  /** Sent where the API requires a limit. */
  maxOutputTokens: number;
  editTools: EditTools;
  images: boolean;
  /** The reasoning efforts that it takes. Unset where nobody knows, and then any is sent. */
  efforts?: readonly ReasoningEffort[];
  /** Whose habits the wires allow for. */
  family?: 'gpt' | 'claude' | 'gemini' | 'deepseek';
  /** It was trained on tools that take plain text. */
  takesFreeform?: true;
}

/** Safe, because an overflow is compacted, and a refused image or limit is dropped. */
const unknown: ModelTraits = { contextWindow: 200_000, maxOutputTokens: 32_000, editTools: 'replace', images: true };

const upToHigh = ['low', 'medium', 'high'] as const;
const upToMax = [...upToHigh, 'xhigh', 'max'] as const;

const olderGpt = { family: 'gpt', editTools: 'patch' } as const;
// From GPT-5.4 on the window is near a million, but input past 272,000 tokens costs twice as much.
const gpt = { ...olderGpt, contextWindow: 272_000, maxOutputTokens: 128_000, takesFreeform: true } as const;
const claude = { family: 'claude', contextWindow: 1_000_000, maxOutputTokens: 128_000 } as const;

/**
 * The first row that matches the name counts. The figures are from the `openai` and `@anthropic-ai/sdk` packages, the
 * providers' documentation and LiteLLM's list of models.
 */
const catalog: [name: RegExp, Partial<ModelTraits>][] = [
  [/^gpt-oss/, { editTools: 'patch', contextWindow: 131_072, images: false, efforts: upToHigh }],
  [/^gpt-.*-chat/, { ...olderGpt, contextWindow: 128_000, maxOutputTokens: 16_384, efforts: [] }],
  [/^gpt-4-1/, { ...olderGpt, contextWindow: 1_000_000, maxOutputTokens: 32_768, efforts: [] }],
  [/^gpt-[34]/, { ...olderGpt, contextWindow: 128_000, maxOutputTokens: 16_384, efforts: [] }],
  [/^gpt-.*-(pro|codex)/, gpt],
  [/^gpt-5(-(mini|nano|20\d\d).*)?$/, { ...gpt, efforts: ['minimal', ...upToHigh] }],
  [/^gpt-5-1\b/, { ...gpt, efforts: ['none', ...upToHigh] }],
  [/^gpt-5-[2-5]\b/, { ...gpt, efforts: ['none', ...upToHigh, 'xhigh'] }],
  [/^gpt-(5-6|6-sol|6.*-(terra|luna))\b/, { ...gpt, efforts: ['none', ...upToMax] }],
  [/^gpt-\d/, { ...gpt, efforts: upToMax }],
  [/^o\d\b/, { ...olderGpt, maxOutputTokens: 100_000, efforts: upToHigh }],

  [/claude-3-[^7]/, { family: 'claude', maxOutputTokens: 8192, efforts: [] }],
  [/claude-opus-4($|-[01]\b|[-@]20)/, { family: 'claude', efforts: ['none'] }],
  [/claude-(3-7|\w+-4($|-[05]\b|[-@]20))/, { family: 'claude', maxOutputTokens: 64_000, efforts: ['none'] }],
  [/claude-\w+-4-6\b/, { ...claude, efforts: ['none', ...upToHigh, 'max'] }],
  [/claude-(haiku-|opus-4-|(opus|sonnet)-5(?!-\d\b))/, { ...claude, efforts: ['none', ...upToMax] }],
  // These always think.
  [/claude-(opus|sonnet|fable|mythos)-/, { ...claude, efforts: upToMax }],
  [/claude/, { family: 'claude' }],

  [/^gemini-/, { family: 'gemini', contextWindow: 1_048_576, maxOutputTokens: 65_536 }],
  [/deepseek-(v4-pro|pro)/, { family: 'deepseek', contextWindow: 1_000_000, images: false }],
  [/deepseek-(v4|flash)/, { family: 'deepseek', contextWindow: 1_000_000 }],
  [/deepseek/, { family: 'deepseek', contextWindow: 131_072, maxOutputTokens: 8192, images: false }],
];

/** Gateways put a vendor before the name, and write `4.6` for `4-6`. */
const plainName = (model: string) =>
  model
    .toLowerCase()
    .replace(/^.*\/|^openai\./, '')
    .replaceAll('.', '-');

/** What the configuration says of one model: its own table, over its provider's. */
export function configuredFor({ models = {}, ...provider }: ProviderConfig, model: string) {
  return { ...provider, ...(Object.hasOwn(models, model) && models[model]) };
}

/** The model's row of the catalog, if it has one. */
export function catalogRowOf(provider: ProviderConfig, model: string): Partial<ModelTraits> | undefined {
  const name = plainName(configuredFor(provider, model).like ?? model);
  return catalog.find(([pattern]) => pattern.test(name))?.[1];
}

export function traitsOfModel(provider: ProviderConfig, model: string): ModelTraits {
  const own = configuredFor(provider, model);
  const known = { ...unknown, ...catalogRowOf(provider, model) };
  return {
    ...known,
    contextWindow: own.context_window ?? known.contextWindow,
    maxOutputTokens: own.max_output_tokens ?? known.maxOutputTokens,
    editTools: own.edit_tools ?? known.editTools,
    images: own.images ?? known.images,
    efforts: own.efforts ?? known.efforts,
  };
}

/** The effort that the model takes which is nearest to the one asked for. Thinking is turned off only on request. */
export function nearestEffort({ efforts }: ModelTraits, asked?: ReasoningEffort): ReasoningEffort | undefined {
  if (!asked || !efforts || efforts.includes(asked)) return asked;
  const distance = (effort: ReasoningEffort) =>
    Math.abs(reasoningEfforts.indexOf(effort) - reasoningEfforts.indexOf(asked));
  return efforts.filter((effort) => effort !== 'none').toSorted((a, b) => distance(a) - distance(b))[0];
}
