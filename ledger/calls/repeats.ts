// A model that sends one failing call again and again is told so, and then stopped.
import { createHash } from 'node:crypto';
import { summaryOf } from '../../protocol/call-summary.ts';
import type { CallResult, RecordedCall } from '../../protocol/calls.ts';
import { failure } from '../../protocol/errors.ts';
import { inputOf, runtimeNote } from '../../protocol/items.ts';
import { oneLine } from '../../protocol/text.ts';
import { queueMessage } from '../inbox.ts';
import type { TurnTransaction } from '../ledger.ts';
import type { Turn } from '../turn.ts';

const TOLD_AT = 3;
/** Of the calls of one response, so that the turn's row stays small. */
const MOST_TRACKED = 16;

/** What differs between two runs that failed in the same way. Other numbers, such as a count of failures, are news. */
const IDS_AND_TIMES = new RegExp(
  [
    /\b\d{4}[-/]\d\d[-/]\d\d(?:T[\d:.,]+Z?)?/,
    /\b\d\d?:\d\d:\d\d(?:[.,]\d+)?/,
    /\b(?:\d+[hm])*\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|(?:milli)?seconds?|min|minutes?)\b/,
    /\b(?:duration|elapsed|time)\w*\W{1,3}[\d.]+/,
    /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/,
    /\b0x[\da-f]{6,}\b|\b(?=[a-f]*\d)[\da-f]{10,}\b/,
    /(?:\b(?:p?id|node)|_id)\W{1,3}[\w-]*\d[\w-]*/,
    /\/tmp\/[\w.-]+/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
);

const inOrder = (_: string, value: unknown) =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

function fingerprintOf(call: RecordedCall, { outcome, exitCode, text }: CallResult): string {
  const way = [outcome, exitCode, text.replace(IDS_AND_TIMES, '')];
  return createHash('sha256')
    .update(JSON.stringify([call.tool, inputOf(call) ?? call.arguments, way], inOrder))
    .digest('base64url')
    .slice(0, 22);
}

/**
 * Counts the end of one of the model's calls. A row of failures lasts while each response has the call again and nothing
 * succeeds, so that two calls which are repeated together are caught as one is.
 */
export function countRepeat(tx: TurnTransaction, step: number, call: RecordedCall, result: CallResult): void {
  if (result.outcome === 'aborted' || result.isWorkersFault) return;
  const calls = tx.edit('calls');
  if (result.outcome === 'completed') {
    calls.repeats = [];
    return;
  }
  const fingerprint = fingerprintOf(call, result);
  const recent = calls.repeats.filter((repeat) => repeat.step >= step - 1);
  const earlier = recent.find((repeat) => repeat.fingerprint === fingerprint);
  const count = (earlier?.count ?? 0) + 1;
  const summary = `${oneLine(call.tool, 64)}: ${summaryOf(call)}`;
  const repeats = [...recent.filter((repeat) => repeat !== earlier), { fingerprint, count, step, summary }];
  calls.repeats = repeats.sort((a, b) => b.count - a.count || b.step - a.step).slice(0, MOST_TRACKED);
  if (count !== TOLD_AT) return;
  const fact = `The same call has failed in the same way ${count} times in a row (${summary}).`;
  const advice = 'Sending it again will not help, and will end the turn. Try another way, or report what blocks you.';
  tx.emit({ type: 'Warning', message: fact });
  queueMessage(tx, runtimeNote(`<repeated_call>\n${fact} ${advice}\n</repeated_call>`));
}

/** Ends the turn before its next request, if a call has failed `maxRepeats` times in a row. */
export function checkRepeats({ calls }: Turn, maxRepeats: number): void {
  const repeat = calls.repeats.find(({ count }) => count >= maxRepeats);
  if (!repeat) return;
  const message =
    `The same call failed in the same way ${repeat.count} times in a row (max_repeats): ${repeat.summary}. ` +
    "The turn's work is kept: resume it with a hint, or with another model.";
  throw failure('SessionBudgetExceeded', message, { budget: 'repeats' });
}
