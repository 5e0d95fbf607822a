/** Fields that only the provider and model that wrote them understand, kept to be sent back untouched. */
export interface Native {
  origin: string;
  fields: Record<string, unknown>;
}

export interface UserMessage {
  type: 'user';
  text: string;
  /** Set where pawl speaks rather than a person. */
  note?: 'environment' | 'runtime';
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
  success: boolean;
}

export interface ToolSpec {
  name: string;
  description: string;
  parameters: Record<string, unknown>;
  overlaps: boolean;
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

export type ModelItem = AgentMessage | Reasoning | ToolCall;
export type PromptItem = UserMessage | ModelItem | ToolOutput;

/** One entry of a thread's rollout. Entries are never edited. */
export type Item = PromptItem | Prefix | ReasoningDropped;

export const runtimeNote = (text: string): UserMessage => ({ type: 'user', text, note: 'runtime' });
