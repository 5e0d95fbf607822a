// A diff by file, for the HTML report and the console.

import { html } from 'hono/html';
import { describeGaps, type DiffGaps } from '../../protocol/diffs.ts';
import { pathOf } from './diff-stats.ts';
import { fitted, visible, type Markup } from './markup.ts';
import { counted } from './words.ts';

export interface Diff extends DiffGaps {
  diff: string;
  truncated: boolean;
  stale: boolean;
}

const MOST_LINES = 20_000;
const LINE_BYTES = 2000;
/** A longer file starts folded. */
const OPEN_LINES = 200;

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

export function caveatsMarkup(diff: Diff | undefined): Markup[] {
  return [
    diff?.truncated && 'The diff was truncated. pawl diff --turn prints more.',
    diff?.stale && 'The diff is stale: it is the last one known, and more may have changed.',
    ...describeGaps(diff ?? {}),
  ].flatMap((text) => (text ? html`<p class="warn">${visible(text)}</p>` : []));
}

export function diffMarkup(diff: Diff | undefined): Markup {
  const lines = (diff?.diff ?? '').replace(/\n$/, '').split('\n');
  const files = `\n${lines.slice(0, MOST_LINES).join('\n')}`.split('\ndiff --git ').slice(1);
  const left = lines.length - MOST_LINES;
  return html`${caveatsMarkup(diff)}
  ${files.length > 0 ? files.map((file) => fileMarkup(file.split('\n'))) : html`<p class="dim">No files changed.</p>`}
  ${left > 0 && html`<p class="warn">Left out: ${counted(left, 'line')}. pawl diff --turn prints them.</p>`}`;
}
