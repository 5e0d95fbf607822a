import { turnError } from '../../protocol/errors.ts';
import { runtimeNote, type ModelItem } from '../../protocol/items.ts';
import { violationOf } from '../../protocol/output-schema.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import type { TurnTransaction } from '../../store/index.ts';

const MOST_REPAIRS = 2;

/** Accepts a final answer, or sends one that breaks the output schema back to the model. */
export function judgeAnswer(tx: TurnTransaction, items: ModelItem[]): Pick<Sampled, 'answered' | 'error'> {
  const { turn } = tx;
  const schema = turn.settings?.outputSchema;
  const violation = schema && violationOf(schema, items.findLast((item) => item.type === 'assistant')?.text ?? '');
  if (!violation) return { answered: true };
  if (turn.answerRepairs++ >= MOST_REPAIRS) {
    const message = `The answer still breaks the output schema after ${MOST_REPAIRS} repairs: ${violation} Resume the turn, or loosen the schema.`;
    return { error: turnError('CheckFailed', message) };
  }
  tx.emit({ type: 'Warning', message: `The answer breaks the output schema, and was sent back: ${violation}` });
  tx.append(
    runtimeNote(
      `Your answer does not fit the required JSON Schema: ${violation}\nSend the corrected JSON, and nothing else.`,
    ),
  );
  return {};
}
