// Setups, `--check` and the Stop hooks have effects too, so they are calls with a row and a claim like the model's.
import { summaryOf } from '../../protocol/call-summary.ts';
import type { CallResult, RecordedCall } from '../../protocol/calls.ts';
import { turnError, TurnFailure, type TurnError } from '../../protocol/errors.ts';
import { inputOf, runtimeNote } from '../../protocol/items.ts';
import { tailOf } from '../../protocol/text.ts';
import type { CallPreview } from '../../protocol/workflow.ts';
import { queueMessage } from '../inbox.ts';
import type { TurnTransaction } from '../ledger.ts';
import { markEnvironmentSetUp, markSetUp } from '../placement.ts';
import { isAsGiven } from '../redaction.ts';
import { withdrawAnswer } from '../sampling/steps.ts';
import { isLive, type DueCall } from '../turn.ts';
import { insertCalls, previewOf } from './rows.ts';

const MOST_REPAIRS = 3;
const QUOTED_BYTES = 1200;
/** Beyond the position of any call of the model. */
const SETUP_POSITION = 10_000;

function internalCall(
  tx: TurnTransaction,
  internal: NonNullable<RecordedCall['internal']>,
  cmd?: string,
): RecordedCall {
  const name = internal === 'environment' ? 'setup' : internal;
  const callId = `pawl-${name}-${++tx.edit('calls').internalCalls}`;
  const tool = name === 'stop' ? 'stop_hook' : name;
  const redacted = !isAsGiven(tx, cmd ?? '') || undefined;
  return { type: 'call', internal, redacted, callId, tool, payload: 'function', arguments: JSON.stringify({ cmd }) };
}

/** Makes `--setup` the next thing to run. */
export async function enterSetup(tx: TurnTransaction, cmd: string): Promise<void> {
  const calls = tx.edit('calls');
  if (calls.dueSetup) return;
  // If this run fails, an earlier success no longer stands.
  markSetUp(tx, undefined);
  calls.dueSetup = await enterDue(tx, internalCall(tx, 'setup', cmd));
}

/** Makes the setup of the turn's environment the next thing to run. */
export async function enterEnvironmentSetup(tx: TurnTransaction, cmd: string): Promise<void> {
  const calls = tx.edit('calls');
  // After a reset the workflow has forgotten that it failed.
  if (calls.fatal) throw new TurnFailure(calls.fatal);
  calls.dueEnvironmentSetup ??= await enterDue(tx, internalCall(tx, 'environment', cmd));
}

async function enterDue(tx: TurnTransaction, call: RecordedCall): Promise<DueCall> {
  const key = { step: tx.turn.sampling.step.number, position: SETUP_POSITION + tx.turn.calls.internalCalls };
  await insertCalls(tx, key.step, [call], key.position);
  return { key, summary: previewOf(call).summary };
}

/** What must agree before an answer ends the turn, as the calls of its step. */
export async function enterChecks(tx: TurnTransaction, step: number): Promise<CallPreview[]> {
  const { lifecycle, placement, parent } = tx.turn;
  const check = parent ? undefined : (lifecycle.settings?.check ?? placement.current?.environmentCheck);
  const calls = [
    ...(check ? [internalCall(tx, 'check', check)] : []),
    ...(placement.current?.hasStopHooks && !parent ? [internalCall(tx, 'stop')] : []),
  ];
  await insertCalls(tx, step, calls);
  return calls.map((call) => previewOf(call));
}

/** Acts on the end of such a call, and returns any error that ends the turn. Only success passes, so that exit 0 can be trusted. */
export function settleInternalCall(
  tx: TurnTransaction,
  call: RecordedCall,
  { outcome, text, fatal, isWorkersFault }: CallResult,
): TurnError | undefined {
  const calls = tx.edit('calls');
  const cmd = inputOf(call)?.cmd as string | undefined;
  const name = cmd === undefined ? 'A Stop hook' : `The ${call.tool} command (${summaryOf(call)})`;
  const isSetup = call.internal === 'setup';
  const isEnvironment = call.internal === 'environment';
  if (isSetup) calls.dueSetup = null;
  if (isEnvironment) calls.dueEnvironmentSetup = null;
  if (outcome === 'completed') {
    if (isSetup) markSetUp(tx, cmd);
    if (isEnvironment) markEnvironmentSetUp(tx);
    return undefined;
  }
  if (outcome === 'lost') queueMessage(tx, runtimeNote(`${name} was lost. ${text}`));
  if (fatal || !isLive(tx.turn)) return undefined;
  const quoted = tailOf(text, QUOTED_BYTES);
  // It may have had effects, so only a resume runs it again.
  if (isWorkersFault) {
    return turnError('WorkerLost', `${name} was cut short by its worker. Resume the turn to run it again.\n${quoted}`);
  }
  if (isSetup || isEnvironment)
    return turnError('SetupFailed', `${name} failed. Fix it, then resume the turn.\n${quoted}`);

  // The check and a hook may both object to one answer, which is one repair.
  if (withdrawAnswer(tx)) calls.checkRepairs++;
  const which = cmd === undefined ? 'A hook objected' : `The check \`${cmd}\` did not pass`;
  const note = `<check_failed>\nThe work is not done. ${which}:\n${text}\nFix the cause, then finish again.\n</check_failed>`;
  queueMessage(tx, runtimeNote(note));
  if (calls.checkRepairs <= MOST_REPAIRS) return undefined;
  return turnError(
    'CheckFailed',
    `${name} still objects after ${MOST_REPAIRS} repairs. Resume the turn to try again.\n${quoted}`,
  );
}
