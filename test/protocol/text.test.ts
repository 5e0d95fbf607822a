import fc from 'fast-check';
import { formatDuration, parseDuration } from '../../protocol/duration.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { cutMiddle, oneLine } from '../../protocol/text.ts';

const anyText = fc.string({ unit: 'binary', maxLength: 400, size: 'max' });

test('a cut fits its limit, splits no character, and leaves short text alone', () => {
  fc.assert(
    fc.property(anyText, fc.integer({ min: 50, max: 900 }), (text, bytes) => {
      for (const cut of [cutMiddle(text, bytes), oneLine(text, bytes)]) {
        expect(Buffer.byteLength(cut)).toBeLessThanOrEqual(bytes);
        expect(cut.isWellFormed()).toBe(true);
      }
      expect(cutMiddle(text, bytes) === text).toBe(Buffer.byteLength(text) <= bytes);
    }),
  );
});

test('a secret is redacted however the stream is split', () => {
  const secrets = new Secrets(['sk-abcabc123', 'token-sk-abcabc123-long']);
  const piece = fc.constantFrom('sk-abcabc123', 'token-', '-long', 'sk-abc', 'abc123', 's', ' ', 'x');
  fc.assert(
    fc.property(fc.array(piece), fc.integer({ min: 1, max: 30 }), (pieces, size) => {
      const text = pieces.join('');
      const stream = secrets.stream();
      const chunks = text.match(new RegExp(`.{1,${size}}`, 'g')) ?? [];
      expect(chunks.map((chunk) => stream.push(chunk)).join('') + stream.flush()).toBe(secrets.redact(text));
    }),
    { numRuns: 500 },
  );
});

test.each([
  ['90s', 90_000, '1m 30s'],
  ['1.5s', 1500, '1.5s'],
  ['1h30m', 5_400_000, '1h 30m'],
  ['250ms', 250, '250ms'],
  ['2h', 7_200_000, '2h'],
])('the duration %s', (text, ms, shown) => {
  expect([parseDuration(text), formatDuration(ms)]).toEqual([ms, shown]);
});

test.each(['', '10', 'm', '-5s', '5 minutes', '5s x'])('"%s" is no duration', (text) => {
  expect(parseDuration(text)).toBeUndefined();
});
