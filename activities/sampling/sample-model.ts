import { randomUUID } from 'node:crypto';
import { activityInfo } from '@temporalio/activity';
import { needsCompaction, originOf, summaryInput, type Prompt } from '../../model/index.ts';
import { failure } from '../../protocol/errors.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import { isLive, settingsOf, type Turn } from '../../store/index.ts';
import { deadline } from '../deadline.ts';
import { activityFailure, TurnStopped } from '../failures.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';
import { timeLeftOf } from './budget.ts';
import { liveText } from './live-text.ts';
import { recordStep, type Outcome } from './record.ts';
import { knownResult, ownsStep, takeStep, transportOf, type Attempt } from './step.ts';

export const SAMPLING_HEARTBEAT_MS = 2500;

export interface SampleInput {
  step: number;
  maxRetries: number;
  /** Attempts that earlier activities used up since a response last completed. */
  spent?: number;
}

/**
 * One attempt at one model response. Temporal's retry policy makes the next one. After a broken response that held
 * whole calls the workflow does, with the attempts that are left.
 */
export async function sampleModel(
  runtime: Runtime,
  turnId: string,
  { step, maxRetries, spent = 0 }: SampleInput,
): Promise<Sampled> {
  const { store, providers, draining: drain } = runtime;
  const attempt: Attempt = { turnId, step, token: randomUUID(), number: spent + activityInfo().attempt, maxRetries };
  let isTaken = false;
  const isOver = (turn: Turn) => isTaken && !ownsStep(turn, attempt);

  return oversee(runtime, turnId, { heartbeatMs: SAMPLING_HEARTBEAT_MS, drain, isOver }, async (signal) => {
    const begin = () =>
      store.update(turnId, async (tx) => {
        const { turn, now } = tx;
        if (!isLive(turn)) throw new TurnStopped();
        const known = knownResult(turn, step);
        if (!known) await takeStep(tx, attempt, transportOf(turn, providers.get(settingsOf(turn).provider)));
        return { known, turn, timeLeftMs: timeLeftOf(turn, now) };
      });
    const { known, turn, timeLeftMs } = await store.throughOutage(begin, signal);
    if (known) return known;
    isTaken = true;

    const timeUp = deadline(timeLeftMs);
    const outcome = await request(runtime, turn, attempt, AbortSignal.any([signal, timeUp.signal])).finally(
      timeUp.cancel,
    );
    const recorded = await store.throughOutage(() => store.update(turnId, (tx) => recordStep(tx, outcome)), signal);
    if ('sampled' in recorded) return recorded.sampled;
    throw activityFailure(recorded.error, { retry: recorded.delayMs !== undefined, delayMs: recorded.delayMs });
  });
}

/** Asks for the next step, or first for a summary if the window is nearly full. */
async function request(runtime: Runtime, turn: Turn, attempt: Attempt, signal: AbortSignal): Promise<Outcome> {
  const { store, providers, conversations, models } = runtime;
  const conversation = await store.throughOutage(() => conversations.of(turn), signal);
  if (!conversation.prefix) throw failure('Fatal', `Turn ${turn.id} was sampled before it had a workspace.`);
  const { model, reasoningEffort, outputSchema, ...settings } = settingsOf(turn);
  const provider = providers.get(settings.provider);
  const items = conversation.itemsFor(originOf(provider, model));
  const summary = needsCompaction(conversation, turn, provider.context_window)
    ? summaryInput(items, turn.compaction.limit)
    : undefined;
  // Ollama ignores tool_choice, and its model may answer every request for a summary with a call.
  const hidesTools = summary && provider.api === 'chat' && attempt.number > 1;
  const prompt: Prompt = {
    model,
    reasoningEffort,
    maxOutputTokens: provider.max_output_tokens,
    instructions: conversation.prefix.instructions,
    tools: hidesTools ? [] : conversation.prefix.tools,
    cacheKey: turn.threadId.length <= 64 ? turn.threadId : turn.threadUid,
    ...(summary ? { items: summary.items, forbidsCalls: true } : { items, outputSchema }),
  };

  const transport = transportOf(turn, provider);
  const live = liveText(store, attempt);
  const onText = summary ? () => {} : (text: string) => live.push(text);
  const started = performance.now();
  const reply = await models
    .ask({ provider, prompt, transport, turnId: turn.id, signal, onText })
    .finally(() => live.end());
  const sentReasoning = prompt.items.some((item) => item.type === 'reasoning');
  const durationMs = Math.round(performance.now() - started);
  return { attempt, reply, conversation, provider, model, transport, sentReasoning, summary, durationMs };
}
