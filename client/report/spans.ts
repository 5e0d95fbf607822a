import { timeOf, type Call, type Entry, type Timeline } from './timeline.ts';

export const activities = ['sampling', 'tool', 'waiting'] as const;

export type Activity = (typeof activities)[number];

export interface Span {
  activity: Activity;
  from: number;
  to: number;
}

/** The time that an entry took, within its turn's: an abort cuts a wait short, and workers' clocks differ. */
export function spansOf(entry: Entry, { from, to }: Timeline): Span[] {
  const within = (time: number) => Math.min(Math.max(time, from), to);
  return wholeSpansOf(entry, to).map((span) => ({
    activity: span.activity,
    from: within(span.from),
    to: within(Math.max(span.from, span.to)),
  }));
}

function wholeSpansOf(entry: Entry, now: number): Span[] {
  if (entry.type === 'Call') return callSpans(entry, now);
  const at = timeOf(entry);
  if (entry.type === 'TokenCount') return [{ activity: 'sampling', from: at - entry.durationMs, to: at }];
  if (entry.type === 'StreamError') return [{ activity: 'waiting', from: at, to: at + entry.delayMs }];
  if (entry.type === 'Warning' && entry.retryAt)
    return [{ activity: 'waiting', from: at, to: Date.parse(entry.retryAt) }];
  return [];
}

/** A call runs, except while it waits for an approval. */
function callSpans({ begin, events, end }: Call, now: number): Span[] {
  const changes = [begin, ...events.filter(({ type }) => type === 'ApprovalRequested' || type === 'ApprovalResolved')];
  const awaited = new Set<string>();
  return changes.map((change, index) => {
    if (change.type === 'ApprovalRequested') awaited.add(change.approvalId);
    if (change.type === 'ApprovalResolved') awaited.delete(change.approvalId);
    const next = changes[index + 1] ?? end;
    const activity = awaited.size > 0 ? 'waiting' : 'tool';
    return { activity, from: timeOf(change), to: next ? timeOf(next) : now };
  });
}

/** When the turn was at an activity, in order. Spans that overlap, or are at most `gap` apart, become one. */
export function mergedSpans(timeline: Timeline, activity: Activity, gap = 0): Span[] {
  const spans = timeline.steps
    .flatMap(({ entries }) => entries.flatMap((entry) => spansOf(entry, timeline)))
    .filter((span) => span.activity === activity)
    .sort((a, b) => a.from - b.from);
  const merged: Span[] = [];
  for (const span of spans) {
    const last = merged.at(-1);
    if (last && span.from <= last.to + gap) last.to = Math.max(last.to, span.to);
    else merged.push(span);
  }
  return merged;
}

export const lengthOf = (spans: Span[]) => spans.reduce((sum, { from, to }) => sum + to - from, 0);
