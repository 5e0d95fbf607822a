import { activityInfo } from '@temporalio/activity';
import {
  claimStep,
  newSamplerToken,
  ownsStep,
  recordStep,
  recordTextDelta,
  settingsOf,
  type Ledger,
  type Turn,
} from '../ledger/index.ts';
import { sampleStep, transportFor, type Conversations, type ModelClient } from '../model/index.ts';
import type { ToolCall } from '../protocol/items.ts';
import type { Attempt } from '../protocol/sampling.ts';
import type { Sampled } from '../protocol/workflow.ts';
import { traitsOf } from '../tools/index.ts';
import { activityFailure } from './failures.ts';
import { withDeadline, type ActivityMonitor } from './monitor.ts';

const FLUSH_MS = 50;

export interface SamplingParts {
  ledger: Ledger;
  monitor: ActivityMonitor;
  models: ModelClient;
  conversations: Conversations;
  maxRepeats: number;
  hostId: string;
}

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
export function createSampleModel({ ledger, monitor, models, conversations, maxRepeats, hostId }: SamplingParts) {
  const transportOf = (turn: Turn) => transportFor(models.providers.get(settingsOf(turn).provider), turn.sampling);

  return (turnId: string, { step, maxRetries, spent = 0 }: SampleInput): Promise<Sampled> => {
    const attempt: Attempt = {
      turnId,
      step,
      token: newSamplerToken(hostId),
      number: spent + activityInfo().attempt,
      maxRetries,
    };
    let isClaimed = false;

    async function claimSampleAndRecord(signal: AbortSignal): Promise<Sampled> {
      const claim = await ledger.throughOutage(() => claimStep(ledger, attempt, transportOf, maxRepeats), signal);
      if (claim.type === 'recorded') return claim.sampled;
      isClaimed = true;

      const { turn } = claim;
      const dueAt = performance.now() + claim.timeLeftMs;
      const conversation = await ledger.throughOutage(() => conversations.of(turn), signal);
      const cacheKey = turn.threadId.length <= 64 ? turn.threadId : turn.threadUid;
      const live = liveText(ledger, attempt);
      const request = {
        attempt,
        settings: settingsOf(turn),
        conversation,
        cacheKey,
        state: turn.sampling,
        onText: live.push,
      };
      const outcome = await withDeadline(dueAt - performance.now(), signal, (stop) =>
        sampleStep(models, { ...request, signal: stop }),
      ).finally(live.end);

      const traits = (call: ToolCall) => traitsOf(call, conversation.prefix?.tools ?? []);
      const result = await ledger.throughOutage(() => recordStep(ledger, attempt, outcome, traits), signal);
      if (result.type === 'sampled') return result.sampled;
      throw activityFailure(result.error, { retry: result.delayMs !== undefined, delayMs: result.delayMs });
    }

    const isOver = (turn: Turn) => isClaimed && !ownsStep(turn, attempt);
    return monitor.run(turnId, claimSampleAndRecord, { isLeased: true, isOver });
  };
}

/** Passes the agent's text to followers while it streams, a few writes a second however small its pieces. */
function liveText(ledger: Ledger, attempt: Attempt) {
  const redactor = ledger.secrets.stream();
  let pending = '';
  let timer: NodeJS.Timeout | undefined;
  let writing: Promise<unknown> = Promise.resolve();

  function flush() {
    clearTimeout(timer);
    timer = undefined;
    // Half of a surrogate pair waits for its other half.
    const text = pending.replace(/[\ud800-\udbff]$/, '');
    pending = pending.slice(text.length);
    if (!text) return;
    // Deltas are best-effort: the whole message follows.
    writing = writing.then(() => recordTextDelta(ledger, attempt, text)).catch(() => {});
  }

  return {
    push: (text: string): void => {
      pending += redactor.push(text);
      timer ??= setTimeout(flush, FLUSH_MS);
    },
    /** Drops what is still unsent, so that no delta follows its message. */
    end: async (): Promise<void> => {
      clearTimeout(timer);
      await writing;
    },
  };
}
