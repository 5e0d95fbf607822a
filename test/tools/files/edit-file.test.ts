import fs from 'node:fs';
import fc from 'fast-check';
import { Secrets } from '../../../protocol/secrets.ts';
import { editFile, writeFile } from '../../../tools/files/edit-file.ts';
import { replaceText } from '../../../tools/files/replace.ts';
import { textOf } from '../../../tools/files/text.ts';
import { scratch } from '../patch/scratch.ts';

const KEY = 'sk-0123456789-a-long-key';
const secrets = new Secrets([KEY]);
const latin1 = (text) => Buffer.from(text, 'latin1');
const run = (tool, { context }, input) => tool.run(tool.input.parse(input), context);
const edit = (project, old_string, new_string, more) =>
  run(editFile(secrets), project, { path: 'f', old_string, new_string, ...more });
const write = (project, path, content) => run(writeFile(secrets), project, { path, content });

test.each([
  ['text that looks like a pattern', 'a = 1\n', '1', "$& $1 $'", "a = $& $1 $'\n"],
  ['CRLF', 'a\r\nb\r\n', 'a\nb', 'a\nx\ny\nb', 'a\r\nx\r\ny\r\nb\r\n'],
  ['CRLF sent for LF', 'a\nb\n', 'a\r\nb', 'x\r\ny', 'x\ny\n'],
  ['mixed endings', 'a\r\nb\nc\r\nd', 'a\nb\nc\nd', 'A\nb\nc\nD\nE', 'A\r\nb\nc\r\nD\r\nE'],
  ['a BOM and no last newline', '\uFEFFa', '\uFEFFa', 'b', '\uFEFFb'],
  ['characters that share half a pair', '😀\n', '😀', '😁', '😁\n'],
  ['Latin-1', latin1('\xE9\n1 caf\xE9 2\n'), '1 caf\uFFFD 2', '3 caf\uFFFD 4', latin1('\xE9\n3 caf\xE9 4\n')],
  ['a deletion', 'a\r\nb\r\n', 'a\n', '', 'b\r\n'],
])('an edit keeps all else: %s', async (_, before, old, replacement, after) => {
  const project = scratch({ f: before });
  fs.chmodSync(project.file('f'), 0o751);
  expect((await edit(project, old, replacement)).outcome).toBe('completed');
  expect([fs.readFileSync(project.file('f')), project.mode('f')]).toEqual([Buffer.from(after), 0o751]);
});

const CODE = 'def total(items):\n\tprices = [item.price for item in items]\n\treturn max(prices)\n';

test.each([
  ['twice', 'a\nb\na\n', 'a', 'x', /2 times, at lines 1, 3.*replace_all/],
  ['overlapping', 'aaa', 'aa', 'x', /2 times/],
  ['empty', 'a', '', 'x', /write_file/],
  ['no change', 'a', 'a', 'a', /the same/],
  ['spaces for a tab', CODE, '    return max(prices)', 'x', /line 3 differs in its tabs.*\n3\t\treturn max/],
  [
    'one wrong line',
    CODE,
    'def total(items):\n\tprices = []\n',
    'x',
    /line 2 differs:\n1\tdef.*\n2\t\tprices = \[item/,
  ],
  ['a misremembered word', CODE, 'return maximum(price)', 'x', /line 3 differs:\n3\t/],
  ['line numbers', CODE, '3\t\treturn max(prices)', 'x', /line number/],
  ['nothing like it', CODE, 'zzzz', 'x', /Read it again/],
  ['UTF-16', Buffer.from('\uFEFFab', 'utf16le'), 'ab', 'x', /UTF-16/],
  ['bytes that cannot be told', latin1('a\xE9b'), 'a\uFFFDb', '\uFFFDx\uFFFD', /not UTF-8/],
  [
    'a key where the line is cut',
    `token = ${'x'.repeat(165)}${KEY}${'y'.repeat(400)}`,
    'token = xxy',
    'x',
    /x\[redacted\]/,
  ],
])('an edit fails, changes nothing and says why: %s', async (_, before, old, replacement, why) => {
  const project = scratch({ f: before });
  const untouched = project.everything();
  expect(await edit(project, old, replacement)).toEqual({ outcome: 'failed', text: expect.stringMatching(why) });
  expect(project.everything()).toEqual(untouched);
});

test('replace_all gives each place its own ending, and cannot make a huge file', async () => {
  const project = scratch({ f: 'a\r\na\n', big: 'a'.repeat(1000) });
  expect((await edit(project, 'a', 'x\ny', { replace_all: true })).text).toContain('2 occurrence');
  expect(project.read('f')).toBe('x\r\ny\r\nx\ny\n');
  expect((await edit(project, 'a', 'x'.repeat(20_000), { replace_all: true, path: 'big' })).text).toContain('16 MiB');
});

test('a write makes folders, and keeps the mode, BOM, endings and link of a file that it replaces', async () => {
  const project = scratch({ f: '\uFEFFa\r\n' });
  fs.chmodSync(project.file('f'), 0o750);
  fs.symlinkSync('f', project.file('link'));
  expect((await write(project, 'deep/er/g', '')).text).toMatch(/^A deep\/er\/g$/m);
  expect((await write(project, 'link', 'x\ny\n')).text).toMatch(/^M link$/m);
  expect([project.read('deep/er/g'), project.read('f'), project.mode('f')]).toEqual(['', '\uFEFFx\r\ny\r\n', 0o750]);
});

test('a write does not destroy what the model could not see', async () => {
  const project = scratch({ env: `KEY=${KEY}\n`, old: latin1('caf\xE9'), 'folder/f': '' });
  const untouched = project.everything();
  for (const [path, content] of Object.entries({ env: 'KEY=[redacted]\n', old: 'caf\uFFFD!', folder: '', 'old/f': '' }))
    expect((await write(project, path, content)).outcome).toBe('failed');
  expect(project.everything()).toEqual(untouched);
});

test.each(['', 'a/', 'a/..', 'a\0b', 'a\nb'])('the path %j is invalid', (path) => {
  expect(writeFile(secrets).input.safeParse({ path, content: '' }).success).toBe(false);
});

test('neither tool writes outside the writable roots by any route', async () => {
  const project = scratch({ '.git/config': 'a', '../outside/f': 'a', f: 'a' });
  for (const [name, target] of Object.entries({ out: '', file: '/f', dangling: '/new' }))
    fs.symlinkSync(`../outside${target}`, project.file(name));
  const untouched = project.everything();
  for (const path of ['../outside/f', 'out/f', 'out/new/g', 'file', 'dangling', '.git/config', '.GIT/hooks/x']) {
    const results = [await edit(project, 'a', 'b', { path }), await write(project, path, 'b')];
    expect([path, ...results.map(({ outcome }) => outcome)]).toEqual([path, 'denied', 'denied']);
  }
  project.context.sandbox.mode = 'read-only';
  expect([(await edit(project, 'a', 'b')).outcome, (await write(project, 'g', 'b')).outcome]).toEqual([
    'denied',
    'denied',
  ]);
  expect(project.everything()).toEqual(untouched);
});

describe('for any file', () => {
  const replace = (content, oldText, newText, all = false) =>
    replaceText('f', content, { oldText, newText, all }, secrets).content;
  const textFrom = (units, minLength = 0) => fc.string({ unit: fc.constantFrom(...units), minLength, maxLength: 12 });
  const letters = ['a', 'b', ' ', '\n', 'é', '€', '😀', '😁'];
  const pieces = [...letters, '\r\n', '\r', '\uFFFD', '\uFEFF'].map((piece) => Buffer.from(piece));
  const broken = ['\xE9', '\x80', '\xE2\x82', '\xF0\x9F\x98', '\xED\xA0\x80', '\xFF'].map(latin1);
  const anyBytes = fc.array(fc.constantFrom(...pieces, ...broken), { maxLength: 12 }).map((all) => Buffer.concat(all));

  test('bytes outside the change survive, also those that old_string quotes', () => {
    fc.assert(
      fc.property(anyBytes, anyBytes, anyBytes, (before, between, after) => {
        const fileWith = (one, two) => Buffer.concat([before, Buffer.from(one), between, Buffer.from(two), after]);
        const [content, wanted] = [fileWith('X', 'Y'), fileWith('PP', 'Q')];
        expect(replace(content, 'Y', 'Q')).toEqual(fileWith('X', 'Q'));
        // As the model would copy them: a CR that is left before an LF is then no different from a CRLF.
        fc.pre(!content.includes('\r\r\n') && !textOf(content).startsWith('\uFEFF'));
        expect(replace(content, textOf(content), textOf(wanted))).toEqual(wanted);
      }),
      { numRuns: 500 },
    );
  });

  test('an edit does what replacing in a string does, in the endings of the file, or fails', () => {
    const edits = fc.record({
      text: textFrom(letters).map((body) => `-\n${body}`),
      oldText: fc.string({ unit: fc.constantFrom(...letters), minLength: 1, maxLength: 2 }),
      newText: textFrom(letters),
      ending: fc.constantFrom('\n', '\r\n'),
      all: fc.boolean(),
    });
    const isClear = ({ text, oldText, newText, all }) =>
      oldText !== newText && text.includes(oldText) && (all || text.indexOf(oldText) === text.lastIndexOf(oldText));
    const edited = ({ text, oldText, newText, ending, all }) =>
      replace(Buffer.from(text.replaceAll('\n', ending)), oldText, newText, all).toString();
    fc.assert(
      fc.property(edits.filter(isClear), (given) => {
        const { text, oldText, newText, ending } = given;
        expect(edited(given)).toBe(text.split(oldText).join(newText).replaceAll('\n', ending));
      }),
      { numRuns: 500 },
    );
    fc.assert(
      fc.property(
        edits.filter((given) => !isClear(given)),
        (given) => {
          expect(() => edited(given)).toThrow(/Cannot edit/);
        },
      ),
      { numRuns: 500 },
    );
  });
});
