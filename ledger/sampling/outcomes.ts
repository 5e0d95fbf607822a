import { turnError, type TurnError } from '../../protocol/errors.ts';
import { runtimeNote, type ModelItem } from '../../protocol/items.ts';
import { violationOf } from '../../protocol/output-schema.ts';
import type { Attempt, ModelOutput, StepOutcome } from '../../protocol/sampling.ts';
import type { CallPreview, Sampled } from '../../protocol/workflow.ts';
import { enterChecks } from '../calls/internal.ts';
import { enterModelCalls, type TraitsOf } from '../calls/rows.ts';
import type { Ledger, TurnTransaction } from '../ledger.ts';
import { assertLive } from '../turn.ts';
import { recordTokens } from './budget.ts';
import { announceRetry, ownsStep, recordedResult } from './steps.ts';

const MOST_ANSWER_REPAIRS = 2;
const WHOLE_ANSWER = 'Only your last message is taken as the answer, so it must be complete by itself.';
const CUT_NOTE = `Your last response hit the output limit and was cut off. Continue, in smaller pieces. ${WHOLE_ANSWER}`;
const BREAK_NOTE = `The connection broke before your last response was complete. Continue from where it stopped. ${WHOLE_ANSWER}`;
const CUT_SUMMARY_WARNING =
  "The summary of the conversation hit the output limit. Raise the provider's max_output_tokens.";
const MOST_EMPTY_RESPONSES = 3;
const EMPTY_NOTE = 'Your last response had no answer and no tool call. Go on with the task, or give your final report.';
const ALL_THINKING_NOTE =
  'Your last response hit the output limit before it had an answer or a tool call. Think less, and take one small step.';

/** Either the activity is over, or it fails: for good, or until the retry that is due in `delayMs`. */
type StepResult = { type: 'sampled'; sampled: Sampled } | { type: 'failed'; error: TurnError; delayMs?: number };

/** Records what came of a request, and says what follows from it. Only the attempt that owns the step writes. */
export function recordStep(
  ledger: Ledger,
  attempt: Attempt,
  outcome: StepOutcome,
  traitsOf: TraitsOf,
): Promise<StepResult> {
  return ledger.update(attempt.turnId, async (tx) => {
    assertLive(tx.turn);
    if (!ownsStep(tx.turn, attempt)) {
      const sampled = recordedResult(tx.turn, attempt.step);
      return sampled ? { type: 'sampled', sampled } : askAgain(attempt);
    }
    const sampling = tx.edit('sampling');
    sampling.step = { ...sampling.step, sampler: null };
    tx.waitOn('worker');
    const calls = outcome.output ? await recordOutput(tx, attempt.step, outcome.output, traitsOf) : [];
    if (outcome.tokens) await recordTokens(tx, outcome.tokens);
    for (const warning of outcome.warnings ?? []) tx.warnOnce(warning);
    return applyOutcome(tx, attempt, outcome, calls);
  });
}

function recordOutput(tx: TurnTransaction, step: number, { items, calls }: ModelOutput, traitsOf: TraitsOf) {
  tx.append(...items);
  for (const item of items) {
    if (item.type === 'assistant') tx.emit({ type: 'AgentMessage', text: item.text });
    if (item.type === 'reasoning' && item.text.trim()) tx.emit({ type: 'Reasoning', text: item.text });
  }
  return enterModelCalls(tx, step, calls, traitsOf);
}

async function applyOutcome(
  tx: TurnTransaction,
  attempt: Attempt,
  outcome: StepOutcome,
  calls: CallPreview[],
): Promise<StepResult> {
  const { step } = attempt;
  const sampling = tx.edit('sampling');
  switch (outcome.type) {
    case 'completed': {
      const { output, cut, contextTokens, isWindowFull } = outcome;
      sampling.callsSinceBreak = [];
      if (contextTokens) tx.append({ type: 'contextSize', tokens: contextTokens });
      if (!isWindowFull) sampling.compaction = { ...sampling.compaction, inARow: 0 };
      if (!output.items.length && !output.fingerprints.length)
        return finish(tx, { step, calls, ...noteEmpty(tx, cut) });
      sampling.emptyResponses = 0;
      if (cut && !calls.length) tx.append(runtimeNote(CUT_NOTE));
      const verdict = cut || calls.length || output.fingerprints.length ? {} : judgeAnswer(tx, output.items);
      return finish(tx, { step, calls: verdict.answered ? await enterChecks(tx, step) : calls, ...verdict });
    }
    case 'compacted': {
      const { items, carried, tokensBefore, tokensAfter } = outcome;
      if (outcome.cut) tx.emit({ type: 'Warning', message: CUT_SUMMARY_WARNING });
      tx.append({ type: 'compaction', items, carried });
      tx.emit({ type: 'ContextCompacted', tokensBefore, tokensAfter });
      sampling.compaction = { ...sampling.compaction, inARow: sampling.compaction.inARow + 1, limit: null };
      return { type: 'sampled', sampled: { step: step - 1, calls: [] } };
    }
    case 'broken': {
      const { error, delayMs, transport } = outcome;
      noteBreak(tx, outcome.output);
      if (delayMs === undefined) return calls.length ? finish(tx, { step, calls, error }) : { type: 'failed', error };
      announceRetry(tx, attempt, { error, delayMs, transport });
      if (calls.length) return finish(tx, { step, calls, unfinished: { spent: attempt.number, delayMs } });
      tx.waitOn('provider');
      return { type: 'failed', error, delayMs };
    }
    case 'fellBack': {
      noteBreak(tx, outcome.output);
      sampling.hasFallenBack = true;
      tx.emit({
        type: 'Warning',
        message: `Falling back from WebSocket to HTTP for the rest of the turn. ${outcome.cause}`,
      });
      const fresh = { calls, fellBack: true, unfinished: { spent: 0, delayMs: outcome.delayMs } } as const;
      return calls.length ? finish(tx, { step, ...fresh }) : { type: 'sampled', sampled: { step: step - 1, ...fresh } };
    }
    case 'dropped':
      tx.append(outcome.dropped);
      tx.emit({ type: 'Warning', message: outcome.warning });
      return askAgain(attempt);
    case 'summaryEvaded':
      sampling.compaction = { ...sampling.compaction, forbidsCalls: true };
      return askAgain(attempt);
    case 'overflowed':
      if (outcome.limit) sampling.compaction = { ...sampling.compaction, limit: outcome.limit };
      tx.append({ type: 'contextSize', tokens: outcome.contextTokens });
      return outcome.error ? { type: 'failed', error: outcome.error } : askAgain(attempt);
    case 'summaryOverflowed':
      sampling.compaction = { ...sampling.compaction, limit: outcome.limit };
      return outcome.error ? { type: 'failed', error: outcome.error } : askAgain(attempt);
    case 'interrupted':
      return askAgain(attempt);
    case 'refused':
      return { type: 'failed', error: outcome.error };
  }
}

/** The same step is asked for again, with another request or on another worker. That is no retry, and spends nothing. */
const askAgain = ({ step, number }: Attempt): StepResult => ({
  type: 'sampled',
  sampled: { step: step - 1, calls: [], unfinished: { spent: number - 1, delayMs: 0 } },
});

function finish(tx: TurnTransaction, sampled: Sampled): StepResult {
  const sampling = tx.edit('sampling');
  const result = { ...sampled, tokens: sampling.usage.inputTokens + sampling.usage.outputTokens };
  sampling.step = { ...sampling.step, result };
  return { type: 'sampled', sampled: result };
}

/** What was whole before a break stands, and a call that the retry repeats is the same call. */
function noteBreak(tx: TurnTransaction, { items, calls, fingerprints }: ModelOutput): void {
  tx.edit('sampling').callsSinceBreak.push(...fingerprints);
  if (items.length && !calls.length) tx.append(runtimeNote(BREAK_NOTE));
}

/** A whole response with no answer and no call is no success. The model is asked twice to go on. */
function noteEmpty(tx: TurnTransaction, cut: boolean): Pick<Sampled, 'error'> {
  if (++tx.edit('sampling').emptyResponses < MOST_EMPTY_RESPONSES) {
    tx.append(runtimeNote(cut ? ALL_THINKING_NOTE : EMPTY_NOTE));
    tx.warnOnce('The model gave a response with no answer and no call, and was asked to go on.');
    return {};
  }
  const advice = cut
    ? "Its thinking used up the output limit: lower --reasoning-effort, or raise the provider's max_output_tokens."
    : 'Try another model, or check that the server parses tool calls with pawl doctor --provider.';
  const message = `The model gave ${MOST_EMPTY_RESPONSES} responses in a row with no answer and no call. ${advice}`;
  return { error: turnError('EmptyResponse', message) };
}

/** Accepts a final answer, or sends one that breaks the output schema back to the model. */
function judgeAnswer(tx: TurnTransaction, items: ModelItem[]): Pick<Sampled, 'answered' | 'error'> {
  const schema = tx.turn.lifecycle.settings?.outputSchema;
  const violation = schema && violationOf(schema, items.findLast((item) => item.type === 'assistant')?.text ?? '');
  if (!violation) return { answered: true };
  if (tx.edit('sampling').answerRepairs++ >= MOST_ANSWER_REPAIRS) {
    const message = `The answer still breaks the output schema after ${MOST_ANSWER_REPAIRS} repairs: ${violation} Resume the turn, or loosen the schema.`;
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
