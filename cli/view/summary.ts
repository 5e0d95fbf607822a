import { formatDuration } from '../../protocol/duration.ts';
import type { LostCall, TurnError } from '../../protocol/errors.ts';
import type { Envelope, EventOf, Usage } from '../../protocol/events.ts';
import { callTitle, outputTail } from './calls.ts';
import { changeLines } from './changes.ts';
import { blank, type Line } from './line.ts';
import { nextStepLines } from './next-step.ts';

/** What the summary needs from the events before the envelope. */
export interface TurnFacts {
  startedAt?: string;
  diff?: EventOf<'TurnDiff'>;
}

export function summaryLines(envelope: Envelope, { startedAt, diff }: TurnFacts): Line[] {
  const duration = Date.parse(envelope.at) - Date.parse(startedAt ?? '');
  const note = duration >= 0 ? formatDuration(duration) : '';
  return [
    blank,
    ...endLines(envelope, note),
    ...changeLines(envelope.changedFiles, diff),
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
  return `${compact(inputTokens)} tokens in${cached}, ${compact(outputTokens)} out${costUsd === undefined ? '' : `, $${costUsd.toFixed(costUsd < 1 ? 4 : 2)}`}`;
}
