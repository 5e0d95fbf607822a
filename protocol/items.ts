import type { Image } from './images.ts';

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
export type PayloadKind = 'function' | 'freeform';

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
  overlaps: boolean;
  readOnly?: boolean;
}

/** What heads every request, stored as rendered: prompt caches and signatures depend on its exact bytes. */
export interface Prefix {
  type: 'prefix';
  instructions: string;
  tools: ToolSpec[];
}

/** From here on, the native fields of earlier items are no longer sent. */
export interface ReasoningDropped {
  type: 'reasoningDropped';
}

/** How many tokens the conversation has up to here, by the provider's count. */
export interface ContextSize {
  type: 'contextSize';
  tokens: number;
}

/** From here on the model sees `items` in place of all that came before. */
export interface Compaction {
  type: 'compaction';
  items: UserMessage[];
}

export type ModelItem = AgentMessage | Reasoning | ToolCall;
export type PromptItem = UserMessage | ModelItem | ToolOutput;

/** One entry of a thread's rollout. Entries are never edited. */
export type Item = PromptItem | Prefix | ReasoningDropped | ContextSize | Compaction;

export const runtimeNote = (text: string): UserMessage => ({ type: 'user', text, note: 'runtime' });
