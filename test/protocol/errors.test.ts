import { readFileSync } from 'node:fs';
import { describeError, errorKinds, exitCodeOf, isRetryable, turnError } from '../../protocol/errors.ts';

const manual = readFileSync(new URL('../../docs/running/errors.md', import.meta.url), 'utf8');

const documented = manual
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim()))
  .filter((cells) => /^(yes|no)$/.test(cells[3]))
  .flatMap(([, kinds, , retried, code, exit]) =>
    kinds.split(', ').map((kind) => [kind, retried === 'yes', code, Number(exit)]),
  );

test('the manual lists every kind once', () => {
  expect(documented.map(([kind]) => String(kind)).sort()).toEqual([...errorKinds].sort());
});

test.each(documented)('%s: retried %s, code %s, exit %i', (kind, ...expected) => {
  const error = turnError(kind, 'It failed.');
  expect([isRetryable(kind), error.code, exitCodeOf(error)]).toEqual(expected);
});

test('a usage limit with a known end exits 75, and a code from a newer worker exits 1', () => {
  expect(exitCodeOf(turnError('UsageLimitReached', '', { retryAt: '2033-01-01T00:00:00Z' }))).toBe(75);
  expect(exitCodeOf({ code: 'New', kind: 'New' })).toBe(1);
});

test('a long message is cut in the middle to 2 KiB', () => {
  const { message } = turnError('Stream', `start${'é'.repeat(5000)}end`);
  expect(Buffer.byteLength(message)).toBeLessThanOrEqual(2048);
  expect(message).toMatch(/^start[^]*end$/);
});

test('a description shows the causes', () => {
  const cause = new AggregateError([new Error('ECONNREFUSED')]);
  expect(describeError(new Error('request failed', { cause }))).toBe('request failed: ECONNREFUSED');
});
