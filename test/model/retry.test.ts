import fc from 'fast-check';
import { judgeFailure } from '../../model/retry.ts';
import { errorKinds, isRetryable } from '../../protocol/errors.ts';

const api = (kind, fields) => ({ kind, message: 'It failed.', codes: [], details: {}, ...fields });

test('a retry needs both the label and budget', () => {
  const count = fc.integer({ min: 0, max: 8 });
  fc.assert(
    fc.property(fc.constantFrom(...errorKinds), count, count, (kind, retriesMade, maxRetries) => {
      const { error, delayMs } = judgeFailure(api(kind), retriesMade + 1, maxRetries);
      expect([error.kind, delayMs !== undefined]).toEqual([kind, isRetryable(kind) && retriesMade < maxRetries]);
    }),
  );
});

test.each([
  [1, 200],
  [2, 400],
  [5, 3200],
  [100, 60_000],
])('after attempt %i the backoff is within a tenth of %i ms', (attempt, middle) => {
  const delays = Array.from({ length: 200 }, () => judgeFailure(api('Stream'), attempt, 100).delayMs);
  expect(delays.filter((ms) => Math.abs(ms - middle) > middle / 10)).toEqual([]);
  expect(new Set(delays).size).toBeGreaterThan(1);
});

test.each([
  [0, 200],
  [28, 200],
  [1200, 1200],
  [300_000, 300_000],
])("the provider's %i ms becomes %i ms", (delayMs, expected) => {
  expect(judgeFailure(api('Stream', { delayMs }), 5, 5).delayMs).toBe(expected);
});

test.each([300_001, 1e30])('a delay of %d ms ends the turn, with the time to come back', (delayMs) => {
  const soonest = Date.now() + 300_000;
  const verdict = judgeFailure(api('UnexpectedStatus', { delayMs }), 1, 5);
  expect([verdict.error.kind, verdict.delayMs]).toEqual(['RetryLimit', undefined]);
  expect(Date.parse(verdict.error.retryAt)).toBeGreaterThan(soonest);
});

test.each([
  [429, 'RetryLimit'],
  [503, 'UnexpectedStatus'],
])('a %i that outlasts the budget is %s', (httpStatus, kind) => {
  expect(judgeFailure(api('UnexpectedStatus', { details: { httpStatus } }), 6, 5).error).toMatchObject({
    kind,
    httpStatus,
  });
});
