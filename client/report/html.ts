// The HTML report of a turn: the page, then its outcome. The timeline is in waterfall.ts and the diff in diff.ts.

import { createHash } from 'node:crypto';
import { html, raw } from 'hono/html';
import { formatDuration } from '../../protocol/duration.ts';
import type { TurnError } from '../../protocol/errors.ts';
import type { TurnRecord, TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { caveatsMarkup, diffMarkup } from './diff.ts';
import { printed, visible, type Markup } from './markup.ts';
import { STYLE } from './style.ts';
import { timelineOf, type Timeline } from './timeline.ts';
import { overviewMarkup, stepsMarkup } from './waterfall.ts';
import { describeRetries, describeSetting, describeUsage, describeWait, resumeAdvice, resumeCommand } from './words.ts';

const STYLE_HASH = createHash('sha256').update(STYLE).digest('base64');
/** No script, no request, and no style but the page's own, even if some text got past the escaping. */
const POLICY = `default-src 'none'; style-src 'sha256-${STYLE_HASH}'; base-uri 'none'; form-action 'none'`;

/** One page that needs nothing else: it has no script, and asks for no file. */
export function renderHtml(record: TurnRecord): string {
  const { turn, prompt } = record;
  const timeline = timelineOf(record);
  const page = html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="${POLICY}" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${visible(turn.turnId)}: ${turn.status} · pawl</title>
        ${raw(`<style>${STYLE}</style>`)}
      </head>
      <body class="${turn.status}">
        <header>
          <p>
            <b class="tag status">${turn.status}</b> <span class="code">${visible(turn.turnId)}</span>
            <span class="dim">· ${formatDuration(timeline.to - timeline.from)}</span>
          </p>
          <h1>${visible(turn.title)}</h1>
          <nav><a href="#timeline">Timeline</a> <a href="#changes">Changes</a></nav>
        </header>
        <main>
          <section id="outcome" class="card">${outcomeMarkup(turn, timeline)}</section>
          <section id="facts" class="card">
            ${detailsMarkup(turn, timeline)}
            ${
              prompt &&
              prompt !== turn.title &&
              html`<details>
                <summary>The whole prompt</summary>
                ${prose(prompt)}
              </details>`
            }
          </section>
          <section id="timeline">
            <h2>Timeline</h2>
            <label><input type="checkbox" id="notable" /> Hide routine steps</label>
            <div class="card">
              <div class="overview">${overviewMarkup(timeline)}</div>
              <ol>
                ${stepsMarkup(timeline)}
              </ol>
            </div>
          </section>
          <section id="changes">
            <h2>Changes</h2>
            ${timeline.envelope ? diffMarkup(timeline.diff) : html`<p class="dim">The diff is recorded when the turn ends.</p>`}
          </section>
        </main>
      </body>
    </html>`;
  // The template's type allows a promise only because one may be put into it, and none is.
  return `${page as string}\n`;
}

function detailsMarkup(turn: TurnSummary, timeline: Timeline): Markup {
  const details = {
    ...describeSetting(turn, timeline),
    Tokens: describeUsage(turn.usage),
    Retries: describeRetries(timeline).join(', '),
  };
  return html`<dl class="facts">${Object.entries(details).map(([name, value]) => field(name, value))}</dl>`;
}

const ANSWER_BYTES = 256 << 10;

const field = (name: string, value: Markup | string | number | null | undefined) =>
  value
    ? html`<dt>${name}</dt>
        <dd>${typeof value === 'string' ? visible(value) : value}</dd>`
    : undefined;

const prose = (text: string) => html`<pre class="prose">${printed(text, ANSWER_BYTES)}</pre>`;

const command = (text: string) => html`<pre class="command">${visible(text)}</pre>`;

const nextStep = (turn: TurnSummary) =>
  html`<p>${resumeAdvice(turn)}</p>
    ${command(resumeCommand(turn))}`;

function failure(turn: TurnSummary, error: TurnError, timeline: Timeline): Markup {
  const { code, message, lost, httpStatus, requestId, retryAt } = error;
  const fields = [
    lost && [
      field('Call', html`<span class="code">${visible(`${lost.tool}: ${lost.summary}`)}</span>`),
      field('Host', lost.host),
      field('Last output', html`<pre>${printed(lost.output, ANSWER_BYTES) || 'None'}</pre>`),
    ],
    field('HTTP status', httpStatus),
    field('Request', requestId),
    field('Try again at', retryAt),
    field('Changed', html`<a href="#changes">${changedFilesText(timeline)}</a>${caveatsMarkup(timeline.diff)}`),
  ];
  return html`<h2>${code}${lost && ': a call was lost'}</h2>
    ${prose(message)}
    <dl>${fields}</dl>
    ${nextStep(turn)}`;
}

function progress(turn: TurnSummary, timeline: Timeline): Markup {
  const approvals = turn.approvals.map(
    ({ approvalId, tool, summary }) =>
      html`<p>Approval ${approvalId} is open: <span class="code">${visible(`${tool}: ${summary}`)}</span></p>
        ${command(pawlCommand('approve', turn.turnId, approvalId))}`,
  );
  return html`<h2>Still running</h2>
    <p>${describeWait(turn, timeline)}. This page shows the turn as of ${new Date(timeline.to).toISOString()}.</p>
    ${approvals}`;
}

/** How the turn ended, or what it waits on. */
function outcomeMarkup(turn: TurnSummary, timeline: Timeline): Markup {
  const { envelope } = timeline;
  if (!envelope) return progress(turn, timeline);
  if (envelope.type === 'TurnAborted')
    return html`<h2>Aborted: ${envelope.reason}</h2>
      ${nextStep(turn)}`;
  if (envelope.error) return failure(turn, envelope.error, timeline);
  return html`<h2>Answer</h2>
    ${prose(envelope.lastAgentMessage ?? 'The model ended without a message.')}`;
}

const MOST_NAMES = 20;

function changedFilesText({ envelope }: Timeline): string {
  const files = envelope?.changedFiles ?? [];
  const more = files.length > MOST_NAMES ? [`and ${files.length - MOST_NAMES} more`] : [];
  return visible([...files.slice(0, MOST_NAMES), ...more].join(', ')) || 'No files';
}
