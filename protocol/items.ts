import type { Image } from './images.ts';
import { isObject } from './json.ts';

/** Fields that only the provider and model that wrote them understand, kept to be sent back untouched. */
export interface Native {
  origin: string;
  fields: Record<string, unknown>;
}

export interface UserMessage {
  type: 'user';
  text: string;
  images?: Image[];
  /** Set where pawl speaks rather than a person. A `task` note adds to the user's task, and outlasts a compaction. */
  note?: 'environment' | 'task' | 'runtime';
  /** Who steered. */
  by?: string;
}

export interface AgentMessage {
  type: 'assistant';
  text: string;
  native?: Native;
}

export interface Reasoning {
  type: 'reasoning';
  text: string;
  native?: Native;
}

/** A function call has JSON arguments; a freeform one has plain text. */
type PayloadKind = 'function' | 'freeform';

export interface ToolCall {
  type: 'call';
  callId: string;
  tool: string;
  payload: PayloadKind;
  arguments: string;
  /** The output limit ended the arguments early. Such a call never runs. */
  cut?: true;
  native?: Native;
}

export interface ToolOutput {
  type: 'output';
  callId: string;
  payload: PayloadKind;
  text: string;
  images?: Image[];
  success: boolean;
}

export interface ToolSpec {
  name: string;
  description: string;
  parameters: Record<string, unknown>;
  /** The tool's own schema, where `parameters` is a plainer one. It is never sent. */
  accepts?: Record<string, unknown>;
  overlaps: boolean;
  readOnly?: boolean;
  /** It may be offered as a tool that takes plain text. */
  freeform?: true;
}

/** What heads every request, stored as rendered: prompt caches and signatures depend on its exact bytes. */
export interface Prefix {
  type: 'prefix';
  instructions: string;
  tools: ToolSpec[];
}

/** From here on, the native fields of earlier items are no longer sent. */
interface ReasoningDropped {
  type: 'reasoningDropped';
}

/** From here on, a note that says `why` stands for earlier images: all, or those that no response has followed. */
interface ImagesDropped {
  type: 'imagesDropped';
  which: 'all' | 'unseen';
  why: string;
}

/** Something that a request can do without: a field of its body, or a habit of its wire. */
export type Optional =
  | 'reasoning'
  | 'reasoning.summary'
  | 'reasoning_effort'
  | 'reasoning_content'
  | 'thinking'
  | 'thinking.display'
  | 'output_config'
  | 'cache_control'
  | 'cache_control.ttl'
  | 'prompt_cache_key'
  | 'include'
  | 'store'
  | 'stream_options'
  | 'tool_choice'
  | 'text'
  | 'max_output_tokens'
  | 'max_completion_tokens'
  | 'max_tokens'
  | 'messages without reasoning'
  | 'user messages after results'
  | 'custom tools'
  | 'complex schemas'
  | `tool ${string}`;

/** From here on, requests to the model that refused it do without it. */
interface OptionDropped {
  type: 'optionDropped';
  refuser: string;
  optional: Optional;
}

export type Dropped = ReasoningDropped | ImagesDropped | OptionDropped;

/** How many tokens the conversation has up to here, by the provider's count. */
interface ContextSize {
  type: 'contextSize';
  tokens: number;
}

/** From here on the model sees `items` in place of all that came before. */
interface Compaction {
  type: 'compaction';
  items: UserMessage[];
  /** With it, nothing before this entry has to be read. The first release wrote none. */
  carried?: Carried;
}

/** What still holds of a rollout after a compaction, beside its items. */
export interface Carried {
  prefix?: Prefix;
  refused: { refuser: string; optional: Optional }[];
  callIds: string[];
}

export type ModelItem = AgentMessage | Reasoning | ToolCall;
export type PromptItem = UserMessage | ModelItem | ToolOutput;

/** One entry of a thread's rollout. Entries are never edited. */
export type Item = PromptItem | Prefix | Dropped | ContextSize | Compaction;

export const runtimeNote = (text: string): UserMessage => ({ type: 'user', text, note: 'runtime' });

type Call = Pick<ToolCall, 'tool' | 'payload' | 'arguments'>;

/** Above any real schema. JSON.stringify overflows the stack on far deeper values than this. */
const MAX_JSON_DEPTH = 128;

export function isTooDeep(value: unknown, depth = MAX_JSON_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((field) => isTooDeep(field, depth - 1));
}

/** The object that `text` spells, or undefined. */
export function parseJsonObject(text: string): Record<string, unknown> | undefined {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return undefined;
  }
  return isObject(value) && !isTooDeep(value) ? value : undefined;
}

/** A call's arguments as an object, or undefined where they are not one. Models send none at all as ''. */
export function inputOf(call: Call): Record<string, unknown> | undefined {
  return call.payload === 'freeform' ? { input: call.arguments } : parseJsonObject(call.arguments.trim() || '{}');
}
