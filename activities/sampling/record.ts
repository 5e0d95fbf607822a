import {
  compact,
  factsOf,
  isFull,
  judge,
  needsFallback,
  type ApiError,
  type Completion,
  type Conversation,
  type Provider,
  type Reply,
  type SummaryInput,
} from '../../model/index.ts';
import { isRetryable, type TurnError } from '../../protocol/errors.ts';
import { noUsage, type Transport } from '../../protocol/events.ts';
import { runtimeNote } from '../../protocol/items.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import { enterCalls, enterChecks, isLive, type TurnTransaction } from '../../store/index.ts';
import { TurnStopped } from '../failures.ts';
import { previewOf } from '../tools/preview.ts';
import { judgeAnswer } from './answer.ts';
import { countTokens, reportTokens } from './cost.ts';
import { announceRetry, knownResult, ownsStep, type Attempt } from './step.ts';

/** One request, and what it brought. */
export interface Outcome {
  attempt: Attempt;
  reply: Reply;
  conversation: Conversation;
  provider: Provider;
  model: string;
  transport: Transport;
  /** Whether the request carried earlier reasoning. */
  sentReasoning: boolean;
  /** Set if it asked for a summary instead of the step. */
  summary?: SummaryInput;
  durationMs: number;
}

/** Either the activity is over, or it fails: for good, or until the retry that is due in `delayMs`. */
type Recorded = { sampled: Sampled } | { error: TurnError; delayMs?: number };

const WHOLE_ANSWER = 'Only your last message is taken as the answer, so it must be complete by itself.';
const CUT_NOTE = `Your last response hit the output limit and was cut off. Continue, in smaller pieces. ${WHOLE_ANSWER}`;
const BREAK_NOTE = `The connection broke before your last response was complete. Continue from where it stopped. ${WHOLE_ANSWER}`;
const CUT_SUMMARY_NOTE = '[The summary was cut off here. Check the workspace for what it leaves out.]';
const CUT_SUMMARY_WARNING =
  "The summary of the conversation hit the output limit. Raise the provider's max_output_tokens.";
const DROP_WARNING = 'The provider could not read its earlier reasoning, so the turn goes on without it.';

/** The same step is asked for again, with another request or on another worker. That is no retry, and spends nothing. */
const again = ({ step, number }: Attempt): Recorded => ({
  sampled: { step: step - 1, calls: [], unfinished: { spent: number - 1, delayMs: 0 } },
});

function finish({ turn }: TurnTransaction, sampled: Sampled): Recorded {
  turn.step.result = { ...sampled, tokens: turn.usage.inputTokens + turn.usage.outputTokens };
  return { sampled: turn.step.result };
}

/** Records what a request brought, and decides what follows from it. */
export async function recordStep(tx: TurnTransaction, outcome: Outcome): Promise<Recorded> {
  const { turn } = tx;
  const { attempt, reply } = outcome;
  if (!isLive(turn)) throw new TurnStopped();
  if (!ownsStep(turn, attempt)) {
    const sampled = knownResult(turn, attempt.step);
    return sampled ? { sampled } : again(attempt);
  }
  turn.step.sampler = null;
  tx.waitOn('worker');
  if (reply.type === 'interrupted') return again(attempt);
  if (reply.type === 'failed') return recordFailure(tx, outcome, reply.error);
  return outcome.summary ? recordSummary(tx, outcome, reply.completion) : recordResponse(tx, outcome, reply.completion);
}

async function recordResponse(tx: TurnTransaction, outcome: Outcome, { usage, cut }: Completion): Promise<Recorded> {
  const { step } = outcome.attempt;
  const { items, calls, fingerprints } = await recordItems(tx, outcome);
  tx.turn.callsSinceBreak = [];
  await countTokens(tx, outcome, usage);
  const tokens = usage.inputTokens + usage.outputTokens;
  if (usage.inputTokens) tx.append({ type: 'contextSize', tokens });
  if (!isFull(tokens, outcome.provider.context_window)) tx.turn.compaction.inARow = 0;
  if (cut && !calls.length) tx.append(runtimeNote(CUT_NOTE));
  const isFinal = !cut && !calls.length && !fingerprints.length;
  if (tx.turn.parent) (await tx.root()).turn.agentSteps++;
  const verdict = isFinal ? judgeAnswer(tx, items) : {};
  return finish(tx, { step, calls: verdict.answered ? await enterChecks(tx, step) : calls, ...verdict });
}

async function recordSummary(tx: TurnTransaction, outcome: Outcome, { usage, cut }: Completion): Promise<Recorded> {
  const { attempt, reply, conversation, provider } = outcome;
  await countTokens(tx, outcome, usage);
  const summary = reply.items.flatMap((item) => (item.type === 'assistant' ? item.text : [])).join('\n\n');
  if (!summary)
    return recordFailure(tx, outcome, {
      kind: 'Stream',
      message: 'The model wrote no summary',
      codes: [],
      details: {},
    });
  if (cut) tx.emit({ type: 'Warning', message: CUT_SUMMARY_WARNING });
  compact(tx, conversation, cut ? `${summary}\n\n${CUT_SUMMARY_NOTE}` : summary, provider.context_window);
  return { sampled: { step: attempt.step - 1, calls: [] } };
}

async function recordFailure(tx: TurnTransaction, outcome: Outcome, api: ApiError): Promise<Recorded> {
  const { attempt, transport } = outcome;
  const { step, number, maxRetries } = attempt;
  if (askDifferently(tx, outcome, api)) return again(attempt);
  const { error, delayMs } = judge(api, number, maxRetries);
  const fallsBack = transport === 'websocket' && needsFallback(api, delayMs);
  // Only a break leaves facts behind. What came before a refusal is not acted on.
  if (!isRetryable(api.kind) && !fallsBack) return { error };

  const { items, calls, fingerprints } = await recordItems(tx, outcome);
  tx.turn.callsSinceBreak.push(...fingerprints);
  if (items.length && !calls.length) tx.append(runtimeNote(BREAK_NOTE));
  if (fallsBack) {
    tx.turn.hasFallenBack = true;
    tx.emit({
      type: 'Warning',
      message: `Falling back from WebSocket to HTTP for the rest of the turn. ${api.message}`,
    });
    const fresh = { calls, fellBack: true, unfinished: { spent: 0, delayMs: Math.round(api.delayMs ?? 0) } } as const;
    return calls.length ? finish(tx, { step, ...fresh }) : { sampled: { step: step - 1, ...fresh } };
  }
  if (delayMs === undefined) return calls.length ? finish(tx, { step, calls, error }) : { error };
  announceRetry(tx, attempt, { error, delayMs, transport });
  if (calls.length) return finish(tx, { step, calls, unfinished: { spent: number, delayMs } });
  tx.waitOn('provider');
  return { error, delayMs };
}

/** Records what a refusal has taught. True if the next request will differ in a way that may cure it. */
function askDifferently(tx: TurnTransaction, outcome: Outcome, { kind, codes }: ApiError): boolean {
  const { summary, conversation, provider } = outcome;
  if (outcome.sentReasoning && codes.includes('invalid_encrypted_content')) {
    tx.append({ type: 'reasoningDropped' });
    tx.emit({ type: 'Warning', message: DROP_WARNING });
    return true;
  }
  if (kind === 'UsageLimitReached') reportTokens(tx, outcome, noUsage);
  if (kind !== 'ContextWindowExceeded') return false;
  if (summary) {
    tx.turn.compaction.limit = Math.floor(Math.min(summary.stepTokens, tx.turn.compaction.limit ?? Infinity) / 2);
    return summary.stepTokens > 0;
  }
  tx.append({ type: 'contextSize', tokens: provider.context_window });
  reportTokens(tx, outcome, { ...noUsage, inputTokens: provider.context_window });
  return conversation.hasSteps;
}

async function recordItems(tx: TurnTransaction, { attempt, reply, conversation, summary }: Outcome) {
  const { callsSinceBreak } = tx.turn;
  const facts = factsOf(summary ? [] : reply.items, { hasCall: (id) => conversation.hasCall(id), callsSinceBreak });
  tx.append(...facts.items);
  for (const item of facts.items) {
    if (item.type === 'assistant') tx.emit({ type: 'AgentMessage', text: item.text });
    if (item.type === 'reasoning' && item.text.trim()) tx.emit({ type: 'Reasoning', text: item.text });
  }
  const tools = conversation.prefix?.tools ?? [];
  const isReadOnly = (tool: string) => tools.find(({ name }) => name === tool)?.readOnly;
  const holdsKey = (call: { arguments: string }) => tx.holdsKey(call.arguments) || undefined;
  const corrective = tx.turn.hasFailedCall || undefined;
  await enterCalls(
    tx,
    attempt.step,
    facts.calls.map((call) => ({ ...call, readOnly: isReadOnly(call.tool), corrective, redacted: holdsKey(call) })),
  );
  if (facts.calls.length) tx.turn.hasFailedCall = false;
  if (facts.calls.length) tx.waitOn('host');
  const calls = facts.calls.map((call) => previewOf(JSON.parse(tx.encode(call)) as typeof call, tools));
  return { ...facts, calls };
}
