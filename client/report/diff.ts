import { html } from 'hono/html';
import { pathOf } from './diff-stats.ts';
import { fitted, visible, type Markup } from './markup.ts';
import type { Timeline } from './timeline.ts';
import { counted } from './words.ts';

const MOST_LINES = 20_000;
const LINE_BYTES = 2000;
/** A longer file starts folded. */
const OPEN_LINES = 200;
const MOST_NAMES = 20;

const lineClasses: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk' };

function fileMarkup([names = '', ...lines]: string[]): Markup {
  const firstHunk = lines.findIndex((line) => line.startsWith('@@') || line === 'GIT binary patch');
  const isBinary = lines[firstHunk] === 'GIT binary patch';
  const header = firstHunk === -1 ? lines : lines.slice(0, firstHunk);
  const body = isBinary ? [] : lines.slice(header.length);
  const count = (sign: string) => body.filter((line) => line.startsWith(sign)).length;
  const shown = [...header.filter((line) => !/^(?:index|---|\+\+\+) /.test(line)), ...body].map((line) => {
    const text = visible(fitted(line.replace(/\r$/, ''), LINE_BYTES));
    return html`<span class="${lineClasses[line.charAt(0)] ?? 'context'}">${text}</span>`;
  });
  const counts = isBinary
    ? 'binary'
    : html`<span class="good">+${count('+')}</span> <span class="bad">-${count('-')}</span>`;
  return html`<details class="file" ${body.length <= OPEN_LINES && 'open'}>
    <summary><span class="code">${visible(pathOf([names, ...header]))}</span> ${counts}</summary>
    <pre>${shown}</pre>
  </details>`;
}

export function caveatsMarkup({ diff }: Timeline): Markup[] {
  return [
    diff?.truncated && 'The diff was truncated. pawl diff --turn prints more.',
    diff?.stale && 'The diff is stale: it is the last one known, and more may have changed.',
  ].flatMap((text) => (text ? html`<p class="warn">${text}</p>` : []));
}

export function changedFilesText({ envelope }: Timeline): string {
  const files = envelope?.changedFiles ?? [];
  const more = files.length > MOST_NAMES ? [`and ${files.length - MOST_NAMES} more`] : [];
  return visible([...files.slice(0, MOST_NAMES), ...more].join(', ')) || 'No files';
}

export function diffMarkup(timeline: Timeline): Markup {
  if (!timeline.envelope) return html`<p class="dim">The diff is recorded when the turn ends.</p>`;
  const lines = (timeline.diff?.diff ?? '').replace(/\n$/, '').split('\n');
  const files = `\n${lines.slice(0, MOST_LINES).join('\n')}`.split('\ndiff --git ').slice(1);
  const left = lines.length - MOST_LINES;
  return html`${caveatsMarkup(timeline)}
  ${files.length > 0 ? files.map((file) => fileMarkup(file.split('\n'))) : html`<p class="dim">No files changed.</p>`}
  ${left > 0 && html`<p class="warn">Left out: ${counted(left, 'line')}. pawl diff --turn prints them.</p>`}`;
}
