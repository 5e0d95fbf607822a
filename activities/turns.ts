import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration, parseDuration } from '../protocol/duration.ts';
import { failure, TurnFailure, type TurnError } from '../protocol/errors.ts';
import type { Envelope } from '../protocol/events.ts';
import { inheritOptions, turnRequestSchema, type TurnSettings } from '../protocol/request.ts';
import { cutMiddle } from '../protocol/text.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Ending, TurnInput } from '../protocol/workflow.ts';
import * as closing from '../store/closing.ts';
import {
  abortWorkflow,
  admitPastAbandoned,
  anotherRequest,
  closeIfAbandoned,
  isLive,
  optionsAfter,
  requestOf,
  takeThread,
  turnsOf,
  type Turn,
} from '../store/index.ts';
import { TurnStopped } from './failures.ts';
import { oversee, withHeartbeat } from './oversight.ts';
import type { Runtime } from './runtime.ts';
import { routeOf, type Route } from './workspace/find-host.ts';

const RESULT_BYTES = 64 * 1024;
const RESULT_FILES = 200;

/** What the workflow needs to know of a turn's settings. */
export interface Plan {
  fingerprint: string;
  title: string;
  model: string;
  maxRetries: number;
  waitForProviderMs?: number;
  route?: Route;
}

export type Opened =
  | { plan: Plan }
  /** An earlier turn of the thread is still running. */
  | { isQueued: true }
  /** The turn exists, and cannot run. */
  | { error: TurnError };

/** Set if the workflow may use search attributes. */
export interface Searchable {
  searchableThread?: string;
}

/** Admits the request. It throws only where there is no turn to close. */
export async function openTurn(runtime: Runtime, turnId: string, input: TurnInput): Promise<Opened & Searchable> {
  const { threadId } = await admitted(runtime, turnId, input);
  return { ...(await plan(runtime, turnId)), searchableThread: runtime.isSearchable ? threadId : undefined };
}

async function admitted({ store, host, temporal }: Runtime, turnId: string, input: TurnInput): Promise<Turn> {
  if (typeof input === 'object' && input !== null && 'storedRequest' in input) {
    const turn = await store.turn(turnId);
    if (!turn) throw failure('ThreadNotFound', `Turn ${turnId} is not in this worker's store. Check PAWL_STORE.`);
    if (turn.fingerprint !== input.storedRequest) throw anotherRequest(turnId);
    return turn;
  }
  const request = parseOrRefuse(turnRequestSchema, input ?? undefined, 'turn input');
  return (await admitPastAbandoned(store, async () => temporal, { id: turnId, taskQueue: host.taskQueue, request }))
    .turn;
}

/** Waits until the earlier turns of the thread have ended, and ends them if the request says so. */
export function awaitThread(runtime: Runtime, turnId: string): Promise<Opened> {
  const { store, temporal, draining } = runtime;
  return oversee(runtime, turnId, { heartbeatMs: 1000, drain: draining }, async (signal) => {
    const { ifBusy } = await requestOf(store.db, turnId);
    const told = new Set<string>();
    for (let wait = 50; ; wait = Math.min(wait * 1.2, 2000)) {
      const turn = await store.turn(turnId);
      if (!turn || !isLive(turn)) throw new TurnStopped();
      const ahead = (await turnsOf(store.db, turn.threadId)).filter(
        ({ ordinal, status }) => ordinal < turn.ordinal && status === 'running',
      );
      if (!ahead.length) return plan(runtime, turnId);
      for (const earlier of ahead) {
        if (ifBusy === 'replace' && !told.has(earlier.id)) await abortWorkflow(store, temporal, earlier.id, 'replaced');
        else await closeIfAbandoned(store, temporal, earlier.id);
        told.add(earlier.id);
      }
      await sleep(wait, undefined, { signal });
    }
  });
}

/** Fixes the turn's settings, once it is its thread's current turn. */
async function plan(runtime: Runtime, turnId: string): Promise<Opened> {
  const { store, providers } = runtime;
  try {
    const turn = await store.update(turnId, async (tx) => {
      const earlier = await takeThread(tx);
      if (tx.turn.nextItem !== null) tx.turn.settings ??= settingsFor(runtime, tx.turn, earlier);
      return tx.turn;
    });
    const { fingerprint, title, settings } = turn;
    if (!settings) return { isQueued: true };
    // If its host is away, the workflow asks again and hears why.
    const route = await routeOf(runtime, turn).catch(() => undefined);
    const maxRetries = providers.get(settings.provider).max_retries;
    return {
      plan: {
        fingerprint,
        title,
        model: settings.model,
        maxRetries,
        route,
        waitForProviderMs: parseDuration(settings.waitForProvider ?? ''),
      },
    };
  } catch (error) {
    if (error instanceof TurnFailure) return { error: error.error };
    throw error;
  }
}

function settingsFor({ providers, host, config }: Runtime, turn: Turn, earlier: Turn[]): TurnSettings {
  const inherited = optionsAfter(earlier);
  const options = inheritOptions(inherited, turn.options);
  const { provider, model } = providers.choose(options);
  return {
    sandbox: host.limits.maxSandbox === 'read-only' ? 'read-only' : 'workspace-write',
    reasoningEffort: config.reasoning_effort,
    // With no prompt of its own, a turn owes the answer that the one before it did.
    outputSchema: turn.hasPrompt ? undefined : inherited.outputSchema,
    ...options,
    provider: provider.name,
    model,
  };
}

/** Says when the provider will be tried again, and gives up the turn's seat until then. */
export function pauseTurn(
  { store }: Runtime,
  turnId: string,
  { cause, delayMs }: { cause: string; delayMs: number },
): Promise<void> {
  return store.update(turnId, (tx) => {
    if (!isLive(tx.turn)) throw new TurnStopped();
    const retryAt = new Date(tx.now + delayMs).toISOString();
    Object.assign(tx.turn, { retryAt, isSeated: false });
    tx.waitOn('provider');
    tx.emit({
      type: 'Warning',
      retryAt,
      message: `The provider is unavailable. Trying again in ${formatDuration(delayMs)}, at ${retryAt}. ${cause}`,
    });
  });
}

/** Ends the turn and returns its envelope, cut to a size that suits Temporal's history. */
export function closeTurn(runtime: Runtime, turnId: string, ending: Ending): Promise<Envelope> {
  const { store, conversations, models, log } = runtime;
  return withHeartbeat(1000, async () => {
    const envelope = await closing.closeTurn(store, turnId, ending);
    const turn = await store.turn(turnId);
    if (turn) conversations.forget(turn);
    models.release(turnId);
    log.info({ turnId, status: turn?.status, code: turn?.error?.code }, 'turn ended');

    const cut: Envelope = { ...envelope, changedFiles: envelope.changedFiles.slice(0, RESULT_FILES) };
    if (cut.type === 'TurnComplete') {
      cut.lastAgentMessage &&= cutMiddle(cut.lastAgentMessage, RESULT_BYTES);
      if (Buffer.byteLength(JSON.stringify(cut.output ?? null)) > RESULT_BYTES * 4) cut.output = undefined;
    }
    return JSON.stringify(cut) === JSON.stringify(envelope) ? envelope : { ...cut, truncated: true };
  });
}
