import { createHash } from 'node:crypto';
import type { Image } from '../../protocol/images.ts';
import type { ModelItem, PromptItem, ToolOutput, UserMessage } from '../../protocol/items.ts';
import type { Prompt } from './wire.ts';

const MAX_NAME_LENGTH = 64;

/** The same name always gives the same result, so a prompt's prefix never changes. */
export function portableName(name: string, maxLength: number): string {
  if (name.length <= maxLength && /^[\w-]+$/.test(name)) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 12);
  return `${name.replace(/[^\w-]/g, '_').slice(0, maxLength - hash.length - 1)}_${hash}`;
}

/** Another provider's call ids, and tool names that a model made up, may be ones that this provider refuses. */
export function portableItems({ items, tools }: Prompt, maxIdLength: number): PromptItem[] {
  const ownIds = new Set(items.flatMap((item) => (item.type === 'call' && item.native ? item.callId : [])));
  const listed = new Set(tools.map(({ name }) => name));
  return items.map((item) => {
    if (item.type !== 'call' && item.type !== 'output') return item;
    const callId = ownIds.has(item.callId) ? item.callId : portableName(item.callId, maxIdLength);
    if (item.type === 'output' || listed.has(item.tool)) return { ...item, callId };
    return { ...item, callId, tool: portableName(item.tool, MAX_NAME_LENGTH) };
  });
}

/** What the model wrote, and all that it was told before it wrote again. */
export interface Round {
  written: ModelItem[];
  outputs: ToolOutput[];
  messages: UserMessage[];
}

/** For wires whose roles take turns, and whose results must come straight after their calls. */
export function roundsOf(items: PromptItem[]): Round[] {
  const rounds: Round[] = [];
  for (const item of items) {
    let round = rounds.at(-1);
    const isFromModel = item.type !== 'user' && item.type !== 'output';
    if (!round || (isFromModel && round.outputs.length + round.messages.length)) {
      rounds.push((round = { written: [], outputs: [], messages: [] }));
    }
    if (item.type === 'user') round.messages.push(item);
    else if (item.type === 'output') round.outputs.push(item);
    else round.written.push(item);
  }
  return rounds;
}

export const dataUrl = ({ mediaType, data }: Image) => `data:${mediaType};base64,${data}`;
