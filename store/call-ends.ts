import { turnError } from '../protocol/errors.ts';
import { inputOf, summaryOf } from '../protocol/items.ts';
import { pawlCommand, tailOf } from '../protocol/text.ts';
import type { CallEnded } from '../protocol/workflow.ts';
import { callOf, parkingOf, waitOnCalls, writeRow, type CallResult, type LedgerCall, type Row } from './call-rows.ts';
import { settleDuty } from './duties.ts';
import type { TurnTransaction } from './transaction.ts';

const LOST_OUTPUT_BYTES = 2048;
const FIRST_ATTEMPT = 'A first attempt was denied by the sandbox, and may have had effects.';

export function announceCall(tx: TurnTransaction, call: LedgerCall): void {
  const { callId, tool, corrective } = call;
  tx.emit({
    type: 'ToolCallBegin',
    callId,
    tool,
    corrective,
    input: inputOf(call) ?? call.arguments,
    summary: summaryOf(call),
  });
}

/** The files may have changed. A sub-agent works on those of its root turn, whose new revision this returns. */
export async function touchFiles(tx: TurnTransaction): Promise<number> {
  const root = await tx.root();
  if (root !== tx) tx.turn.revision++;
  return ++root.turn.revision;
}

/** The row, the rollout item and the event commit together, so a call has exactly one output. */
export async function endCall(tx: TurnTransaction, row: Row, given: CallResult): Promise<CallEnded> {
  const { turn } = tx;
  const call = callOf(row);
  const { callId, tool, payload } = call;
  const result = withFirstAttempt(given, parkingOf(row)?.deniedOutput);
  const { outcome, executed, exitCode, text, images, session, plan } = result;
  const success = outcome === 'completed';
  const durationMs = row.state === 'claimed' || parkingOf(row)?.agent ? tx.now - (row.claimed_at ?? tx.now) : 0;

  if (row.claimed_at === null) announceCall(tx, call);
  if (!call.duty) tx.append({ type: 'output', callId, payload, text, images, success });
  if (plan) tx.emit({ type: 'PlanUpdated', plan });
  tx.emit({ type: 'ToolCallEnd', callId, tool, outcome, success, executed, output: text, durationMs, exitCode });
  if (session)
    turn.sessions = [...turn.sessions.filter((id) => id !== session.id), ...(session.isRunning ? [session.id] : [])];
  const fatal = (call.duty && settleDuty(tx, call, result)) ?? result.fatal;
  if (fatal) turn.fatal ??= fatal;
  if (!success) turn.hasFailedCall = true;

  const ended = tx.encode({ outcome, fatal });
  const revision = executed && !call.readOnly ? await touchFiles(tx) : null;
  await writeRow(tx, row, {
    state: 'finished',
    lease_until: null,
    output_so_far: null,
    parking: null,
    result: ended,
    revision,
  });
  await waitOnCalls(tx);
  return JSON.parse(ended) as CallEnded;
}

function withFirstAttempt(result: CallResult, deniedOutput: string | undefined): CallResult {
  if (deniedOutput === undefined) return result;
  const text = result.executed
    ? `${FIRST_ATTEMPT} The whole call was then run again with more rights:\n${result.text}`
    : `${FIRST_ATTEMPT}\n${deniedOutput}\n\nThere was no second attempt. ${result.text}`;
  return { ...result, executed: true, text };
}

/** The result of a call that started and whose end nobody knows. Only a read-only tool's loss is not Fatal. */
export function lostResult(tx: TurnTransaction, call: LedgerCall, cause: string, output: string): CallResult {
  if (call.readOnly)
    return {
      outcome: 'failed',
      executed: true,
      text: `The call failed: ${cause}. It changes nothing, so it is safe to repeat.`,
    };
  const { callId, tool } = call;
  const lost = { callId, tool, summary: summaryOf(call), host: tx.turn.place?.hostName ?? 'unknown' };
  const message =
    `Lost the call ${callId} (${tool}: ${lost.summary}) on host ${lost.host}: ${cause}. ` +
    `It may have had effects, and it was not run again. Look at the workspace, then: ${pawlCommand('resume', tx.turn.parent?.rootId ?? tx.turn.id)}`;
  return {
    outcome: 'lost',
    executed: true,
    text:
      `The outcome of this call is unknown: it started, but ${cause}. It may have run in part or in full. ` +
      `Check the state of things before you repeat it.\nOutput so far:\n${output || '(none)'}`,
    fatal: turnError('Fatal', message, { lost: { ...lost, output: tailOf(output, LOST_OUTPUT_BYTES) } }),
  };
}
