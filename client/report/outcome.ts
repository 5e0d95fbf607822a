import { html } from 'hono/html';
import type { TurnError } from '../../protocol/errors.ts';
import type { TurnSummary } from '../../protocol/operations.ts';
import { pawlCommand } from '../../protocol/text.ts';
import { caveatsMarkup, changedFilesText } from './diff.ts';
import { printed, visible, type Markup } from './markup.ts';
import type { Timeline } from './timeline.ts';
import { describeWait, resumeAdvice, resumeCommand } from './words.ts';

const ANSWER_BYTES = 256 << 10;

export const field = (name: string, value: Markup | string | number | null | undefined) =>
  value
    ? html`<dt>${name}</dt>
        <dd>${typeof value === 'string' ? visible(value) : value}</dd>`
    : undefined;

export const prose = (text: string) => html`<pre class="prose">${printed(text, ANSWER_BYTES)}</pre>`;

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
    field('Changed', html`<a href="#changes">${changedFilesText(timeline)}</a>${caveatsMarkup(timeline)}`),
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

/** How the turn ended, or where it stands. */
export function outcomeMarkup(turn: TurnSummary, timeline: Timeline): Markup {
  const { envelope } = timeline;
  if (!envelope) return progress(turn, timeline);
  if (envelope.type === 'TurnAborted')
    return html`<h2>Aborted: ${envelope.reason}</h2>
      ${nextStep(turn)}`;
  if (envelope.error) return failure(turn, envelope.error, timeline);
  return html`<h2>Answer</h2>
    ${prose(envelope.lastAgentMessage ?? 'The model ended without a message.')}`;
}
