import { formatDuration } from '../../protocol/duration.ts';
import { exitCodeOf, type TurnError } from '../../protocol/errors.ts';
import type { Envelope } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { blank, type Line } from './line.ts';

/** The command to type after a turn that did not succeed, and what to do before it. */
export function nextStepLines(envelope: Envelope): Line[] {
  const advice = envelope.type === 'TurnAborted' ? 'To continue:' : envelope.error && adviceFor(envelope.error);
  if (!advice) return [];
  return [
    blank,
    { text: advice },
    { lead: '  ', text: pawlCommand('resume', envelope.turnId), tone: 'cyan', fit: 'exact' },
  ];
}

function adviceFor(error: TurnError): string {
  if (error.code === 'Fatal') return 'Look at the workspace first: work may be half done. Then continue with:';
  if (error.code === 'SessionBudgetExceeded') return 'To continue with a fresh budget:';
  if (error.code === 'CheckFailed') return 'To let the agent try again:';
  if (error.code === 'ContextWindowExceeded') {
    return 'Start a new thread with pawl run, or add --model with a larger context window to:';
  }
  return exitCodeOf(error) === 75
    ? `Try again ${when(error.retryAt)} with:`
    : 'Fix the cause first, then continue with:';
}

function when(retryAt: string | undefined): string {
  if (!retryAt) return 'later';
  const wait = Date.parse(retryAt) - Date.now();
  return wait > 0 ? `after ${retryAt} (in ${formatDuration(wait)})` : `after ${retryAt}`;
}
