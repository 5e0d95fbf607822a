// The timeline of the HTML report and the console: a row for each entry, with bars that show when it ran.

import { html } from 'hono/html';
import { formatDuration } from '../../protocol/duration.ts';
import { oneLine, pawlCommand } from '../../protocol/text.ts';
import { fitted, printed, visible, type Markup } from './markup.ts';
import {
  callsOf,
  lengthOf,
  mergedSpans,
  openStateOf,
  spanKinds,
  spansOf,
  type Call,
  type Entry,
  type Span,
  type Step,
  type Timeline,
} from './timeline.ts';
import { describeDecision, describeGrant, describeResponse, describeRetry } from './words.ts';

const TITLE_BYTES = 200;
/** The texts of a timeline share this, so that a long turn's page still opens. */
const TEXT_BYTES = { shared: 8 << 20, least: 1 << 10, most: 64 << 10 };

type Tone = 'plain' | 'good' | 'bad' | 'warn' | 'transport' | 'escalation' | 'corrective';

interface Row {
  tags: [Tone, string][];
  title: string;
  isCode?: boolean;
  /** Folded away. `exact` has nothing taken out, because someone may have approved it. */
  exact?: string;
  text?: string;
}

const row = (tone: Tone, tag: string, title: string, text?: string): Row => ({ tags: [[tone, tag]], title, text });

export function describeInput(input: unknown): string {
  if (typeof input === 'string') return input;
  return Object.entries(input ?? {})
    .map(([name, value]) => `${name}: ${typeof value === 'string' ? value : JSON.stringify(value)}`)
    .join('\n');
}

function callRow(call: Call): Row {
  const { begin, end } = call;
  const { callId, tool, summary, input, corrective } = begin;
  const isFault = end && ['failed', 'timedOut', 'lost'].includes(end.outcome);
  const tone = !end ? 'warn' : end.success ? 'good' : isFault ? 'bad' : 'warn';
  const outcome = [
    end?.outcome ?? openStateOf(call),
    end?.exitCode && `exit ${end.exitCode}`,
    end?.executed === false && 'not run',
  ];
  const tags: Row['tags'] = [[tone, outcome.filter(Boolean).join(' · ')]];
  if (corrective) tags.push(['corrective', 'corrective call']);
  const title = tool === 'exec_command' ? `$ ${summary}` : `${tool} ${summary}`;
  return { tags, title, isCode: true, exact: `${tool} (${callId})\n${describeInput(input)}`, text: end?.output };
}

function rowOf(entry: Entry): Row | undefined {
  switch (entry.type) {
    case 'Call':
      return callRow(entry);
    case 'TokenCount':
      return row('plain', 'model', describeResponse(entry));
    case 'AgentMessage':
      return row('plain', 'message', entry.text, entry.text);
    case 'Reasoning':
      return row('plain', 'reasoning', entry.text, entry.text);
    case 'UserMessage':
      return row('warn', 'steered', entry.text, entry.text);
    case 'Warning':
      return row('warn', 'warning', entry.message, entry.message);
    case 'StreamError':
      return row('transport', 'transport retry', describeRetry(entry), entry.error.message);
    case 'EscalationAttempt':
      return row('escalation', 'escalation attempt', `the same call again, ${describeGrant(entry.grant)}`);
    case 'ApprovalRequested': {
      const title = `${entry.approvalId}: asked the ${entry.reviewer} to run ${entry.tool} ${describeGrant(entry.grant)}`;
      return { ...row('warn', 'approval', title, entry.reason), exact: `${title}\n${describeInput(entry.input)}` };
    }
    case 'ApprovalResolved': {
      const title = `${entry.approvalId}: ${describeDecision(entry)}${entry.forThread ? ', for the thread' : ''}`;
      return row(entry.decision === 'approved' ? 'good' : 'warn', 'decision', title, entry.reason);
    }
    case 'AgentSpawned': {
      const command = pawlCommand('show', entry.agentTurnId);
      return { ...row('plain', 'sub-agent', command, command), isCode: true };
    }
    case 'ContextCompacted':
      return row('warn', 'compaction', `from ${entry.tokensBefore} to about ${entry.tokensAfter} tokens`);
    case 'PlanUpdated': {
      const done = entry.plan.filter(({ status }) => status === 'completed').length;
      const plan = entry.plan.map(({ step, status }) => `[${status}] ${step}`).join('\n');
      return row('plain', 'plan', `${done} of ${entry.plan.length} done`, plan);
    }
    default:
      return undefined;
  }
}

export function rowMarkup(entry: Entry, timeline: Timeline, bytes = TEXT_BYTES.most): Markup | undefined {
  const shown = rowOf(entry);
  if (!shown) return undefined;
  const { tags, title, isCode, exact, text } = shown;
  const spans = spansOf(entry, timeline);
  const badges = tags.map(([tone, tag]) => html`<b class="tag ${tone}">${tag}</b> `);
  const cells = [
    html`<span class="what"
      >${badges}<span class="${isCode ? 'code' : 'prose'}">${visible(oneLine(title, TITLE_BYTES))}</span></span
    >`,
    spans.length > 0 && html`<span class="took">${formatDuration(lengthOf(spans))}</span>${bars(spans, timeline)}`,
  ];
  const texts = [exact && visible(fitted(exact, bytes)), text && printed(text, bytes)].filter(Boolean);
  if (texts.length === 0) return html`<div class="row">${cells}</div>`;
  return html`<details>
    <summary class="row">${cells}</summary>
    ${texts.map((body) => html`<pre>${body}</pre>`)}
  </details>`;
}

export const flattened = ({ entries }: Step) =>
  entries.flatMap((entry): Entry[] => (entry.type === 'Call' ? [entry, ...entry.events] : [entry]));

const NOTABLE = new Set(['StreamError', 'Warning', 'ApprovalRequested', 'ContextCompacted', 'UserMessage']);

export const isNotable = (step: Step) =>
  flattened(step).some(({ type }) => NOTABLE.has(type)) ||
  callsOf(step).some(({ begin, end }) => begin.corrective || !end?.success);

export function stepsMarkup(timeline: Timeline, linkTo = (step: number) => `#step-${step}`): Markup[] {
  const share = Math.floor(TEXT_BYTES.shared / timeline.steps.flatMap(flattened).length);
  const bytes = Math.min(Math.max(share, TEXT_BYTES.least), TEXT_BYTES.most);
  return timeline.steps.map(
    (step) =>
      html`<li id="step-${step.number}" class="step ${isNotable(step) ? 'notable' : 'routine'}">
        <a href="${linkTo(step.number)}">${step.number}</a>
        <div>${flattened(step).map((entry) => rowMarkup(entry, timeline, bytes))}</div>
      </li>`,
  );
}

const LEAST_PERCENT = 0.4;

/** SVG, because its geometry needs no inline style, which the page's policy forbids. */
function bars(spans: Span[], timeline: Timeline): Markup {
  const percent = (ms: number) => (100 * ms) / Math.max(1, timeline.to - timeline.from);
  const rectangles = spans.map(({ kind, from, to }) => {
    const width = Math.max(percent(to - from), LEAST_PERCENT);
    const x = Math.min(percent(from - timeline.from), 100 - width);
    return html`<rect class="${kind}" x="${x.toFixed(2)}%" width="${width.toFixed(2)}%" height="100%" />`;
  });
  return html`<svg class="bars" aria-hidden="true">${rectangles}</svg>`;
}

/** The overview joins bars that are closer than a screen can show. */
const OVERVIEW_PIXELS = 2000;

export function overviewMarkup(timeline: Timeline): Markup[] {
  const gap = (timeline.to - timeline.from) / OVERVIEW_PIXELS;
  return spanKinds.map(
    (kind) =>
      html`<div class="lane">
        <span>${kind}</span>
        <span class="took">${formatDuration(lengthOf(mergedSpans(timeline, kind)))}</span>
        ${bars(mergedSpans(timeline, kind, gap), timeline)}
      </div>`,
  );
}
