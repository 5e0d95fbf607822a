import { activityInfo } from '@temporalio/activity';
import { failure, TurnFailure, type TurnError } from '../protocol/errors.ts';
import type { Envelope } from '../protocol/events.ts';
import { inheritOptions, turnRequestSchema, type TurnSettings } from '../protocol/request.ts';
import { cutMiddle } from '../protocol/text.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import type { Ending, TurnInput } from '../protocol/workflow.ts';
import { admit, anotherRequest, optionsAfter } from '../store/admission.ts';
import * as lifecycle from '../store/lifecycle.ts';
import type { Turn } from '../store/turn.ts';
import { withHeartbeat } from './oversight.ts';
import type { Runtime } from './runtime.ts';

const RESULT_MESSAGE_BYTES = 64 * 1024;
const RESULT_FILES = 200;

export type Opened =
  | { maxRetries: number }
  /** The turn exists, and cannot run. */
  | { error: TurnError };

/** Admits the request and fixes the turn's settings. It throws only where there is no turn to close. */
export async function openTurn({ store, providers }: Runtime, turnId: string, input: TurnInput): Promise<Opened> {
  if (typeof input === 'object' && input !== null && 'storedRequest' in input) {
    const turn = await store.turn(turnId);
    if (!turn) throw failure('ThreadNotFound', `Turn ${turnId} is not in this worker's store. Check PAWL_STORE.`);
    if (turn.fingerprint !== input.storedRequest) throw anotherRequest(turnId);
  } else {
    const request = parseOrRefuse(turnRequestSchema, input ?? undefined, 'turn input');
    await admit(store, { id: turnId, taskQueue: activityInfo().taskQueue, request });
  }

  const settingsFor = (turn: Turn, earlier: Turn[]): TurnSettings => {
    const options = inheritOptions(optionsAfter(earlier), turn.options);
    const { provider, model } = providers.choose(options);
    return { sandbox: 'workspace-write', ...options, provider: provider.name, model };
  };
  return store.update(turnId, async (tx) => {
    const earlier = await lifecycle.takeThread(tx);
    try {
      tx.turn.settings ??= settingsFor(tx.turn, earlier);
      return { maxRetries: providers.get(tx.turn.settings.provider).max_retries };
    } catch (error) {
      if (error instanceof TurnFailure) return { error: error.error };
      throw error;
    }
  });
}

/** Ends the turn and returns its envelope, cut to a size that suits Temporal's history. */
export function closeTurn(runtime: Runtime, turnId: string, ending: Ending): Promise<Envelope> {
  const { store, conversations } = runtime;
  return withHeartbeat(1000, async () => {
    const envelope = await lifecycle.closeTurn(store, turnId, ending);
    const turn = await store.turn(turnId);
    if (turn) conversations.forget(turn);

    const cut: Envelope = { ...envelope, changedFiles: envelope.changedFiles.slice(0, RESULT_FILES) };
    if (cut.type === 'TurnComplete') cut.lastAgentMessage &&= cutMiddle(cut.lastAgentMessage, RESULT_MESSAGE_BYTES);
    return JSON.stringify(cut) === JSON.stringify(envelope) ? envelope : { ...cut, truncated: true };
  });
}
