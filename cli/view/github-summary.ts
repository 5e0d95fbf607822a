import type { Envelope } from '../../protocol/events.ts';
import { layOut, type Line } from './line.ts';
import { messageLines } from './messages.ts';
import { plainText } from './plain-text.ts';
import { summaryLines, type TurnFacts } from './summary.ts';

/** Three such blocks stay under the 1 MiB past which GitHub drops a step's summary. */
const BLOCK_CHARACTERS = 60_000;
const PAGE = { columns: 110, colour: false };

/** Markdown in which all that is not pawl's own wording is inside a code block. */
export function stepSummary(envelope: Envelope, facts: TurnFacts): string {
  const answer = envelope.type === 'TurnComplete' ? envelope.lastAgentMessage : null;
  const status = envelope.type === 'TurnAborted' ? 'aborted' : envelope.error ? 'failed' : 'completed';
  const diff = facts.diff?.diff;
  const parts = [
    `### pawl: turn ${status}`,
    codeBlock('text', laidOut([{ text: `Turn ${envelope.turnId}`, fit: 'exact' }, ...summaryLines(envelope, facts)])),
    answer && `#### Final message\n\n${codeBlock('text', laidOut(messageLines(cut(answer))))}`,
    diff && `<details><summary>Diff</summary>\n\n${codeBlock('diff', diff)}\n\n</details>`,
  ];
  return `\n${parts.filter(Boolean).join('\n\n')}\n`;
}

const laidOut = (lines: Line[]) => lines.flatMap((line) => layOut(line, PAGE)).join('\n');

const cut = (text: string) =>
  text.length > BLOCK_CHARACTERS ? `${text.slice(0, BLOCK_CHARACTERS)}\n[The rest is cut.]` : text;

function codeBlock(language: string, text: string): string {
  // Renderers cap the length of a fence, so a very long run of backticks is broken up instead of being outdone.
  const body = plainText(cut(text)).replace(/`{40}(?=`)/g, '$& ');
  const longestRun = (body.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longestRun + 1);
  return `${fence}${language}\n${body.replace(/^\n+/, '').trimEnd()}\n${fence}`;
}
