import { failure } from '../protocol/errors.ts';
import { runtimeNote, type PromptItem, type UserMessage } from '../protocol/items.ts';
import { cutMiddle } from '../protocol/text.ts';
import { estimateTokens, portable, type Conversation } from './conversation.ts';

const FULL_SHARE = 0.9;
const MOST_IN_A_ROW = 3;
/** Older messages of the user are cut short once all of them would take more of the window than this. */
const MESSAGES_SHARE = 0.4;
const CUT_MESSAGE_BYTES = 1024;

const SUMMARY_REQUEST = `The conversation is too long to go on, and will be replaced by a summary that you write now. The user's messages are kept, and nothing else is.
Write it for someone who takes over from you: what is done, what you learned about the code, which files you changed, which commands you ran and what they showed, what failed and why, and what remains, in order. Keep exact paths, names and error messages. Call no tool.`;

const LEFT_OUT = runtimeNote('[Some steps were left out here, because they did not fit. Say so in the summary.]');

export const isFull = (tokens: number, contextWindow: number) => tokens >= contextWindow * FULL_SHARE;

/** Whether the next request must ask for a summary. With no step to fold away, a summary would free nothing. */
export function needsCompaction(conversation: Conversation, inARow: number, contextWindow: number): boolean {
  if (!isFull(conversation.tokens, contextWindow) || !conversation.hasSteps) return false;
  if (inARow < MOST_IN_A_ROW) return true;
  const message = `The context window is still full after ${MOST_IN_A_ROW} compactions in a row. Use a model with a larger window, or start a new thread with less input.`;
  throw failure('ContextWindowExceeded', message);
}

export interface SummaryInput {
  items: PromptItem[];
  /** The estimated size of the steps in it. 0 when there is none left to leave out. */
  stepTokens: number;
}

/** The conversation with a request for its summary, less whole steps until the rest fits `limit` tokens. */
export function summaryInput(items: PromptItem[], limit: number | null): SummaryInput {
  const parts = partsOf(items).map((part) => ({ part, size: part[0]?.type === 'user' ? 0 : estimateTokens(...part) }));
  const room = limit ?? Infinity;
  // A step that is far too large by itself goes first, so that it does not push out all the others.
  const isOversized = (size: number) => size > room * 1.5;
  let stepTokens = parts.reduce((total, { size }) => total + (isOversized(size) ? 0 : size), 0);
  const kept: PromptItem[] = [];
  for (const { part, size } of parts) {
    const isOldest = size > 0 && !isOversized(size) && stepTokens > room && stepTokens > size;
    if (isOldest) stepTokens -= size;
    if (!isOldest && !isOversized(size)) kept.push(...part);
    else if (kept.at(-1) !== LEFT_OUT) kept.push(LEFT_OUT);
  }
  // Signatures cover all earlier messages, so none is valid once a step is gone.
  return {
    items: [...(kept.includes(LEFT_OUT) ? kept.flatMap(portable) : kept), runtimeNote(SUMMARY_REQUEST)],
    stepTokens,
  };
}

/** Single user messages, and steps: a response together with its outputs. */
function partsOf(items: PromptItem[]): PromptItem[][] {
  const parts: PromptItem[][] = [];
  for (const [index, item] of items.entries()) {
    const before = items[index - 1]?.type ?? 'user';
    if (item.type === 'user' || before === 'user' || (before === 'output' && item.type !== 'output')) parts.push([]);
    parts.at(-1)?.push(item);
  }
  return parts;
}

/** The new context: the user's messages, the summary, any budget warning, and what pawl has said since the last step. */
export function compact(conversation: Conversation, summary: string, contextWindow: number, budgetNote?: string) {
  const all = conversation.items;
  const messages = all.filter((item) => item.type === 'user');
  const environment = messages.findLast(({ note }) => note === 'environment');
  const unread = all
    .slice(all.findLastIndex((item) => item.type !== 'user') + 1)
    .filter((item) => item.type === 'user');
  const earlier = messages.filter(
    (message) => !unread.includes(message) && (message === environment || !message.note || message.note === 'task'),
  );
  const items = [
    ...cutToFit(earlier, contextWindow * MESSAGES_SHARE),
    runtimeNote(
      `<summary>\nThe conversation so far was replaced by this summary, which you wrote. Go on from it.\n\n${summary}\n</summary>`,
    ),
    ...(budgetNote && !unread.some(({ text }) => text === budgetNote) ? [runtimeNote(budgetNote)] : []),
    ...unread,
  ];
  const tokensAfter = estimateTokens(...items, ...(conversation.prefix ? [conversation.prefix] : []));
  return { items, carried: conversation.carried, tokensBefore: conversation.tokens, tokensAfter };
}

function cutToFit(messages: UserMessage[], limit: number): UserMessage[] {
  const latest = messages.findLast(({ note }) => !note);
  let tokens = estimateTokens(...messages);
  return messages.map((message) => {
    if (tokens <= limit || message.note || message === latest) return message;
    const cut: UserMessage = { type: 'user', text: cutMiddle(message.text, CUT_MESSAGE_BYTES) };
    tokens += estimateTokens(cut) - estimateTokens(message);
    return cut;
  });
}
