import type { ErrorKind } from '../protocol/errors.ts';

type Wording = [who: string, source: string, RegExp];

const LITELLM = "LiteLLM's mapping of exceptions";
const PI = "pi-ai's list of overflows";

/** How providers say that a prompt is too long, where they give no code for it. */
const overflows: Wording[] = [
  ['OpenAI', PI, /exceeds the context window/i],
  ['OpenAI', LITELLM, /input tokens exceed the configured limit/i],
  ['OpenAI, vLLM, OpenRouter, DeepSeek', LITELLM, /maximum context (length|limit)( is| of)? \d/i],
  ['Anthropic', LITELLM, /prompt is too long|exceed context limit/i],
  ['Bedrock', LITELLM, /input is too long|too many input tokens|prompt tokens \(\d+\) exceed model maximum/i],
  ['xAI', PI, /maximum prompt length is/i],
  ['Groq, Cerebras', PI, /reduce the length of the messages/i],
  ['Together', LITELLM, /longer than the model'?s context length|`inputs` tokens \+ `max_new_tokens` must be/i],
  ['Mistral', PI, /too large for model with \d+ maximum context length/i],
  ['Ollama', PI, /prompt too long|input length exceeds (the|maximum) context length/i],
  ['LiteLLM', 'its exception of this name', /ContextWindowExceededError/],
  ['vLLM', 'its checks of a prompt', /longer than the maximum model length|context length is only \d/i],
  ['newer vLLM, SGLang', LITELLM, /exceeds (the )?model'?s maximum context length|maximum context length is/i],
  ['llama.cpp', LITELLM, /exceeds the available context size|context size has been exceeded/i],
  ['LM Studio', PI, /greater than the context length/i],
  ['Gemini', LITELLM, /exceeds the maximum number of tokens/i],
  ['Alibaba', 'its list of error codes', /range of input length should be/i],
  ['GitHub Copilot', PI, /prompt token count of [\d,]+ exceeds the limit/i],
  ['Z.ai', "other clients' lists of overflows", /prompt exceeds max length/i],
  ['Moonshot, MiniMax', PI, /exceeded model token limit|context window exceeds limit/i],
];

const others: [ErrorKind, who: string, RegExp][] = [
  ['QuotaExceeded', 'Anthropic', /credit balance is too low|reached your specified (workspace )?API usage limits/i],
  ['Unauthorized', 'Gemini, in a 400', /API key (not valid|expired)/i],
  // These come with a 500, which would be retried.
  ['InvalidImageRequest', 'llama.cpp', /image input is not supported|failed to load image/i],
  ['InvalidImageRequest', 'Ollama', /missing data required for image input/i],
];

/** The kind of an error that has no code of its own. */
export function kindByWording(message: string): ErrorKind | undefined {
  if (overflows.some(([, , pattern]) => pattern.test(message))) return 'ContextWindowExceeded';
  return others.find(([, , pattern]) => pattern.test(message))?.[0];
}

/** Ollama cuts a long prompt from its start, and the model's template then misses the task (ollama/ollama#18107). */
export const isPromptCut = (message: string) => /no user query found in messages/i.test(message);

/** The limit of tokens a minute, where OpenAI, Azure or Groq says that one request is over it. No wait cures that. */
export function limitBelowRequest(message: string): number | undefined {
  const numberAfter = (word: RegExp) => Number(word.exec(message)?.[1]?.replaceAll(',', ''));
  const limit = numberAfter(/\blimit:? (\d[\d,]*)/i);
  return /token/i.test(message) && numberAfter(/\brequested:? ~?(\d[\d,]*)/i) > limit ? limit : undefined;
}
