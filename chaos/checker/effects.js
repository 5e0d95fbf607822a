import { groupBy, ofType } from './lists.js';

export function* repeatedEffects({ marks }) {
  for (const [mark, copies] of groupBy(marks, (each) => each)) {
    if (copies.length > 1) yield `${mark} took effect ${copies.length} times`;
  }
}

/** A call's mark is its id. One that was stopped or lost may have left it or not. */
export function* untrueReports({ marks, events }) {
  const marked = new Set(marks);
  const ends = ofType(events, 'ToolCallEnd');
  for (const { callId, outcome, executed } of ends) {
    if (outcome === 'completed' && !marked.has(callId)) yield `${callId} is reported as completed, but left no mark`;
    if (!executed && marked.has(callId)) yield `${callId} is reported as not executed, but left its mark`;
  }
  const reported = new Set(ends.map(({ callId }) => callId));
  for (const mark of marked) if (!reported.has(mark)) yield `${mark} took effect, and was never reported`;
}
