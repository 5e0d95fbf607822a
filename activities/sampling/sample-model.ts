import { randomUUID } from 'node:crypto';
import { activityInfo } from '@temporalio/activity';
import { failure } from '../../protocol/errors.ts';
import type { Sampled } from '../../protocol/workflow.ts';
import { isLive, type Turn } from '../../store/turn.ts';
import { activityFailure, TurnStopped } from '../failures.ts';
import { oversee } from '../oversight.ts';
import type { Runtime } from '../runtime.ts';
import { liveText } from './live-text.ts';
import { originOf } from './model-client.ts';
import { knownResult, ownsStep, recordStep, takeStep, type Attempt, type Outcome } from './step.ts';

const HEARTBEAT_MS = 2500;

export interface SampleInput {
  step: number;
  maxRetries: number;
  /** Attempts that earlier activities used up since a response last completed. */
  spent?: number;
}

/** One attempt at one model response. Temporal's retry policy makes the next attempt, and nothing else does. */
export async function sampleModel(
  runtime: Runtime,
  turnId: string,
  { step, maxRetries, spent = 0 }: SampleInput,
): Promise<Sampled> {
  const { store } = runtime;
  const attempt: Attempt = { turnId, step, token: randomUUID(), number: spent + activityInfo().attempt, maxRetries };

  const oversight = {
    heartbeatMs: HEARTBEAT_MS,
    drain: runtime.draining,
    isOver: (turn: Turn) => isTaken && !ownsStep(turn, attempt),
  };
  let isTaken = false;
  return oversee(runtime, turnId, oversight, async (signal) => {
    const begin = () =>
      store.update(turnId, (tx) => {
        if (!isLive(tx.turn)) throw new TurnStopped();
        const known = knownResult(tx.turn, step);
        if (!known) takeStep(tx, attempt);
        return { known, turn: tx.turn };
      });
    const { known, turn } = await store.throughOutage(begin, signal);
    if (known) return known;
    isTaken = true;

    const outcome = await request(runtime, turn, attempt, signal);
    const recorded = await store.throughOutage(
      () => store.update(turnId, (tx) => recordStep(tx, attempt, outcome)),
      signal,
    );
    if ('sampled' in recorded) return recorded.sampled;
    throw activityFailure(recorded.error, { retry: recorded.delayMs !== undefined, delayMs: recorded.delayMs });
  });
}

async function request(runtime: Runtime, turn: Turn, attempt: Attempt, signal: AbortSignal): Promise<Outcome> {
  const { store, providers, conversations, models } = runtime;
  const conversation = await store.throughOutage(() => conversations.of(turn), signal);
  if (!turn.settings || !conversation.prefix)
    throw failure('Fatal', `Turn ${turn.id} was sampled before it was opened.`);
  const { model } = turn.settings;
  const provider = providers.get(turn.settings.provider);
  const { instructions, tools } = conversation.prefix;
  const cacheKey = turn.threadId.length <= 64 ? turn.threadId : turn.threadUid;
  const prompt = { model, instructions, tools, cacheKey, items: conversation.itemsFor(originOf(provider, model)) };

  const live = liveText(store, attempt);
  const started = performance.now();
  try {
    const reply = await models.ask({ provider, prompt, signal, onText: (text) => live.push(text) });
    const durationMs = Math.round(performance.now() - started);
    const sentReasoning = prompt.items.some((item) => item.type === 'reasoning');
    return { reply, conversation, sentReasoning, durationMs, contextWindow: provider.context_window };
  } finally {
    await live.end();
  }
}
