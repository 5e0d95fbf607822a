// What is printed when a turn ends: its outcome, the files it changed, its usage and what to do next.

import { diffStats, type FileStats } from '../../client/report/diff-stats.ts';
import { costSuffix, describeDelivery, FATAL_ADVICE } from '../../client/report/words.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { exitCodeOf, type LostCall, type TurnError } from '../../protocol/errors.ts';
import type { Envelope, EventOf, Usage } from '../../protocol/events.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { callTitle, outputTail } from './events.ts';
import { blank, commandLine, type Line } from './screen.ts';

/** What the summary needs from the events before the envelope. */
export interface SummaryContext {
  startedAt?: string;
  diff?: EventOf<'TurnDiff'>;
}

export function summaryLines(envelope: Envelope, { startedAt, diff }: SummaryContext): Line[] {
  const duration = Date.parse(envelope.at) - Date.parse(startedAt ?? '');
  const note = duration >= 0 ? formatDuration(duration) : '';
  return [
    blank,
    ...endLines(envelope, note),
    ...changeLines(envelope.changedFiles, diff),
    ...(envelope.type === 'TurnComplete' && envelope.delivery
      ? [{ lead: '  ', text: `Delivered ${describeDelivery(envelope.delivery)}`, fit: 'exact' } as const]
      : []),
    { lead: '  ', text: usageText(envelope.usage), tone: 'dim' },
    ...nextStepLines(envelope),
  ];
}

function endLines(envelope: Envelope, note: string): Line[] {
  if (envelope.type === 'TurnAborted') {
    return [{ lead: '■ ', leadTone: 'yellow', text: `Aborted: ${envelope.reason}`, tone: 'bold', note }];
  }
  if (envelope.error) return errorLines(envelope.error, note);
  return [{ lead: '✓ ', leadTone: 'green', text: 'Done', tone: 'bold', note }];
}

export function errorLines({ code, message, httpStatus, requestId, lost }: TurnError, note = ''): Line[] {
  const trace = [httpStatus && `HTTP ${httpStatus}`, requestId && `request ${requestId}`].filter(Boolean).join(' · ');
  const lines: Line[] = [
    { lead: '✗ ', leadTone: 'red', text: `Failed: ${code}`, tone: 'bold', note },
    { lead: '  ', text: message },
  ];
  if (trace) lines.push({ lead: '  ', text: trace, tone: 'dim' });
  return [...lines, ...(lost ? lostLines(lost) : []), blank];
}

function lostLines(lost: LostCall): Line[] {
  const field = (name: string, text: string): Line => ({ lead: `  ${name.padEnd(8)}`, leadTone: 'dim', text });
  const tail = outputTail(lost.output, 'long');
  return [
    blank,
    field('Call', callTitle(lost)),
    field('Host', lost.host),
    field('Output', tail.length > 0 ? 'so far:' : 'none so far'),
    ...tail,
  ];
}

const compact = (count: number) =>
  count < 1000 ? `${count}` : count < 999_950 ? `${+(count / 1e3).toFixed(1)}k` : `${+(count / 1e6).toFixed(1)}M`;

function usageText({ inputTokens, cachedInputTokens, outputTokens, costUsd }: Usage): string {
  const cached = cachedInputTokens > 0 ? ` (${compact(cachedInputTokens)} cached)` : '';
  return `${compact(inputTokens)} tokens in${cached}, ${compact(outputTokens)} out${costSuffix(costUsd)}`;
}

const MOST_FILES = 10;

function changeLines(changedFiles: string[], turnDiff: EventOf<'TurnDiff'> | undefined): Line[] {
  const stats = diffStats(turnDiff?.diff ?? '');
  const files = changedFiles.length > 0 ? changedFiles : [...stats.keys()];
  const total = [...stats.values()].reduce(
    (sum, file) => ({ ...sum, added: sum.added + file.added, removed: sum.removed + file.removed }),
    { added: 0, removed: 0, binary: false },
  );
  const heading = `${files.length || 'No'} ${files.length === 1 ? 'file' : 'files'} changed`;
  const caveats = [
    turnDiff?.truncated && 'The diff was truncated, so the counts are incomplete.',
    turnDiff?.stale && 'The diff is stale: it is the last one known, and more may have changed.',
  ];

  const lines: Line[] = [{ lead: '  ', text: heading, note: files.length > 1 ? counts(total) : '' }];
  for (const path of files.slice(0, MOST_FILES)) {
    lines.push({ lead: '    ', text: path.replaceAll('\n', ' '), note: counts(stats.get(path)) });
  }
  if (files.length > MOST_FILES)
    lines.push({ lead: '    ', text: `and ${files.length - MOST_FILES} more`, tone: 'dim' });
  for (const text of caveats) if (text) lines.push({ lead: '  ', text, tone: 'yellow' });
  return lines;
}

function counts(file: FileStats | undefined): string {
  if (file?.binary) return 'binary';
  return file && file.added + file.removed > 0 ? `+${file.added} -${file.removed}` : '';
}

/** The command to type after a turn that did not succeed, and what to do before it. */
export function nextStepLines(envelope: Envelope): Line[] {
  const advice = envelope.type === 'TurnAborted' ? 'To continue:' : envelope.error && adviceFor(envelope.error);
  if (!advice) return [];
  // The work is done, and needs no model again.
  const isUndelivered =
    envelope.type === 'TurnComplete' && envelope.error?.code === 'ForgeUnavailable' && envelope.lastAgentMessage;
  return [blank, { text: advice }, commandLine(pawlCommand(isUndelivered ? 'deliver' : 'resume', envelope.turnId))];
}

function adviceFor(error: TurnError): string {
  switch (error.code) {
    case 'Fatal':
      return FATAL_ADVICE;
    case 'SessionBudgetExceeded':
      return error.budget === 'repeats'
        ? 'To continue, add a hint for the model to:'
        : 'To continue with a fresh budget:';
    case 'CheckFailed':
      return 'To let the agent try again:';
    case 'ContextWindowExceeded':
      return 'Start a new thread with pawl run, or add --model with a larger context window to:';
    default:
      return exitCodeOf(error) === 75
        ? `Try again ${when(error.retryAt)} with:`
        : 'Fix the cause first, then continue with:';
  }
}

function when(retryAt: string | undefined): string {
  if (!retryAt) return 'later';
  const wait = Date.parse(retryAt) - Date.now();
  return wait > 0 ? `after ${retryAt} (in ${formatDuration(wait)})` : `after ${retryAt}`;
}
