import fc from 'fast-check';
import { Secrets } from '../../protocol/secrets.ts';
import { showNul } from '../../protocol/text.ts';
import { BoundedText, Capture } from '../../sandbox/output.ts';

const anyText = fc.string({ unit: 'binary', maxLength: 40 });
const cuts = fc.array(fc.nat(200));

function captured(text, cutsAt, spec, secrets = []) {
  const capture = new Capture({ maxOutputBytes: 10_000, ...spec }, new Secrets(secrets), () => {});
  const bytes = Buffer.from(text);
  const edges = [0, ...cutsAt.toSorted((a, b) => a - b), Infinity];
  for (let index = 1; index < edges.length; index++) capture.write(bytes.subarray(edges[index - 1], edges[index]));
  return capture.finish();
}

test('bounded text is the whole text, or its head and tail with an exact count of the rest', () => {
  fc.assert(
    fc.property(fc.array(anyText), fc.integer({ min: 2, max: 200 }), (pieces, limit) => {
      const bounded = new BoundedText(limit);
      for (const piece of pieces) bounded.append(piece);
      const raw = pieces.join('');
      const whole = showNul(raw);
      const [head, dropped = 0, tail = ''] = String(bounded).split(
        /\n\[\.\.\. (\d+) bytes of output dropped \.\.\.]\n/,
      );
      const [kept, total] = [Buffer.byteLength(head + tail), Buffer.byteLength(whole)];
      expect([whole.startsWith(head), whole.endsWith(tail), String(bounded).isWellFormed()]).toEqual([
        true,
        true,
        true,
      ]);
      expect(Number(dropped)).toBe(Buffer.byteLength(raw.slice(head.length, raw.length - tail.length)));
      expect(kept).toBeLessThanOrEqual(limit);
      expect(kept).toBeGreaterThanOrEqual(total <= limit ? total : limit - 7);
    }),
  );
});

test('characters and secrets survive any split of the bytes, the secrets as redacted', () => {
  fc.assert(
    fc.property(anyText, anyText, cuts, (before, after, cutsAt) => {
      const { output } = captured(`${before}sk-sécret-key${after}`, cutsAt, {}, ['sk-sécret-key']);
      expect(output).toBe(showNul(`${before}[redacted]${after}`));
    }),
  );
});

test('a phrase is seen in any letter case, across any split, also where the output is dropped', () => {
  const spec = { maxOutputBytes: 4, picksClues: true };
  fc.assert(
    fc.property(anyText, fc.mixedCase(fc.constant('permission denied')), cuts, (padding, phrase, cutsAt) => {
      expect(captured(padding + phrase + padding, cutsAt, spec).clues).not.toEqual([]);
      expect(captured(`${padding} axb permission`, cutsAt, spec).clues).toEqual([]);
    }),
  );
});
