import { failure, isRetryable, type TurnError } from '../protocol/errors.ts';
import { noUsage, type Transport } from '../protocol/events.ts';
import type { TurnSettings } from '../protocol/request.ts';
import type { Attempt, StepOutcome } from '../protocol/sampling.ts';
import { traitsOfModel } from './catalog.ts';
import { originOf, type ModelClient } from './client.ts';
import { compact, isFull, needsCompaction, summaryInput, type SummaryInput } from './compaction.ts';
import type { Conversation } from './conversation.ts';
import type { ApiError } from './errors.ts';
import { outputOf } from './output.ts';
import type { Provider } from './providers.ts';
import { judge, needsFallback } from './retry.ts';
import { countTokens, tokenReport, type Exchanged } from './usage.ts';
import type { Completion, Prompt } from './wires/wire.ts';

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
    compaction: { inARow: number; limit: number | null };
    budgetNote?: string;
  };
  signal: AbortSignal;
  onText: (text: string) => void;
}

/** A request, and the reply that it got. */
interface Asked extends StepRequest, Omit<Exchanged, 'settings'> {
  prompt: Prompt;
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
  const { model, reasoningEffort, outputSchema } = settings;
  const provider = models.providers.get(settings.provider);

  const items = conversation.itemsFor(originOf(provider, model));
  const summary = needsCompaction(conversation, state.compaction.inARow, traitsOfModel(provider, model).contextWindow)
    ? summaryInput(items, state.compaction.limit)
    : undefined;
  // Ollama ignores tool_choice, and its model may answer every request for a summary with a call.
  const hidesTools = summary && provider.api === 'chat' && attempt.number > 1;
  const prompt: Prompt = {
    model,
    reasoningEffort,
    maxOutputTokens: provider.max_output_tokens,
    instructions: prefix.instructions,
    tools: hidesTools ? [] : prefix.tools,
    cacheKey,
    ...(summary ? { items: summary.items, forbidsCalls: true } : { items, outputSchema }),
  };

  const transport = transportFor(provider, state);
  const onText = summary ? () => {} : request.onText;
  const started = performance.now();
  const reply = await models.ask({ provider, prompt, transport, turnId: attempt.turnId, signal, onText });
  const durationMs = Math.round(performance.now() - started);

  const asked = {
    ...request,
    provider,
    prompt,
    transport,
    summary,
    reply,
    durationMs,
    promptTokens: conversation.tokens,
  };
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
  return {
    type: 'completed',
    output: wholeItemsOf(asked),
    cut,
    tokens: countTokens(asked, usage),
    contextTokens: usage.inputTokens ? tokens : undefined,
    isWindowFull: isFull(tokens, traitsOfModel(asked.provider, asked.settings.model).contextWindow),
  };
}

function readSummary(asked: Asked, { usage, cut }: Completion): StepOutcome {
  const { reply, conversation, provider, state } = asked;
  const tokens = countTokens(asked, usage);
  const text = reply.items.flatMap((item) => (item.type === 'assistant' ? item.text : [])).join('\n\n');
  if (!text) return { ...readFailure(asked, NO_SUMMARY), tokens };
  const summary = cut ? `${text}\n\n${CUT_SUMMARY_NOTE}` : text;
  return {
    type: 'compacted',
    cut,
    tokens,
    ...compact(conversation, summary, traitsOfModel(provider, asked.settings.model).contextWindow, state.budgetNote),
  };
}

/** First the failures that a different request may cure, then those that the same one may. */
function readFailure(asked: Asked, api: ApiError): StepOutcome {
  const { attempt, prompt, transport } = asked;
  const sentReasoning = prompt.items.some((item) => item.type === 'reasoning');
  if (sentReasoning && api.codes.includes('invalid_encrypted_content')) return { type: 'reasoningRefused' };
  const { error, delayMs } = judge(api, attempt.number, attempt.maxRetries);
  if (api.kind === 'ContextWindowExceeded') return readOverflow(asked, error);

  const tokens = api.kind === 'UsageLimitReached' ? tokenReport(asked, 'refusal', noUsage) : undefined;
  if (transport === 'websocket' && needsFallback(api, delayMs)) {
    return {
      type: 'fellBack',
      output: wholeItemsOf(asked),
      tokens,
      cause: api.message,
      delayMs: Math.round(api.delayMs ?? 0),
    };
  }
  // Only a break leaves items behind. What came before a refusal is not acted on.
  return isRetryable(api.kind)
    ? { type: 'broken', output: wholeItemsOf(asked), error, delayMs, transport }
    : { type: 'refused', error, tokens };
}

function readOverflow(asked: Asked, error: TurnError): StepOutcome {
  const { summary, state, conversation, provider } = asked;
  if (summary) {
    const limit = Math.floor(Math.min(summary.stepTokens, state.compaction.limit ?? Infinity) / 2);
    return { type: 'summaryOverflowed', limit, error: summary.stepTokens > 0 ? undefined : error };
  }
  const contextTokens = traitsOfModel(provider, asked.settings.model).contextWindow;
  const tokens = tokenReport(asked, 'refusal', { ...noUsage, inputTokens: contextTokens });
  return { type: 'overflowed', contextTokens, tokens, error: conversation.hasSteps ? undefined : error };
}

const wholeItemsOf = ({ summary, reply, conversation, state }: Asked) =>
  outputOf(summary ? [] : reply.items, {
    hasCall: (id) => conversation.hasCall(id),
    callsSinceBreak: state.callsSinceBreak,
  });
