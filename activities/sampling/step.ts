import { isRetryable, turnError, type TurnError } from '../../protocol/errors.ts';
import { addUsage, noUsage } from '../../protocol/events.ts';
import { runtimeNote } from '../../protocol/items.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import { enterCalls } from '../../store/ledger.ts';
import type { TurnTransaction } from '../../store/transaction.ts';
import { isLive, type Turn } from '../../store/turn.ts';
import { TurnStopped } from '../failures.ts';
import { previewOf } from '../tools/preview.ts';
import type { Conversation } from './conversation.ts';
import { factsOf } from './facts.ts';
import type { Reply } from './model-client.ts';
import { judge } from './retry.ts';

/** One try at one step. */
export interface Attempt {
  turnId: string;
  step: number;
  /** Unique to this try. */
  token: string;
  /** From 1, counted since a response last completed. */
  number: number;
  maxRetries: number;
}

/** Either the step is over, or it fails: for good, or until the retry that is due in `delayMs`. */
export type Recorded = { sampled: Sampled } | { error: TurnError; delayMs?: number };

const CUT_NOTE = 'Your last response hit the output limit and was cut off. Continue, in smaller pieces.';
const BREAK_NOTE = 'The connection broke before your last response was complete. Continue from where it stopped.';
const DROP_WARNING = 'The provider could not read its earlier reasoning, so the turn goes on without it.';

export const ownsStep = (turn: Turn, { token }: Attempt) => turn.status === 'running' && turn.step.sampler === token;

/** What the store already knows of a step. An earlier step than the latest has nothing left to do. */
export function knownResult({ step }: Turn, number: number): Sampled | undefined {
  if (number < step.number) return { step: step.number - 1, calls: [] };
  return (number === step.number && step.result) || undefined;
}

/** Makes this attempt the only one whose writes count. */
export function takeStep(tx: TurnTransaction, attempt: Attempt): void {
  const { turn } = tx;
  if (turn.step.sampler && turn.step.sampler !== attempt.token) {
    tx.alert();
    // Temporal keeps no event of a retried attempt, and a dead worker wrote none.
    const error = turnError('WorkerLost', 'The worker that was sampling died or fell silent.');
    if (attempt.number > 1) announceRetry(tx, { ...attempt, number: attempt.number - 1 }, error, 0);
  }
  turn.step = { number: attempt.step, sampler: attempt.token, result: null };
  tx.append(...turn.inbox.splice(0));
  tx.waitOn('model');
}

function announceRetry(tx: TurnTransaction, { number, maxRetries }: Attempt, error: TurnError, delayMs: number): void {
  const message = `Reconnecting... ${number}/${maxRetries}`;
  tx.emit({ type: 'StreamError', message, attempt: number, maxRetries, delayMs, error });
}

export interface Outcome {
  reply: Reply;
  conversation: Conversation;
  /** Whether the request carried earlier reasoning. */
  sentReasoning: boolean;
  durationMs: number;
  contextWindow: number;
}

/** Records what a request brought, and decides what follows from it. */
export async function recordStep(tx: TurnTransaction, attempt: Attempt, outcome: Outcome): Promise<Recorded> {
  const { turn } = tx;
  const { step, number, maxRetries } = attempt;
  const { reply, durationMs, contextWindow } = outcome;
  const unspent = { step: step - 1, calls: [], unfinished: { spent: number - 1, delayMs: 0 } };
  if (!isLive(turn)) throw new TurnStopped();
  if (!ownsStep(turn, attempt)) return { sampled: knownResult(turn, step) ?? unspent };
  turn.step.sampler = null;
  tx.waitOn('worker');
  const finish = (sampled: Sampled) => ({ sampled: (turn.step.result = sampled) });

  // The worker is draining. That is no failure, so another one samples with the same budget.
  if (reply.type === 'interrupted') return { sampled: unspent };

  if (reply.type === 'completed') {
    const { usage: last, cut } = reply.completion;
    const { calls, fingerprints } = await recordItems(tx, step, outcome);
    turn.callsSinceBreak = [];
    turn.usage = addUsage(turn.usage, last);
    tx.emit({ type: 'TokenCount', usage: turn.usage, last, durationMs, contextWindow });
    if (cut && !calls.length) tx.append(runtimeNote(CUT_NOTE));
    return finish({ step, calls, ...(!cut && !calls.length && !fingerprints.length && { answered: true }) });
  }

  // A different request, so it spends no budget. It carries no reasoning, so it cannot come back here.
  if (outcome.sentReasoning && reply.error.codes.includes('invalid_encrypted_content')) {
    tx.append({ type: 'reasoningDropped' });
    tx.emit({ type: 'Warning', message: DROP_WARNING });
    return { sampled: unspent };
  }

  const { error, delayMs } = judge(reply.error, number, maxRetries);
  if (error.kind === 'ContextWindowExceeded') {
    tx.emit({
      type: 'TokenCount',
      usage: turn.usage,
      last: { ...noUsage, inputTokens: contextWindow },
      durationMs,
      contextWindow,
    });
  }
  // Only a break leaves facts behind. What came before a refusal is not acted on.
  if (!isRetryable(reply.error.kind)) return { error };

  const { items, calls, fingerprints } = await recordItems(tx, step, outcome);
  turn.callsSinceBreak.push(...fingerprints);
  if (items.length && !calls.length) tx.append(runtimeNote(BREAK_NOTE));
  if (delayMs === undefined) return calls.length ? finish({ step, calls, error }) : { error };
  announceRetry(tx, attempt, error, delayMs);
  if (calls.length) return finish({ step, calls, unfinished: { spent: number, delayMs } });
  tx.waitOn('provider');
  return { error, delayMs };
}

async function recordItems(tx: TurnTransaction, step: number, { reply, conversation }: Outcome) {
  const { callsSinceBreak } = tx.turn;
  const facts = factsOf(reply.items, { hasCall: (id) => conversation.hasCall(id), callsSinceBreak });
  tx.append(...facts.items);
  for (const item of facts.items) {
    if (item.type === 'assistant') tx.emit({ type: 'AgentMessage', text: item.text });
    if (item.type === 'reasoning' && item.text.trim()) tx.emit({ type: 'Reasoning', text: item.text });
  }
  await enterCalls(tx, step, facts.calls);
  if (facts.calls.length) tx.waitOn('host');
  const tools = conversation.prefix?.tools ?? [];
  const calls = facts.calls.map((call) => previewOf(JSON.parse(tx.encode(call)) as typeof call, tools));
  return { ...facts, calls };
}
