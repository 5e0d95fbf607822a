import fc from 'fast-check';
import { editContent } from '../../../tools/patch/edit.ts';
import { parsePatch } from '../../../tools/patch/parse.ts';
import { LineSearch } from '../../../tools/patch/place-chunks.ts';
import { patchOf } from './scratch.ts';

const edit = (content, lines) =>
  editContent('f', Buffer.from(content), parsePatch(patchOf('*** Update File: f', ...lines))[0].chunks);

test.each([
  ['CRLF, a BOM and no last newline', '\uFEFFa\r\nb\r\nc', '@@|-a|+x| b', '\uFEFFx\r\nb\r\nc'],
  ['a BOM that the patch repeats', '\uFEFFa\n', '-\uFEFFa|+\uFEFFx', '\uFEFFx\n'],
  ['mixed endings', 'a\nb\r\nc\nd\r\n', '-b|-c|+x|+y| d|+z', 'a\nx\r\ny\nd\r\nz\r\n'],
  ['adding after an unended line', 'a\r\nb', ' b|+c', 'a\r\nb\r\nc'],
  ['removing an unended line', 'a\r\nb', '-b', 'a'],
  ['replacing the only line', 'a', '-a|+b', 'b'],
  ['removing everything', '\uFEFFa', '-a', '\uFEFF'],
  ['an empty file', '', '+a', 'a\n'],
  ['CRs pasted into the patch', 'a\r\nb\r\n', '-a\r|+x\r', 'x\r\nb\r\n'],
  ['trailing space in context', 'a \t\nb\n', ' a|-b|+c', 'a \t\nc\n'],
  ['indentation in context', '\ta\nb\n', '   a|-b|+c', '\ta\nc\n'],
  ['typographic context', '“a”\u00A0–\u2003‘b’\nb\n', ` "a" - 'b'|-b|+c`, '“a”\u00A0–\u2003‘b’\nc\n'],
  ['an exact match after a loose one', ' a\na \na\n', '-a|+x', ' a\na \nx\n'],
  ['blank context as an empty line', 'a\nb\na\n\nb\n', ' a||-b|+c', 'a\nb\na\n\nc\n'],
  ['blank context that the file lacks', 'a\n', '-a|+b||', 'b\n'],
  ['each chunk after the one before', 'a\na\n', '@@|-a|+x|@@|-a|+y', 'x\ny\n'],
  ['stacked anchors', 'f\nv\nB\nv\nf\nv\n', '@@ B|@@ f|-v|+w', 'f\nv\nB\nv\nf\nw\n'],
  ['an anchor repeated as context', 'f\nv\n', '@@ f| f|-v|+w', 'f\nw\n'],
  ['an addition after an anchor', 'a\nb\n\n', '@@ a|+x|', 'a\nx\nb\n\n'],
  ['an addition with no place, before another chunk', 'a\nb\n', '@@|+z|@@|-a|+x', 'x\nb\nz\n'],
  ['the end of the file', 'a\nb\na\n', '-a|+x|*** End of File', 'a\nb\nx\n'],
  ['habits from unified diffs', 'a', '@@ -1 +1 @@|-a|\\ No newline at end of file|+b', 'b'],
  ['content that looks like markers', '@@\n*** End Patch\n', ' @@| *** End Patch|+*** x', '@@\n*** End Patch\n*** x\n'],
])('%s', (_name, before, patch, after) => {
  expect(edit(before, patch.split('|')).toString()).toBe(after);
});

test.each([
  [' one| two|-tree', /starts at line 1, but line 3 is "three" where the patch has "tree"/],
  ['-three|+x|@@|-one', /Chunk 2 .*after line 3:\none\nThat is at line 1/],
  ['@@ thr|+x', /anchor.*line 3 is "three"/s],
  ['-one|*** End of File', /at the end of the file/],
  [' three|-four', /the file ends/],
  ['-absent', /no line "absent"/],
])('a misfit says what was expected and where: %s', (patch, message) => {
  expect(() => edit('one\ntwo\nthree\n', patch.split('|'))).toThrow(message);
});

test('the work on one file is bounded', () => {
  expect(() => edit('\n'.repeat(500_001), ['+x'])).toThrow(/over 500000 lines/);
  const file = ` ${'a'.repeat(6400)}\n`.repeat(1000);
  expect(() => edit(file, Array(300).fill(`@@\n-${'a'.repeat(6400)}`))).toThrow(/fewer chunks/);
});

test('a generated edit round-trips byte for byte', () => {
  const bytes = fc.uint8Array({ maxLength: 6 }).map((array) => array.filter((byte) => byte !== 10 && byte !== 13));
  const row = fc.record({ sign: fc.constantFrom(' ', ' ', '-', '+'), bytes, split: fc.boolean() });
  const shape = fc.record({
    bom: fc.constantFrom('', '\uFEFF'),
    eol: fc.constantFrom('\n', '\r\n'),
    ended: fc.boolean(),
  });
  fc.assert(
    fc.property(fc.array(row, { maxLength: 20 }), shape, (generated, { bom, eol, ended }) => {
      // Numbered lines are unique. Added ones are text; the others are any bytes, which the model reads as UTF-8.
      const fixed = ['-', ' ', ' '].map((sign) => ({ sign, bytes: [], split: false }));
      const rows = [...fixed, ...generated].map(({ sign, bytes, split }, index) => {
        const raw = Buffer.concat([Buffer.from(`${index}:`), Buffer.from(bytes)]);
        return { sign, raw: sign === '+' ? Buffer.from(raw.toString()) : raw, split: split && sign !== '+' };
      });
      const without = (sign) => {
        const lines = rows.filter((each) => each.sign !== sign).flatMap(({ raw }) => [raw, Buffer.from(eol)]);
        return Buffer.concat([Buffer.from(bom), ...(ended ? lines : lines.slice(0, -1))]);
      };
      const patch = rows.flatMap(({ sign, raw, split }) => [...(split ? ['@@'] : []), sign + raw.toString()]);
      expect(edit(without('+'), patch).toString('hex')).toBe(without('-').toString('hex'));
    }),
    { numRuns: 500 },
  );
});

test('the search finds what a plain one finds', () => {
  const lines = (minLength, maxLength) => fc.array(fc.constantFrom('a', 'b'), { minLength, maxLength, size: 'max' });
  fc.assert(
    fc.property(lines(0, 40), lines(1, 6), fc.nat(10), (file, wanted, from) => {
      expect(new LineSearch('f', file).find(wanted, from) ?? -1).toBe(file.join('').indexOf(wanted.join(''), from));
    }),
    { numRuns: 500 },
  );
});
