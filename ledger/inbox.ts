import { UsageError } from '../protocol/errors.ts';
import type { UserMessage } from '../protocol/items.ts';
import { pawlCommand } from '../protocol/text.ts';
import type { Ledger, TurnTransaction } from './ledger.ts';
import { isLive, type Turn } from './turn.ts';

const MOST_WAITING = 32;
const IDS_KEPT = 100;

/** The messages of people that the model has not read. */
export const steeringIn = ({ inbox }: Turn) => inbox.messages.filter(({ note }) => !note);

/** Queues a user's message for the turn's next sampling. The same `id` is taken once. */
export function steerTurn(
  ledger: Ledger,
  turnId: string,
  { id, text, by }: { id: string; text: string; by?: string },
): Promise<void> {
  return ledger.update(turnId, (tx) => {
    const inbox = tx.edit('inbox');
    if (inbox.steerIds.includes(id)) return;
    if (!isLive(tx.turn)) {
      throw new UsageError(
        `Turn ${turnId} has ended. Send the message with: ${pawlCommand('resume', turnId)}`,
        'conflict',
      );
    }
    if (steeringIn(tx.turn).length >= MOST_WAITING) {
      throw new UsageError(
        `Turn ${turnId} already has ${MOST_WAITING} messages that the model has not read.`,
        'conflict',
      );
    }
    queueMessage(tx, { type: 'user', text, by });
    inbox.steerIds = [...inbox.steerIds.slice(1 - IDS_KEPT), id];
  });
}

export function queueMessage(tx: TurnTransaction, ...messages: UserMessage[]): void {
  tx.edit('inbox').messages = [...tx.turn.inbox.messages, ...messages];
}

/** Moves what is waiting into the rollout. Only between steps: nothing may come between a call and its output. */
export function deliverInbox(tx: TurnTransaction): void {
  for (const { text, by } of steeringIn(tx.turn)) tx.emit({ type: 'UserMessage', text, by });
  tx.append(...tx.turn.inbox.messages);
  tx.edit('inbox').messages = [];
}

/** Leaves what is waiting for the thread's next turn. Whoever steered was told that the model would read it. */
export function closeInbox(tx: TurnTransaction): void {
  const { length } = steeringIn(tx.turn);
  const hasBegun = tx.turn.timeline.nextItem !== null;
  const fate = hasBegun
    ? 'It will when you resume the thread.'
    : 'The turn never began, so they are dropped with its prompt.';
  if (length) tx.emit({ type: 'Warning', message: `The model has not read ${length} steering message(s). ${fate}` });
  if (hasBegun) tx.append(...tx.turn.inbox.messages);
  tx.edit('inbox').messages = [];
}
