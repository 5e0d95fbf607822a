import { html } from 'hono/html';
import type { Markup } from './markup.ts';
import type { Span } from './spans.ts';
import type { Timeline } from './timeline.ts';

const LEAST_PERCENT = 0.4;

/** SVG, because its geometry needs no inline style, which the page's policy forbids. */
export function bars(spans: Span[], timeline: Timeline): Markup {
  const percent = (ms: number) => (100 * ms) / Math.max(1, timeline.to - timeline.from);
  const rectangles = spans.map(({ activity, from, to }) => {
    const width = Math.max(percent(to - from), LEAST_PERCENT);
    const x = Math.min(percent(from - timeline.from), 100 - width);
    return html`<rect class="${activity}" x="${x.toFixed(2)}%" width="${width.toFixed(2)}%" height="100%" />`;
  });
  return html`<svg class="bars" aria-hidden="true">${rectangles}</svg>`;
}
