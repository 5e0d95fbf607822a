import { formatDuration } from '../../protocol/duration.ts';
import type { EventOf, ToolOutcome } from '../../protocol/events.ts';
import { COMMAND_HEADER } from '../../protocol/text.ts';
import type { Line, Tone } from './line.ts';
import { plainText } from './plain-text.ts';

const TAIL_LINES = { short: 3, long: 8 };
/** More than any tail needs, however the output is coloured. */
export const TAIL_CHARACTERS = 16_384;
const EXPLANATION_CHARACTERS = 600;

interface Look {
  mark: string;
  tone: Tone;
  words?: string;
}

const looks: Record<ToolOutcome, Look> = {
  completed: { mark: '✓', tone: 'green' },
  failed: { mark: '✗', tone: 'red', words: 'failed' },
  timedOut: { mark: '✗', tone: 'red', words: 'timed out' },
  denied: { mark: '✗', tone: 'yellow', words: 'denied by the sandbox' },
  declined: { mark: '–', tone: 'yellow', words: 'declined' },
  rejected: { mark: '–', tone: 'yellow', words: 'rejected' },
  blocked: { mark: '–', tone: 'yellow', words: 'blocked' },
  aborted: { mark: '–', tone: 'yellow', words: 'aborted' },
  lost: { mark: '?', tone: 'red', words: 'outcome unknown' },
};

export function callTitle({ tool, summary }: { tool: string; summary?: string }): string {
  if (!summary) return tool;
  if (tool === 'exec_command') return `$ ${summary}`;
  return summary.startsWith(tool) ? summary : `${tool} ${summary}`;
}

/** For a log, which has no live area to show what is running. */
export function callBeginLines(title: string): Line[] {
  return [{ lead: '› ', text: title, fit: 'clip' }];
}

export function callEndLines(title: string, end: EventOf<'ToolCallEnd'>): Line[] {
  const { outcome, executed, exitCode, durationMs, success } = end;
  const look = Object.hasOwn(looks, outcome) ? looks[outcome] : { mark: '·', tone: 'dim' as const, words: outcome };
  const exit = typeof exitCode === 'number' && `exit ${exitCode}`;
  const note = [look.words, exit, executed ? formatDuration(durationMs) : 'not run'].filter(Boolean).join(' · ');
  const head: Line = { lead: `${look.mark} `, leadTone: look.tone, text: title, note, fit: 'clip' };

  if (COMMAND_HEADER.test(end.output) || exit) return [head, ...outputTail(end.output, success ? 'short' : 'long')];
  return success ? [head] : [head, ...explanation(end.output)];
}

/** The last lines that a command printed. */
export function outputTail(output: string, length: keyof typeof TAIL_LINES): Line[] {
  const lines = output
    .replace(COMMAND_HEADER, '')
    .slice(-TAIL_CHARACTERS)
    .split('\n')
    // A progress bar redraws itself after a carriage return: only its last state counts.
    .map((line) => line.split('\r').map(plainText).findLast(Boolean) ?? '')
    .filter((line) => line.trim() !== '');
  const tail = lines.slice(-TAIL_LINES[length]);
  return tail.map((text, index) => ({ ...quoted(text, index === 0 && tail.length < lines.length), fit: 'clip' }));
}

/** A refusal or a tool's own error gives its reason first. */
function explanation(output: string): Line[] {
  const lines = plainText(output.slice(0, EXPLANATION_CHARACTERS)).split('\n').filter(Boolean);
  const shown = lines.slice(0, TAIL_LINES.long);
  const cut = output.length > EXPLANATION_CHARACTERS || shown.length < lines.length;
  return shown.map((text, index) => quoted(cut && index === shown.length - 1 ? `${text}…` : text));
}

function quoted(text: string, afterGap = false): Line {
  return { lead: afterGap ? '  ⋮ ' : '  │ ', leadTone: 'dim', text, tone: 'dim' };
}
