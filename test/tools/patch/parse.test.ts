import fc from 'fast-check';
import { PatchError } from '../../../tools/patch/errors.ts';
import { patchInCommand } from '../../../tools/patch/heredoc.ts';
import { parsePatch } from '../../../tools/patch/parse.ts';
import { patchOf } from './scratch.ts';

const patch = patchOf('*** Add File: a b.txt', '+x');

describe('parsePatch', () => {
  test.each([
    ['plain', patch],
    ['padded', `\n  ${patch} \n\n`],
    ['with CRLF and a BOM', `\uFEFF${patch.replaceAll('\n', '\r\n')}\r\n`],
    ['in a heredoc', `<<'EOF'\n${patch}\nEOF\n`],
    ['as a command', `apply_patch <<PATCH\n${patch}\nPATCH`],
    ['with blank lines between', patchOf('', '*** Add File: a b.txt', '+x', '')],
  ])('reads a patch %s', (_name, text) => {
    expect(parsePatch(text)).toEqual([{ type: 'add', path: 'a b.txt', content: 'x\n' }]);
  });

  test('keeps the CRs of a new file when the patch itself has none', () => {
    expect(parsePatch(patchOf('*** Add File: a.bat', '+x\r'))[0].content).toBe('x\r\n');
  });

  test.each([
    ['', /Line 1 .*Begin Patch/],
    ['*** Begin Patch\n*** Add File: a\n+cut sho', /Line 3 .*End Patch/],
    [patchOf(), /Add File/],
    [patchOf('*** Add File: a', 'bare'), /Line 3 .*"bare"/],
    [patchOf('*** Add File: a/'), /path of a file/],
    [patchOf('*** Delete File: a\0b'), /path of a file/],
    [patchOf('*** Update File: a', '@@', ' only context'), /"-" or "\+"/],
    [patchOf('*** Update File: a', '@@', '-a', 'bare'), /Line 5/],
    [`${patch}\n${patch}`, /Line 4/],
    [patchOf('*** Add File: a', `+${'x'.repeat(4 << 20)}`), /larger than 4 MiB/],
    [patchOf('*** Update File: a', '@@\n-a\n'.repeat(5001)), /more than 5000/],
  ])('rejects bad input %#', (text, message) => {
    expect(() => parsePatch(text)).toThrow(message);
  });

  test('throws nothing but its own error', () => {
    const markers = ['Add File: a', 'Update File: a', 'Delete File:', 'Move to: b', 'End of File', 'End Patch'];
    const start = fc.constantFrom('', '+', '-', ' ', '@@', '<<EOF', ...markers.map((marker) => `*** ${marker}`));
    const line = fc
      .tuple(start, fc.oneof(fc.constant(''), fc.string({ unit: 'binary' })))
      .map((parts) => parts.join(''));
    const outcomeOf = (text) => {
      try {
        return parsePatch(text).length > 0 && 'parsed';
      } catch (error) {
        return error instanceof PatchError ? error.outcome : error;
      }
    };
    fc.assert(
      fc.property(fc.array(line), fc.boolean(), (lines, framed) => {
        expect(['parsed', 'rejected']).toContain(outcomeOf(framed ? patchOf(...lines) : lines.join('\n')));
      }),
      { numRuns: 2000 },
    );
  });
});

describe('patchInCommand', () => {
  test.each([
    [`apply_patch <<'EOF'\n${patch}\nEOF\n`, { patch }],
    [`applypatch<<"END"\n${patch}\nEND`, { patch }],
    [`apply_patch <<-EOF\n\t${patch.replaceAll('\n', '\n\t')}\n\tEOF`, { patch }],
    [`apply_patch <<EOF\n${patch}`, { patch }],
    [`cd src/lib && apply_patch <<EOF\n${patch}\nEOF`, { patch, workdir: 'src/lib' }],
    [`cd 'my dir' && apply_patch '${patch}'`, { patch, workdir: 'my dir' }],
    [String.raw`apply_patch 'it'\''s $x'`, { patch: "it's $x" }],
    [String.raw`apply_patch "say \"\$x\" \n"`, { patch: String.raw`say "$x" \n` }],
  ])('recognises %j', (cmd, expected) => {
    expect(patchInCommand(cmd)).toEqual(expected);
  });

  test.each([
    `apply_patch <<EOF\n${patch}\nEOF\nnpm test`,
    `apply_patch <<EOF\n${patch}\nEOF\ncat <<EOF\nx\nEOF`,
    `apply_patch <<EOF && npm test\n${patch}\nEOF`,
    `ls; apply_patch <<EOF\n${patch}\nEOF`,
    `cd $DIR && apply_patch <<EOF\n${patch}\nEOF`,
    `apply_patch '${patch}' && ls`,
    'apply_patch "$(cat fix.patch)"',
    'apply_patch < fix.patch',
    'apply_patches <<EOF\nEOF',
    'apply_patch',
  ])('leaves %j to the shell', (cmd) => {
    expect(patchInCommand(cmd)).toBeUndefined();
  });
});
