import { turnError, type TurnError } from '../protocol/errors.ts';
import { inputOf, runtimeNote, summaryOf } from '../protocol/items.ts';
import { tailOf } from '../protocol/text.ts';
import type { CallPreview } from '../protocol/workflow.ts';
import { enterCalls, type CallResult, type LedgerCall } from './call-rows.ts';
import type { TurnTransaction } from './transaction.ts';
import { isLive } from './turn.ts';

const MOST_REPAIRS = 3;
const QUOTED_BYTES = 1200;
/** Beyond the position of any call of the model. */
const SETUP_POSITION = 10_000;

function duty({ turn }: TurnTransaction, name: NonNullable<LedgerCall['duty']>, cmd?: string): LedgerCall {
  const callId = `pawl-${name}-${++turn.duties}`;
  return {
    type: 'call',
    duty: name,
    callId,
    tool: name === 'stop' ? 'stop_hook' : name,
    payload: 'function',
    arguments: JSON.stringify({ cmd }),
  };
}

const previewOf = (call: LedgerCall): CallPreview => ({ summary: `${call.tool}: ${summaryOf(call)}`, alone: true });

/** Makes `--setup` the next thing to run. */
export async function enterSetup(tx: TurnTransaction, cmd: string): Promise<void> {
  const { turn } = tx;
  if (turn.dueSetup) return;
  // If this run fails, an earlier success no longer stands.
  if (turn.place) turn.place.setUpWith = undefined;
  const call = duty(tx, 'setup', cmd);
  const key = { step: turn.step.number, position: SETUP_POSITION + turn.duties };
  await enterCalls(tx, key.step, [call], key.position);
  turn.dueSetup = { key, summary: previewOf(call).summary };
}

/** What must agree before an answer ends the turn, as the calls of its step. */
export async function enterChecks(tx: TurnTransaction, step: number): Promise<CallPreview[]> {
  const { settings, place, parent } = tx.turn;
  const calls = [
    ...(settings?.check ? [duty(tx, 'check', settings.check)] : []),
    ...(place?.hasStopHooks && !parent ? [duty(tx, 'stop')] : []),
  ];
  await enterCalls(tx, step, calls);
  return calls.map(previewOf);
}

/** Acts on the end of a duty. Anything but success is a failure, so that exit 0 can be trusted. */
export function settleDuty(
  { turn }: TurnTransaction,
  call: LedgerCall,
  { outcome, text, fatal }: CallResult,
): TurnError | undefined {
  const cmd = inputOf(call)?.cmd as string | undefined;
  const name = cmd === undefined ? 'A Stop hook' : `The ${call.tool} command (${summaryOf(call)})`;
  if (call.duty === 'setup') turn.dueSetup = null;
  if (outcome === 'completed') {
    if (call.duty === 'setup' && turn.place) turn.place.setUpWith = cmd;
    return undefined;
  }
  if (outcome === 'lost') turn.inbox.push(runtimeNote(`${name} was lost. ${text}`));
  if (fatal || !isLive(turn)) return undefined;
  if (call.duty === 'setup')
    return turnError('SetupFailed', `${name} failed. Fix it, then resume the turn.\n${tailOf(text, QUOTED_BYTES)}`);

  // The check and a hook may both object to one answer, which is one repair.
  const { result } = turn.step;
  if (result?.answered) turn.checkRepairs++;
  if (result) result.answered = undefined;
  const which = cmd === undefined ? 'A hook objected' : `The check \`${cmd}\` did not pass`;
  turn.inbox.push(
    runtimeNote(
      `<check_failed>\nThe work is not done. ${which}:\n${text}\nFix the cause, then finish again.\n</check_failed>`,
    ),
  );
  if (turn.checkRepairs <= MOST_REPAIRS) return undefined;
  return turnError(
    'CheckFailed',
    `${name} still objects after ${MOST_REPAIRS} repairs. Resume the turn to try again.\n${tailOf(text, QUOTED_BYTES)}`,
  );
}
