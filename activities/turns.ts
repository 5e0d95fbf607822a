import { failure, TurnFailure, type TurnError } from '../protocol/errors.ts';
import type { Envelope } from '../protocol/events.ts';
import { inheritOptions, turnRequestSchema, type TurnSettings } from '../protocol/request.ts';
import { cutMiddle } from '../protocol/text.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Ending, TurnInput } from '../protocol/workflow.ts';
import { admitPastAbandoned } from '../store/abandoned.ts';
import { anotherRequest, optionsAfter } from '../store/admission.ts';
import * as closing from '../store/closing.ts';
import { takeThread } from '../store/opening.ts';
import type { Turn } from '../store/turn.ts';
import { checkSandbox } from './host/limits.ts';
import { withHeartbeat } from './oversight.ts';
import type { Runtime } from './runtime.ts';
import { routeOf, type Route } from './workspace/find-host.ts';

const RESULT_MESSAGE_BYTES = 64 * 1024;
const RESULT_FILES = 200;

export type Opened =
  | { fingerprint: string; maxRetries: number; route?: Route }
  /** The turn exists, and cannot run. */
  | { error: TurnError };

/** Admits the request and fixes the turn's settings. It throws only where there is no turn to close. */
export async function openTurn(runtime: Runtime, turnId: string, input: TurnInput): Promise<Opened> {
  const { store, providers, host, temporal } = runtime;
  if (typeof input === 'object' && input !== null && 'storedRequest' in input) {
    const turn = await store.turn(turnId);
    if (!turn) throw failure('ThreadNotFound', `Turn ${turnId} is not in this worker's store. Check PAWL_STORE.`);
    if (turn.fingerprint !== input.storedRequest) throw anotherRequest(turnId);
  } else {
    const request = parseOrRefuse(turnRequestSchema, input ?? undefined, 'turn input');
    await admitPastAbandoned(store, async () => temporal, { id: turnId, taskQueue: host.taskQueue, request });
  }

  const settingsFor = (turn: Turn, earlier: Turn[]): TurnSettings => {
    const options = inheritOptions(optionsAfter(earlier), turn.options);
    const { provider, model } = providers.choose(options);
    const sandbox = host.limits.maxSandbox === 'read-only' ? 'read-only' : 'workspace-write';
    return { sandbox, ...options, provider: provider.name, model };
  };
  try {
    const { turn, settings } = await store.update(turnId, async (tx) => {
      const earlier = await takeThread(tx);
      return { turn: tx.turn, settings: (tx.turn.settings ??= settingsFor(tx.turn, earlier)) };
    });
    checkSandbox(host, settings.sandbox);
    // If its host is away, the workflow asks again and hears why.
    const route = await routeOf(runtime, turn).catch(() => undefined);
    return { fingerprint: turn.fingerprint, maxRetries: providers.get(settings.provider).max_retries, route };
  } catch (error) {
    if (error instanceof TurnFailure) return { error: error.error };
    throw error;
  }
}

/** Ends the turn and returns its envelope, cut to a size that suits Temporal's history. */
export function closeTurn(runtime: Runtime, turnId: string, ending: Ending): Promise<Envelope> {
  const { store, conversations } = runtime;
  return withHeartbeat(1000, async () => {
    const envelope = await closing.closeTurn(store, turnId, ending);
    const turn = await store.turn(turnId);
    if (turn) conversations.forget(turn);
    runtime.log.info({ turnId, status: turn?.status, code: turn?.error?.code }, 'turn ended');

    const cut: Envelope = { ...envelope, changedFiles: envelope.changedFiles.slice(0, RESULT_FILES) };
    if (cut.type === 'TurnComplete') cut.lastAgentMessage &&= cutMiddle(cut.lastAgentMessage, RESULT_MESSAGE_BYTES);
    return JSON.stringify(cut) === JSON.stringify(envelope) ? envelope : { ...cut, truncated: true };
  });
}
