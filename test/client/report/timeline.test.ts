import { countRetries, lengthOf, mergedSpans, spanKinds, timelineOf } from '../../../client/report/timeline.ts';
import { noUsage } from '../../../protocol/events.ts';
import { answered, asked, call, complete, end, eventful, recordOf, response, retry, START } from './records.ts';

const shapeOf = (script) =>
  timelineOf(recordOf(script)).steps.map(
    ({ number, entries }) => `${number}: ${entries.map(({ type }) => type).join(' ')}`,
  );

const timesOf = (record, now) => spanKinds.map((kind) => lengthOf(mergedSpans(timelineOf(record, now), kind)));

test('the three kinds of retry are counted apart, and time goes to sampling, tools and waiting', () => {
  expect(countRetries(timelineOf(eventful))).toEqual({ transport: 1, escalation: 1, corrective: 1 });
  expect(timesOf(eventful)).toEqual([12_000, 20_000, 11_000]);
});

test('--setup comes before step 1, and a broken stream that left a whole call is a step', () => {
  expect(shapeOf([call('pawl-setup-1', 'npm ci'), retry(200), call('c1', 'ls'), response()])).toEqual([
    '0: Call',
    '1: StreamError Call',
    '2: TokenCount',
  ]);
});

test('an overflow, a summary and a wait for the provider are not steps', () => {
  const overflow = response(10, { ...noUsage, inputTokens: 200_000 });
  const wait = { type: 'Warning', retryAt: new Date(START).toISOString() };
  const script = [response(), call('c1', 'ls'), wait, overflow, response(), { type: 'ContextCompacted' }, response()];
  expect(shapeOf(script)).toEqual([
    '1: TokenCount Call',
    '2: Warning TokenCount TokenCount ContextCompacted TokenCount',
  ]);
});

test('calls that overlap count once', () => {
  const script = [call('c1', 'a'), 1000, call('c2', 'b'), 1000, end('c1', 0, ''), 1000, end('c2', 0, ''), complete()];
  expect(timesOf(recordOf(script))).toEqual([0, 3000, 0]);
});

test('an abort cuts a backoff short, and an open approval lasts until now', () => {
  expect(timesOf(recordOf([retry(60_000), 500, { type: 'TurnAborted' }]))).toEqual([0, 0, 500]);
  expect(timesOf(recordOf([call('c1', 'ls'), 100, asked('c1', 'ls')]), START + 900)).toEqual([0, 100, 800]);
});

test("a sub-agent's approval is its call's waiting time", () => {
  const agent = call('c1', 'Look', { tool: 'spawn_agent' });
  const script = [agent, 100, asked('inner', 'ls'), 700, answered('inner'), 100, end('c1', 0, ''), complete()];
  expect(timesOf(recordOf(script))).toEqual([0, 200, 700]);
});
