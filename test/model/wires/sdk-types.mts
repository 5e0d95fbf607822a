import type Anthropic from '@anthropic-ai/sdk';
import type OpenAI from 'openai';
import type { anthropicBody } from '../../../model/wires/anthropic.ts';
import type { chatBody } from '../../../model/wires/chat.ts';
import type { responsesBody } from '../../../model/wires/responses.ts';

/** Compiles only if our body fits theirs and has no field at the top that they do not know. */
type Fits<Theirs, Ours extends Theirs & { [Key in Exclude<keyof Ours, keyof Theirs>]: never }> = Ours;

export type Messages = Fits<Anthropic.MessageCreateParamsStreaming, ReturnType<typeof anthropicBody>>;
export type Chat = Fits<OpenAI.ChatCompletionCreateParamsStreaming, ReturnType<typeof chatBody>>;

/** The one exception: a message or reasoning goes back with no id where a gateway gave none or repeated one. */
type WithId<Item> = Item extends { type: 'reasoning' } | { role: 'assistant' } ? Item & { id: string } : Item;
type Body = ReturnType<typeof responsesBody>;
export type Responses = Fits<
  OpenAI.Responses.ResponseCreateParamsStreaming,
  Omit<Body, 'input'> & { input: WithId<Body['input'][number]>[] }
>;
