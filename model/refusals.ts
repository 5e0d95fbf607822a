// No stored item may doom a thread: what a provider refuses, and pawl can do without, is dropped for good.

import { isDeepStrictEqual } from 'node:util';
import type { Dropped, Optional } from '../protocol/items.ts';
import { cutMiddle } from '../protocol/text.ts';
import { estimateTokens, portable } from './conversation.ts';
import type { ApiError } from './errors.ts';
import { withPlainSchemas } from './schemas.ts';
import type { Prompt, Wire } from './wires/wire.ts';

const QUOTE_BYTES = 400;

const ABOUT_IMAGES = /image|(?<![a-z])vision|multi-?modal|pixel|content.{0,40}(must|should) be a (valid )?string/i;
const ABOUT_REASONING =
  /signature|encrypted.(content|reasoning)|`?(redacted_)?thinking`? blocks?|type 'reasoning'|'reasoning' item|\brs_\w/i;
const ABOUT_SCHEMA = /schema|function.{0,40}parameters/i;

const OUTPUT_LIMITS = ['max_tokens', 'max_completion_tokens', 'max_output_tokens'] as const;

/** The narrower of two that overlap comes first. */
const optionals: [Optional, RegExp][] = [
  ['messages without reasoning', /reasoning_content.{0,60}(missing|passed back)|missing.{0,20}reasoning_content/i],
  ['user messages after results', /role 'user' after role 'tool'/i],
  ['reasoning_content', /(reasoning_content|messages.{0,60}reasoning).{0,80}(unsupported|not (permitted|allowed))/i],
  ['reasoning.summary', /reasoning.summar/i],
  ['reasoning', /effort|'reasoning'|: reasoning\b|does not support (thinking|reasoning)/i],
  ['reasoning_effort', /effort|does not support (thinking|reasoning)/i],
  ['thinking.display', /display/],
  ['output_config', /output_config|effort/],
  ['thinking', /thinking/],
  ['cache_control.ttl', /\bttl\b/],
  ['cache_control', /cach(e_control|ing)/],
  ['prompt_cache_key', /prompt_cache_key/],
  ['include', /\binclude\b|encrypted content is not supported/i],
  ['store', /\bstore\b/],
  ['stream_options', /stream_options|include_usage/],
  ['tool_choice', /tool.choice/],
  ['text', /text\.format|response_format|json_schema/],
  ['max_output_tokens', /max_output_tokens/],
  ['max_completion_tokens', /max_completion_tokens/],
  ['max_tokens', /max_tokens/],
  ['custom tools', /\bcustom\b|tools?\b.{0,40}type|type.{0,20}tool/i],
];

interface Refused {
  wire: Wire;
  prompt: Prompt;
  /** Whose refusal it is. */
  refuser: string;
  error: ApiError;
}

interface Cure {
  dropped: Dropped;
  warning: string;
}

/** What to leave out so that the request may be accepted. The next request then always differs from this one. */
export function cureFor({ wire, prompt, refuser, error }: Refused): Cure | undefined {
  const words = [error.message, error.param, ...error.codes].join(' ');
  const quote = cutMiddle(error.message, QUOTE_BYTES);
  const cure = (dropped: Dropped, what: string) => ({ dropped, warning: `${what} ${quote}` });
  const bodyOf = (changes: Partial<Prompt>) => wire.body(withPlainSchemas({ ...prompt, ...changes }).prompt);
  const differs = (changes: Partial<Prompt>) => !isDeepStrictEqual(bodyOf(changes), bodyOf({}));
  const dropFirstOf = (candidates: Optional[]) => {
    const optional = candidates.find((name) => differs({ omits: [...(prompt.omits ?? []), name] }));
    const what = `The provider refused ${optional}, so the thread's requests to this model change to suit it.`;
    return optional && cure({ type: 'optionDropped', refuser, optional }, what);
  };

  if (error.kind === 'ContextWindowExceeded') return dropFirstOf(crowdingLimits(prompt, bodyOf({}), words));
  if (error.kind !== 'InvalidRequest' && error.kind !== 'InvalidImageRequest') return undefined;

  const images = imagesToDrop(prompt, error, words);
  if (images) {
    const dropped = { type: 'imagesDropped', which: images, why: quote } as const;
    return cure(dropped, 'The provider refused an image, so the thread goes on without it.');
  }
  const isAboutReasoning = ABOUT_REASONING.test(words) && !/not supported with this model/.test(words);
  if (isAboutReasoning && differs({ items: prompt.items.flatMap(portable) })) {
    const what = 'The provider could not read its earlier reasoning, so the thread goes on without it.';
    return cure({ type: 'reasoningDropped' }, what);
  }

  const aboutTools = ABOUT_SCHEMA.test(words) ? toolCures(prompt, words) : [];
  return dropFirstOf([...aboutTools, ...optionals.flatMap(([name, pattern]) => (pattern.test(words) ? name : []))]);
}

/** Some servers count the output limit against the window. Where it is larger than the prompt, it is what must shrink. */
function crowdingLimits({ instructions, tools, items }: Prompt, body: object, words: string): Optional[] {
  const promptTokens = estimateTokens({ type: 'user', text: instructions + JSON.stringify(tools) }, ...items);
  const fields = new Map<string, unknown>(Object.entries(body));
  return OUTPUT_LIMITS.filter((name) => {
    const limit = Number(fields.get(name));
    // The window is in the message too, and may be the same number.
    const blamed = String.raw`\b${limit} (in the (completion|output)|output tokens)|too large: ${limit}\b|\+ ${limit} >`;
    return limit > promptTokens && new RegExp(blamed).test(words);
  });
}

/** An image that the provider has accepted before is spared at first, unless it is the sum that is too much. */
function imagesToDrop({ items, model, tools }: Prompt, error: ApiError, words: string): 'unseen' | 'all' | undefined {
  const isTooLarge = isOverSize(error);
  // An error that names `view_image`, or a model such as `llama3.2-vision`, is not thereby about an image.
  const names = [model, ...tools.map(({ name }) => name)].filter((name) => /[-_]/.test(name));
  const rest = names.reduce((text, name) => text.replaceAll(name, ''), words);
  if (!isTooLarge && error.kind !== 'InvalidImageRequest' && !ABOUT_IMAGES.test(rest)) return undefined;
  const lastImage = items.findLastIndex(
    (item) => (item.type === 'user' || item.type === 'output') && item.images?.length,
  );
  if (lastImage < 0) return undefined;
  const isUnseen = items.slice(lastImage).every(({ type }) => type === 'user' || type === 'output');
  return isUnseen && !isTooLarge ? 'unseen' : 'all';
}

export const isOverSize = ({ codes, details }: ApiError) =>
  details.httpStatus === 413 || codes.includes('request_too_large');

/** First every schema is made plain. A tool that is refused even then is left out. */
function toolCures(prompt: Prompt, words: string): Optional[] {
  const { tools } = withPlainSchemas(prompt).prompt;
  const position = Number(/\btools[.[](\d+)/.exec(words)?.[1]);
  const named = tools.find(({ name }) => words.includes(`'${name}'`)) ?? tools[position];
  return ['complex schemas', ...(named ? [`tool ${named.name}` as const] : [])];
}
