import { createHash } from 'node:crypto';
import { html, raw } from 'hono/html';
import { formatDuration } from '../../protocol/duration.ts';
import { describeWorkspace } from '../../protocol/events.ts';
import type { TurnRecord, TurnSummary } from '../../protocol/operations.ts';
import { bars } from './bars.ts';
import { diffMarkup } from './diff.ts';
import { visible, type Markup } from './markup.ts';
import { field, outcomeMarkup, prose } from './outcome.ts';
import { stepsMarkup } from './rows.ts';
import { activities, lengthOf, mergedSpans } from './spans.ts';
import { STYLE } from './style.ts';
import { timelineOf, type Timeline } from './timeline.ts';
import { describeRetries, describeUsage } from './words.ts';

const STYLE_HASH = createHash('sha256').update(STYLE).digest('base64');
/** No script, no request, and no style but the page's own, even if some text got past the escaping. */
const POLICY = `default-src 'none'; style-src 'sha256-${STYLE_HASH}'; base-uri 'none'; form-action 'none'`;

/** The overview joins bars that are closer than a screen can show. */
const OVERVIEW_PIXELS = 2000;

function facts(turn: TurnSummary, timeline: Timeline): Markup {
  const { started } = timeline;
  const labels = Object.entries(turn.labels).map(([name, value]) => `${name}=${value}`);
  const fields = [
    field('Thread', turn.threadId),
    field('Parent', turn.parentTurnId),
    field('Started', new Date(timeline.from).toISOString()),
    field('Model', started && `${started.model} (${started.provider})`),
    field('Workspace', describeWorkspace(turn.workspace)),
    field('Sandbox', started?.sandbox),
    field('Host', turn.host),
    field('Labels', labels.join(', ')),
    field('Tokens', describeUsage(turn.usage)),
    field('Retries', describeRetries(timeline).join(', ')),
  ];
  return html`<dl class="facts">${fields}</dl>`;
}

function overview(timeline: Timeline): Markup[] {
  const gap = (timeline.to - timeline.from) / OVERVIEW_PIXELS;
  return activities.map(
    (activity) =>
      html`<div class="lane">
        <span>${activity}</span>
        <span class="took">${formatDuration(lengthOf(mergedSpans(timeline, activity)))}</span>
        ${bars(mergedSpans(timeline, activity, gap), timeline)}
      </div>`,
  );
}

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
            ${facts(turn, timeline)}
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
              <div class="overview">${overview(timeline)}</div>
              <ol>
                ${stepsMarkup(timeline)}
              </ol>
            </div>
          </section>
          <section id="changes">
            <h2>Changes</h2>
            ${diffMarkup(timeline)}
          </section>
        </main>
      </body>
    </html>`;
  // The template's type allows a promise only because one may be put into it, and none is.
  return `${page as string}\n`;
}
