import { summaryOf } from '../../protocol/call-summary.ts';
import { changesFiles, type CallResult, type RecordedCall } from '../../protocol/calls.ts';
import { turnError } from '../../protocol/errors.ts';
import { inputOf, runtimeNote } from '../../protocol/items.ts';
import { pawlCommand, showNul, tailOf } from '../../protocol/text.ts';
import type { CallEnded } from '../../protocol/workflow.ts';
import { queueMessage } from '../inbox.ts';
import type { TurnTransaction } from '../ledger.ts';
import { touchFiles } from '../placement.ts';
import { rootIdOf } from '../turn.ts';
import { settleInternalCall } from './internal.ts';
import { countRepeat } from './repeats.ts';
import { callOf, suspensionOf, waitOnCalls, writeRow, type CallRow } from './rows.ts';

const LOST_OUTPUT_BYTES = 2048;
const FIRST_ATTEMPT = 'A first attempt was denied by the sandbox, and may have had effects.';

export function announceCall(tx: TurnTransaction, call: RecordedCall): void {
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

/** The row, the rollout item and the event commit together, so a call has exactly one output. */
export async function endCall(tx: TurnTransaction, row: CallRow, given: CallResult): Promise<CallEnded> {
  const call = callOf(row);
  const { callId, tool, payload } = call;
  const suspended = suspensionOf(row);
  const result = withFirstAttempt({ ...given, text: showNul(given.text) }, suspended?.deniedOutput);
  const { outcome, executed, exitCode, text, images, session, plan } = result;
  const success = outcome === 'completed';
  const durationMs = row.state === 'claimed' || suspended?.agent ? tx.now - (row.claimed_at ?? tx.now) : 0;

  if (row.claimed_at === null) announceCall(tx, call);
  if (!call.internal) tx.append({ type: 'output', callId, payload, text, images, success });
  if (plan) tx.emit({ type: 'PlanUpdated', plan });
  tx.emit({ type: 'ToolCallEnd', callId, tool, outcome, success, executed, output: text, durationMs, exitCode });

  const calls = tx.edit('calls');
  if (session) forgetSessions(tx, [session.id]);
  if (session?.isRunning) calls.sessions.push(session.id);
  const fatal = (call.internal && settleInternalCall(tx, call, result)) ?? result.fatal;
  if (fatal) calls.fatal ??= fatal;
  if (!success) calls.hasFailedCall = true;
  if (!call.internal) countRepeat(tx, row.step, call, result);

  const ended = tx.encode({ outcome, fatal });
  const revision = executed && changesFiles(call) ? await touchFiles(tx) : null;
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
export function lostResult(tx: TurnTransaction, call: RecordedCall, cause: string, output: string): CallResult {
  if (call.readOnly)
    return {
      outcome: 'failed',
      executed: true,
      text: `The call failed: ${cause}. It changes nothing, so it is safe to repeat.`,
    };
  const { callId, tool } = call;
  const lost = { callId, tool, summary: summaryOf(call), host: tx.turn.placement.current?.hostName ?? 'unknown' };
  const message =
    `Lost the call ${callId} (${tool}: ${lost.summary}) on host ${lost.host}: ${cause}. ` +
    `It may have had effects, and it was not run again. Look at the workspace, then: ${pawlCommand('resume', rootIdOf(tx.turn))}`;
  return {
    outcome: 'lost',
    executed: true,
    text:
      `The outcome of this call is unknown: it started, but ${cause}. It may have run in part or in full. ` +
      `Check the state of things before you repeat it.\nOutput so far:\n${output || '(none)'}`,
    fatal: turnError('Fatal', message, { lost: { ...lost, output: tailOf(output, LOST_OUTPUT_BYTES) } }),
  };
}

export function forgetSessions(tx: TurnTransaction, ids: number[]): void {
  tx.edit('calls').sessions = tx.turn.calls.sessions.filter((id) => !ids.includes(id));
}

/** Tells followers, and the thread's next turn, what became of sessions that the model left open. */
export function reportSessions(tx: TurnTransaction, ids: number[], fate: string): void {
  for (const id of ids) {
    tx.emit({ type: 'Warning', message: `Session ${id} ${fate}.` });
    queueMessage(tx, runtimeNote(`Session ${id} ${fate}.`));
  }
  forgetSessions(tx, ids);
}
