import fc from 'fast-check';
import { editContent } from '../../../tools/patch/edit.ts';
import { LineSearch } from '../../../tools/patch/line-search.ts';
import { parsePatch } from '../../../tools/patch/parse.ts';
import { patchOf } from './scratch.ts';

const editWithNotes = (content, lines) =>
  editContent('f', Buffer.from(content), parsePatch(patchOf('*** Update File: f', ...lines))[0].chunks);
const edit = (content, lines) => editWithNotes(content, lines).content;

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

const TWINS = 'def f():\n\tif a:\n\t\tsave()\ndef g():\n\tif b:\n\t\t\tsave()\n';
const METHODS = 'class A:\n  def f():\n    x\nclass B:\n  def f():\n    x\n';

test.each([
  ['indentation', TWINS, '-    save()', /ambiguous.* line 3 and at line 6/],
  ['trailing space', 'a \nb\na\t\n', '-a', /ambiguous.* line 1 and at line 3/],
  ['typography', '“a”\n”a”\n', '-"a"', /ambiguous.* line 1 and at line 2/],
  ['blank context that the file lacks', 'a\nb\na\nc\n', '-a|+x||', /ambiguous.* line 1 and at line 3/],
  ['two fits under one anchor', METHODS + '  def g():\n    x\n', '@@ class B:|-x', /line 6 and at line 8/],
  ['an inexact anchor', METHODS, '@@ def f():|-    x', /anchor.* line 2 and at line 5/],
  ['a better fit beyond the anchor', TWINS, '@@ def f():|-\t\t\tsave()', /ambiguous.* line 3 and at line 6/],
  ['an added line at an unknown depth', 'a:\n\tb\n', '   b|+    c', /Line 2 is indented with "\\t"/],
  ['an added line that may be nested', '    if a:\n', ' if a:|+    b', /unclear how to indent "b"/],
  ['one indentation for two', '\ta\n\t\tb\n', '   a|   b|+  c', /unclear how to indent "c"/],
])('what could mean two things is refused: %s', (_name, before, patch, message) => {
  expect(() => edit(before, patch.split('|'))).toThrow(message);
});

test.each([
  ["a Makefile's tab", 'all:\n\ta\n', ' all:|-    a|+    b', 'all:\n\tb\n', /inexact.*line 1.*\n.*file's indentation/],
  ["added lines in the file's own style", '\ta\n', '-  a|+\tb', '\tb\n', /ignoring indentation\.$/],
  ['context that lacks its sign', '    a\n', '    a|+    b', '    a\n    b\n', /ignoring indentation\.$/],
  ['an anchor that settles it', TWINS, '@@ def f():|-  save()', TWINS.replace('\t\tsave()\n', ''), /line 3/],
  ['stacked anchors', METHODS, '@@ class A:|@@ def f():|-    x', METHODS.replace('    x\n', ''), /inexact anchor/],
  ['two exact fits', 'a\nb\na\n', '-a|+x', 'x\nb\na\n', /line 1 and again at line 3/],
  ['an addition with no place', 'a\n', '@@ -0,0 +1 @@|+x', 'a\nx\n', /end of the file/],
  ['a NUL as output shows it', 'a\0\n', ' a␀|+b', 'a\0\nb\n', /inexact/],
  ['none, where the order decides', 'a\na\n', '@@|-a|+x|@@|-a|+y', 'x\ny\n', /^$/],
])('a liberty is told to the model: %s', (_name, before, patch, after, told) => {
  const { content, notes } = editWithNotes(before, patch.split('|'));
  expect([content.toString(), notes.join('\n')]).toEqual([after, expect.stringMatching(told)]);
});

test('the work on one file is bounded', () => {
  expect(() => edit('\n'.repeat(500_001), ['+x'])).toThrow(/over 500000 lines/);
  const lines = Array.from({ length: 1000 }, (_, index) => `${index}${'a'.repeat(6400)}`);
  const chunks = lines.slice(0, 300).map((line) => `@@\n-${line}`);
  expect(() => edit(lines.map((line) => ` ${line}\n`).join(''), chunks)).toThrow(/fewer chunks/);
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
      expect(new LineSearch('f', file).find(wanted, from)?.start ?? -1).toBe(
        file.join('').indexOf(wanted.join(''), from),
      );
    }),
    { numRuns: 500 },
  );
});
