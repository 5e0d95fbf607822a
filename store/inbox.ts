import { UsageError } from '../protocol/errors.ts';
import { pawlCommand } from '../protocol/text.ts';
import type { Store } from './store.ts';
import type { TurnTransaction } from './transaction.ts';
import { isLive, type Turn } from './turn.ts';

const MOST_WAITING = 32;
const IDS_KEPT = 100;

const steeringIn = ({ inbox }: Turn) => inbox.filter(({ note }) => !note);

/** Queues a user's message for the turn's next sampling. The same `id` is taken once. */
export function steerTurn(store: Store, turnId: string, { id, text }: { id: string; text: string }): Promise<void> {
  return store.update(turnId, ({ turn }) => {
    if (turn.steerIds.includes(id)) return;
    if (!isLive(turn))
      throw new UsageError(
        `Turn ${turnId} has ended. Send the message with: ${pawlCommand('resume', turnId)}`,
        'conflict',
      );
    if (steeringIn(turn).length >= MOST_WAITING) {
      throw new UsageError(
        `Turn ${turnId} already has ${MOST_WAITING} messages that the model has not read.`,
        'conflict',
      );
    }
    turn.inbox.push({ type: 'user', text });
    turn.steerIds = [...turn.steerIds.slice(1 - IDS_KEPT), id];
  });
}

/** Moves what is waiting into the rollout. Only between steps: nothing may come between a call and its output. */
export function deliverInbox(tx: TurnTransaction): void {
  for (const { text } of steeringIn(tx.turn)) tx.emit({ type: 'UserMessage', text });
  tx.append(...tx.turn.inbox.splice(0));
}

/** At a turn's end. Whoever steered was told that the model would read the message. */
export function reportUnread(tx: TurnTransaction): void {
  const { turn } = tx;
  const { length } = steeringIn(turn);
  if (!length) return;
  const fate =
    turn.nextItem === null
      ? 'The turn never began, so they are dropped with its prompt.'
      : 'It will when you resume the thread.';
  tx.emit({ type: 'Warning', message: `The model has not read ${length} steering message(s). ${fate}` });
}

/** Decides that the answer of `step` ends the turn, unless a check has objected or a message has come in. After this none is accepted. */
export function concludeTurn(store: Store, turnId: string, step: number): Promise<boolean> {
  return store.update(turnId, ({ turn, now }) => {
    if (!isLive(turn)) return true;
    if (turn.step.number !== step || !turn.step.result?.answered || steeringIn(turn).length) return false;
    turn.closing = { ending: { type: 'answered' }, at: now };
    return true;
  });
}
