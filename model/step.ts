import { failure, isRetryable, turnError, type TurnError } from '../protocol/errors.ts';
import { noUsage, type Transport } from '../protocol/events.ts';
import type { TurnSettings } from '../protocol/request.ts';
import type { Attempt, Compacting, StepOutcome } from '../protocol/sampling.ts';
import type { ModelClient } from './client.ts';
import { compact, isFull, needsCompaction, summaryInput, type SummaryInput } from './compaction.ts';
import type { Conversation } from './conversation.ts';
import type { ApiError } from './errors.ts';
import { outputOf } from './output.ts';
import { refuserOf, viewOf } from './prompt.ts';
import type { Provider } from './providers.ts';
import { cureFor, isOverSize } from './refusals.ts';
import { judgeFailure, needsFallback } from './retry.ts';
import { countTokens, tokenReport, type AnsweredRequest } from './usage.ts';
import { wires } from './wires/index.ts';
import type { Completion, Prompt } from './wires/wire.ts';
import { isPromptCut, limitBelowRequest } from './wordings.ts';

/** No server's window is smaller, so a lower count is no sign of one. */
const SMALLEST_WINDOW = 1000;
const SMALL_WINDOW_ADVICE =
  "Give the server a larger one (OLLAMA_CONTEXT_LENGTH, --ctx-size), or set the provider's context_window to its size.";
const CUT_SUMMARY_NOTE = '[The summary was cut off here. Check the workspace for what it leaves out.]';
const NO_SUMMARY: ApiError = { kind: 'Stream', message: 'The model wrote no summary', codes: [], details: {} };

interface StepRequest {
  attempt: Attempt;
  settings: TurnSettings;
  conversation: Conversation;
  /** Groups the requests that share a prefix. */
  cacheKey: string;
  /** What the turn's earlier requests have left behind. */
  state: {
    hasFallenBack: boolean;
    callsSinceBreak: string[];
    compaction: Compacting;
    budgetNote?: string;
  };
  signal: AbortSignal;
  onText: (text: string) => void;
}

/** A request, and the reply that it got. */
interface Asked extends StepRequest, Omit<AnsweredRequest, 'settings'> {
  prompt: Prompt;
  contextWindow: number;
  transport: Transport;
  /** Set if it asked for a summary in place of the step. */
  summary?: SummaryInput;
}

export const transportFor = (provider: Provider, { hasFallenBack }: { hasFallenBack: boolean }): Transport =>
  provider.websocket && !hasFallenBack ? 'websocket' : 'http';

/** Asks once for the next step, or first for a summary if the window is nearly full, and says what came of it. */
export async function sampleStep(models: ModelClient, request: StepRequest): Promise<StepOutcome> {
  const { attempt, settings, conversation, cacheKey, state, signal } = request;
  const { prefix } = conversation;
  if (!prefix) throw failure('Fatal', `Turn ${attempt.turnId} was sampled before it had a workspace.`);
  const provider = models.providers.get(settings.provider);

  const { fit, items, warnings } = viewOf(conversation, provider, settings);
  const { contextWindow, family } = fit.traits;
  const { inARow, limit, forbidsCalls } = state.compaction;
  const summary = needsCompaction(conversation, inARow, contextWindow) ? summaryInput(items, limit) : undefined;
  // Ollama ignores tool_choice, and its model may answer every request for a summary with a call.
  const hidesTools = summary && forbidsCalls && provider.api === 'chat' && family !== 'claude';
  const prompt: Prompt = {
    ...fit,
    instructions: prefix.instructions,
    tools: hidesTools ? [] : prefix.tools,
    cacheKey,
    ...(summary ? { items: summary.items, forbidsCalls } : { items, outputSchema: settings.outputSchema }),
  };

  const transport = transportFor(provider, state);
  const onText = summary ? () => {} : request.onText;
  const started = performance.now();
  const reply = await models.ask({ provider, prompt, transport, turnId: attempt.turnId, signal, onText });
  const durationMs = Math.round(performance.now() - started);

  const promptTokens = conversation.tokens;
  const asked = { ...request, provider, prompt, contextWindow, transport, summary, reply, durationMs, promptTokens };
  const outcome = readReply(asked);
  return { tokens: countTokens(asked), ...outcome, warnings: [...warnings, ...(outcome.warnings ?? [])] };
}

function readReply(asked: Asked): StepOutcome {
  const { reply, summary } = asked;
  switch (reply.type) {
    case 'completed':
      return summary ? readSummary(asked, reply.completion) : readResponse(asked, reply.completion);
    case 'failed':
      return readFailure(asked, reply.error);
    case 'interrupted':
      return { type: 'interrupted' };
  }
}

function readResponse(asked: Asked, { usage, cut }: Completion): StepOutcome {
  const tokens = usage.inputTokens + usage.outputTokens;
  // Some servers cut a long prompt with no error, and only their count shows it.
  const readsPart = usage.inputTokens >= SMALLEST_WINDOW && usage.inputTokens < asked.conversation.estimate / 2;
  const warning = `The server counts under half of the prompt's tokens, so its context window seems too small, and the model may not see its task. ${SMALL_WINDOW_ADVICE}`;
  return {
    type: 'completed',
    output: wholeItemsOf(asked),
    cut,
    contextTokens: usage.inputTokens ? tokens : undefined,
    isWindowFull: isFull(tokens, asked.contextWindow),
    warnings: readsPart ? [warning] : [],
  };
}

function readSummary(asked: Asked, { cut }: Completion): StepOutcome {
  const { reply, prompt, conversation, contextWindow, state } = asked;
  const text = reply.items.flatMap((item) => (item.type === 'assistant' ? item.text : [])).join('\n\n');
  // Calls are not forbidden at first, because a new tool_choice misses the cache.
  if (!prompt.forbidsCalls && reply.items.some(({ type }) => type === 'call')) return { type: 'summaryEvaded' };
  if (!text) return readFailure(asked, NO_SUMMARY);
  const summary = cut ? `${text}\n\n${CUT_SUMMARY_NOTE}` : text;
  return { type: 'compacted', cut, ...compact(conversation, summary, contextWindow, state.budgetNote) };
}

/** First the failures that a different request may cure, then those that the same one may. */
function readFailure(asked: Asked, api: ApiError): StepOutcome {
  const { attempt, provider, settings, prompt, transport } = asked;
  const tooLong = (advice: string) =>
    turnError('ContextWindowExceeded', `${api.message.replace(/[.\s]+$/, '')}. ${advice}`, api.details);
  if (isPromptCut(api.message))
    return { type: 'refused', error: tooLong(`The server's context window is too small. ${SMALL_WINDOW_ADVICE}`) };
  const minuteLimit = [413, 429, undefined].includes(api.details.httpStatus) && limitBelowRequest(api.message);
  if (minuteLimit) {
    const advice = `No wait helps a request that is over the limit of ${minuteLimit} tokens a minute. Have it raised, or lower the provider's context_window and max_output_tokens.`;
    return readOverLimit(asked, minuteLimit, tooLong(advice));
  }
  const cure = cureFor({ wire: wires[provider.api], prompt, refuser: refuserOf(provider, settings), error: api });
  if (cure) return { type: 'dropped', ...cure };
  const { error, delayMs } = judgeFailure(api, attempt.number, attempt.maxRetries);
  if (api.kind === 'ContextWindowExceeded' || (isOverSize(api) && asked.conversation.hasSteps))
    return readOverflow(asked, error);

  if (transport === 'websocket' && needsFallback(api, delayMs)) {
    return { type: 'fellBack', output: wholeItemsOf(asked), cause: api.message, delayMs: Math.round(api.delayMs ?? 0) };
  }
  if (api.kind === 'UsageLimitReached')
    return { type: 'refused', error, tokens: tokenReport(asked, 'refusal', noUsage) };
  // Only a break leaves items behind. What came before a refusal is not acted on.
  return isRetryable(api.kind)
    ? { type: 'broken', output: wholeItemsOf(asked), error, delayMs, transport }
    : { type: 'refused', error };
}

function readOverflow(asked: Asked, error: TurnError): StepOutcome {
  const { summary, state, conversation, contextWindow: contextTokens } = asked;
  if (summary) {
    const limit = Math.floor(Math.min(summary.stepTokens, state.compaction.limit ?? Infinity) / 2);
    return { type: 'summaryOverflowed', limit, error: summary.stepTokens > 0 ? undefined : error };
  }
  const tokens = tokenReport(asked, 'refusal', { ...noUsage, inputTokens: contextTokens });
  return { type: 'overflowed', contextTokens, tokens, error: conversation.hasSteps ? undefined : error };
}

/** The request is over the account's limit a minute. It shrinks once, by a summary of as many steps as fit. */
function readOverLimit(asked: Asked, minuteLimit: number, error: TurnError): StepOutcome {
  const { summary, state, conversation, contextWindow } = asked;
  const limit = Math.floor(minuteLimit / 2);
  if (!conversation.hasSteps || state.compaction.limit !== null) return { type: 'refused', error };
  return summary ? { type: 'summaryOverflowed', limit } : { type: 'overflowed', contextTokens: contextWindow, limit };
}

const wholeItemsOf = ({ summary, reply, conversation, state }: Asked) =>
  outputOf(summary ? [] : reply.items, {
    hasCall: (id) => conversation.hasCall(id),
    callsSinceBreak: state.callsSinceBreak,
  });
