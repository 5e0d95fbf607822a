import { closeTurn, type Ledger } from '../ledger/index.ts';
import type { Conversations, ModelClient } from '../model/index.ts';
import type { Envelope } from '../protocol/events.ts';
import type { Log } from '../protocol/operations.ts';
import { cutMiddle } from '../protocol/text.ts';
import type { Ending } from '../protocol/workflow.ts';
import { withHeartbeat } from './monitor.ts';

const RESULT_BYTES = 64 * 1024;
const RESULT_FILES = 200;

export interface ClosingParts {
  ledger: Ledger;
  models: ModelClient;
  conversations: Conversations;
  log: Log;
}

/** Ends the turn, lets go of what this worker kept for it, and returns its envelope. */
export const createCloseTurn =
  ({ ledger, models, conversations, log }: ClosingParts) =>
  (turnId: string, ending: Ending): Promise<Envelope> =>
    withHeartbeat(async () => {
      const envelope = await closeTurn(ledger, turnId, ending);
      const turn = await ledger.turn(turnId);
      if (turn) conversations.forget(turn);
      models.release(turnId);
      log.info({ turnId, status: turn?.lifecycle.status, code: turn?.lifecycle.error?.code }, 'turn ended');
      return fitForHistory(envelope);
    });

function fitForHistory(envelope: Envelope): Envelope {
  const cut: Envelope = { ...envelope, changedFiles: envelope.changedFiles.slice(0, RESULT_FILES) };
  if (cut.type === 'TurnComplete') {
    cut.lastAgentMessage &&= cutMiddle(cut.lastAgentMessage, RESULT_BYTES);
    if (Buffer.byteLength(JSON.stringify(cut.output ?? null)) > RESULT_BYTES * 4) cut.output = undefined;
  }
  return JSON.stringify(cut) === JSON.stringify(envelope) ? envelope : { ...cut, truncated: true };
}
