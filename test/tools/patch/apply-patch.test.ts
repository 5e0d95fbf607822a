import fs from 'node:fs';
import fc from 'fast-check';
import { applyPatch, runPatch } from '../../../tools/patch/apply-patch.ts';
import { patchOf, scratch } from './scratch.ts';

test('the example in the description applies', async () => {
  const cart = 'def total(items):\n    prices = [item.price for item in items]\n    return max(prices)\n';
  const { context, read, file } = scratch({ 'src/cart.py': cart, 'old-name.txt': 'kept', 'unused.txt': '' });
  const [input] = /\*\*\* Begin Patch.*\*\*\* End Patch/s.exec(applyPatch.description);
  const { outcome, text } = await applyPatch.run({ input }, context);
  expect(outcome).toBe('completed');
  expect(text).toContain('A notes/todo.txt\nM src/cart.py\nA new-name.txt\nD old-name.txt\nD unused.txt');
  expect([read('src/cart.py'), read('new-name.txt')]).toEqual([cart.replace('max', 'sum'), 'kept']);
  expect(fs.readdirSync(file('.')).sort()).toEqual(['new-name.txt', 'notes', 'src']);
});

test('modes survive an update, a move and a replacement', async () => {
  const { apply, file, mode } = scratch({ a: '1\n', b: '1\n', c: '1\n' });
  for (const name of ['a', 'b', 'c']) fs.chmodSync(file(name), 0o771);
  await apply(
    '*** Update File: a',
    '+2',
    '*** Update File: b',
    '*** Move to: d/b',
    '*** Delete File: c',
    '*** Add File: c',
  );
  expect(['a', 'd/b', 'c'].map(mode)).toEqual([0o771, 0o771, 0o771]);
});

test('operations on one path see the ones before them', async () => {
  const { apply, read } = scratch();
  await apply(
    '*** Add File: a\n+1',
    '*** Update File: ./a\n-1\n+2',
    '*** Update File: a\n*** Move to: b\n-2\n+3',
    '*** Add File: a/inner\n+4',
    '*** Update File: b\n*** Move to: b\n+5',
  );
  expect([read('a/inner'), read('b')]).toEqual(['4\n', '3\n5\n']);
});

test('an update goes through a link, and a deletion removes only the link', async () => {
  const { apply, read, file } = scratch({ real: '1\n' });
  fs.symlinkSync('real', file('link'));
  expect((await apply('*** Update File: link', '*** Move to: moved')).outcome).toBe('failed');
  await apply('*** Update File: link', '+2', '*** Delete File: link');
  expect([read('real'), fs.readdirSync(file('.'))]).toEqual(['1\n2\n', ['real']]);
});

test('paths are relative to the workdir', async () => {
  const { context, read } = scratch({ 'sub/a': '1\n' });
  await runPatch(patchOf('*** Update File: a', '+2'), 'sub', context);
  expect(read('sub/a')).toBe('1\n2\n');
});

test.each([
  ['*** Add File: a\n+x', /already exists.*Delete File: a/],
  ['*** Update File: a\n*** Move to: dir/b', /already exists.*Delete File: dir\/b/],
  ['*** Add File: a/x', /a is not a usable folder/],
  ['*** Delete File: dir', /is a folder/],
  ['*** Delete File: a\n*** Update File: a\n+x', /no such file/],
  [`*** Add File: new/${'n'.repeat(300)}`, /too long/],
])('refuses and changes nothing: %#', async (operation, message) => {
  const { apply, everything } = scratch({ a: '1\n', 'dir/b': '2\n' });
  const before = everything();
  expect(await apply('*** Add File: first', operation)).toEqual({
    outcome: 'failed',
    text: expect.stringMatching(message),
  });
  expect(everything()).toEqual(before);
});

test('a file over the size limit can be deleted but not updated', async () => {
  const { apply, file } = scratch({ big: '' });
  fs.truncateSync(file('big'), 17 << 20);
  expect((await apply('*** Update File: big', '+x')).text).toMatch(/larger than 16 MiB/);
  expect((await apply('*** Delete File: big')).outcome).toBe('completed');
});

/** The lease is read before each write, which is the moment to interfere. */
function beforeWrite(context, count, interfere) {
  let reads = 0;
  context.lease = {
    get expiresAt() {
      if (++reads === count) interfere();
      return Infinity;
    },
  };
}

test('a write that fails says what changed and what did not', async () => {
  const { apply, context, write, read } = scratch({ a: '1\n' });
  beforeWrite(context, 2, () => write('b', 'theirs'));
  const { outcome, text } = await apply('*** Update File: a', ' 1', '+2', '*** Add File: b', '*** Delete File: a');
  expect([outcome, read('a'), read('b')]).toEqual(['failed', '1\n2\n', 'theirs']);
  expect(text).toMatch(/at b: EEXIST: file already exists\. .*\nDone:\nM a\nNot done:\nA b\nD a$/);
});

test('a folder that becomes a link after the check is not followed', async () => {
  const { apply, context, file, outside } = scratch({ 'dir/a': '' });
  beforeWrite(context, 1, () => {
    fs.rmSync(file('dir'), { recursive: true });
    fs.symlinkSync(outside, file('dir'));
  });
  expect([(await apply('*** Add File: dir/b')).outcome, fs.readdirSync(outside)]).toEqual(['failed', []]);
});

test.each([{ signal: AbortSignal.abort() }, { lease: { expiresAt: 0 } }])(
  'a stopped call writes nothing: %#',
  async (stop) => {
    const { apply, context, file } = scratch();
    Object.assign(context, stop);
    expect([(await apply('*** Add File: a')).outcome, fs.readdirSync(file('.'))]).toEqual(['aborted', []]);
  },
);

test('an abort stops a long patch, which says how far it came, and lets a short one finish', async () => {
  const abortedAt = async (count, length) => {
    const { apply, context, file } = scratch();
    const stop = new AbortController();
    context.signal = stop.signal;
    beforeWrite(context, count, () => stop.abort());
    const result = await apply(...Array.from({ length }, (_, index) => `*** Add File: long-file-name-${index}`));
    return { ...result, written: fs.readdirSync(file('.')).length };
  };
  const { outcome, text, written } = await abortedAt(31, 1000);
  expect([outcome, written]).toEqual(['aborted', 30]);
  expect(text).toMatch(/first 30 of its 1000 .*-29\nNot done:\nA long-file-name-30\n.*\d more lines.*-999$/s);
  expect(await abortedAt(2, 5)).toMatchObject({ outcome: 'completed', written: 5 });
});

test('an abort stops the planning', async () => {
  const { apply, context } = scratch();
  context.signal = AbortSignal.abort();
  expect((await apply('*** Delete File: absent')).outcome).toBe('aborted');
});

test('the output says when a match was inexact', async () => {
  const { apply, read } = scratch({ Makefile: 'all:\n\techo a\n' });
  const { text } = await apply('*** Update File: Makefile', ' all:', '-    echo a', '+    echo b');
  expect([read('Makefile'), text]).toEqual(['all:\n\techo b\n', expect.stringMatching(/1 of Makefile is inexact/)]);
});

test.each(['b ***', 'b***', '**b**', '"b"', '`b`'])('no file is made with the name %s', async (name) => {
  const { apply, file } = scratch({ a: '' });
  const ends = [await apply(`*** Add File: ${name}`), await apply('*** Update File: a', `*** Move to: ${name}`)];
  expect([...ends.map(({ outcome }) => outcome), ...fs.readdirSync(file('.'))]).toEqual(['rejected', 'rejected', 'a']);
});

test('a refused patch changes nothing', async () => {
  const name = fc.constantFrom('a', 'b', 'dir', 'dir/c', 'a/x', 'new/y', '../outside/z', '.git/config');
  const operation = fc
    .tuple(name, name)
    .chain(([from, to]) =>
      fc.constantFrom(
        `*** Add File: ${from}\n+1`,
        `*** Delete File: ${from}`,
        `*** Update File: ${from}\n-1\n+2`,
        `*** Update File: ${from}\n*** Move to: ${to}`,
      ),
    );
  await fc.assert(
    fc.asyncProperty(fc.array(operation, { maxLength: 3 }), async (operations) => {
      const { apply, everything } = scratch({ a: '1\n', 'dir/c': '1\n' });
      const before = JSON.stringify(everything());
      const { outcome } = await apply('*** Add File: first', ...operations);
      expect(JSON.stringify(everything()) === before).toBe(outcome !== 'completed');
    }),
    { numRuns: 200 },
  );
});
