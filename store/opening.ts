import { runtimeNote, type Item } from '../protocol/items.ts';
import { requestOf, turnsOf } from './admission.ts';
import { countItems } from './rollout.ts';
import type { TurnTransaction } from './transaction.ts';
import type { Turn } from './turn.ts';

const SCHEMA_NOTE =
  'For this task, your final message must be one JSON value and nothing else. It must fit this JSON Schema:';
const FRESH_BUDGET_NOTE = 'A new turn begins, with a fresh budget. Earlier budget warnings no longer apply.';
const RESUME_PROMPT = 'Check where things stand in the workspace, then continue the task until it is done.';

/** Makes the turn its thread's only writer, unless an earlier one is still open. Returns the earlier turns. */
export async function takeThread(tx: TurnTransaction): Promise<Turn[]> {
  const { db, turn } = tx;
  const earlier = (await turnsOf(db, turn.threadId)).filter(({ ordinal }) => ordinal < turn.ordinal);
  if (turn.nextItem === null && earlier.every(({ status }) => status !== 'running')) {
    turn.nextItem = await countItems(db, turn.threadId);
    turn.standingAnswers = Object.assign(
      {},
      ...earlier.map(({ standingAnswers }) => standingAnswers),
    ) as Turn['standingAnswers'];
    turn.revision = turn.startRevision = Math.max(0, ...earlier.map(({ revision }) => revision));
  }
  return earlier;
}

/** Emits the first event and records the prompt, after the context that the model should read before it. */
export async function startTurn(tx: TurnTransaction, context: Item[] = []): Promise<void> {
  const { turn } = tx;
  if (turn.started) return;
  turn.started = true;
  const { model = '', provider = '', sandbox = '' } = turn.settings ?? turn.options;
  tx.emit({ type: 'TurnStarted', model, provider, sandbox, workspace: turn.workspace });
  const earlier = await takeThread(tx);
  if (turn.nextItem === null) return;
  const { prompt, images } = await requestOf(tx.db, turn.id);
  // Otherwise the last word on the budget would be that the model must wrap up.
  if (earlier.findLast(({ nextItem }) => nextItem !== null)?.budgetNote) tx.append(runtimeNote(FRESH_BUDGET_NOTE));
  tx.append(...context, prompt ? { type: 'user', text: prompt, images } : { ...runtimeNote(RESUME_PROMPT), images });
  const schema = turn.settings?.outputSchema;
  if (schema) tx.append({ type: 'user', note: 'task', text: `${SCHEMA_NOTE}\n${JSON.stringify(schema)}` });
}
