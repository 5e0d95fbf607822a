import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { applyDelta, createDelta } from '../../ledger/patches/delta.ts';
import { asUtf8, pack, unpack } from '../../ledger/patches/format.ts';
import { placeholderOf, redactedFiles, redactPatch, restoreKeys } from '../../ledger/patches/redaction.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { Snapshots } from '../../workspace/snapshots.ts';
import { scratchFolder } from '../workspace/git-fixtures.ts';

const KEY = `sk-${'0123456789abcdef'.repeat(10)}`;
const PEM = '-----BEGIN KEY-----\nfirst-line-of-it\nsecond-line-of-it\n-----END KEY-----';
const secrets = new Secrets([KEY, PEM]);
const noise = randomBytes(20_000);
const binary = (text) => Buffer.concat([Buffer.alloc(1), noise, Buffer.from(text)]);

async function diffOf(before, after) {
  const { at, sh } = scratchFolder();
  sh('.', 'mkdir work');
  const snapshots = new Snapshots({ gitDir: at('shadow'), workspace: at('work') });
  if (before) fs.writeFileSync(at('work/é f'), before);
  const from = await snapshots.take();
  fs.writeFileSync(at('work/é f'), after);
  const diff = await snapshots.rawDiff(from, await snapshots.take(), 1 << 20);
  return { diff, isExact: async (patch) => (await snapshots.treeAfter(from, [patch])) === diff.tree };
}

test.each([
  ['next to an edit', `${KEY}\n0\n`, `${KEY}\n1\n`],
  ['in an added line', '0\n', `0\n${KEY}\n`],
  ['in a removed line', `${KEY}\n0\n`, '0\n'],
  ['of several lines', undefined, `${PEM}\n`],
  ['in a new binary file', undefined, binary(KEY)],
  ['added to a binary file', binary(''), binary(KEY)],
  ['removed from a binary file', binary(KEY), binary('')],
  ['in UTF-16', undefined, Buffer.from(`\ufeff${KEY}\n`, 'utf16le')],
])('a key %s is not stored, and only who has it can put it back', async (_, before, after) => {
  const { diff, isExact } = await diffOf(before, after);
  for (const { patch, files } of [redactPatch(diff, secrets), redactPatch(diff, secrets, placeholderOf('salt'))]) {
    expect(unpack(patch).toString('latin1').replaceAll('\0', '')).not.toMatch(/0123456789abcdef|line-of-it/);
    expect(files).toEqual(['é f']);
  }
  const { patch } = redactPatch(diff, secrets, placeholderOf('salt'));
  expect(redactedFiles(restoreKeys(patch, new Secrets(['another-key']), 'salt'), 'salt')).toEqual(['é f']);
  expect(await isExact(restoreKeys(patch, secrets, 'salt'))).toBe(true);
});

test("the start of a key in a hunk's heading is dropped, and the patch stays exact", async () => {
  const { diff, isExact } = await diffOf(`KEY=${KEY}\n1\n2\n3\n4\n5\n`, `KEY=${KEY}\n1\n2\n3\n4\n6\n`);
  const { patch, files } = redactPatch(diff, secrets);
  expect([diff.patch.includes('sk-0123'), patch.includes('sk-0123'), files]).toEqual([true, false, []]);
  expect(await isExact(patch)).toBe(true);
});

test('a patch of Latin-1 gives the same bytes after it was a string', async () => {
  for (const before of [undefined, Buffer.from('caf\xe9\n', 'latin1')]) {
    const { diff, isExact } = await diffOf(before, Buffer.from('th\xe9\n', 'latin1'));
    expect(await isExact(Buffer.from(asUtf8(diff.patch, diff.blobs).toString()))).toBe(true);
  }
});

test('a binary patch applies after it was unpacked and packed', async () => {
  for (const before of [undefined, binary('')]) {
    const { diff, isExact } = await diffOf(before, binary('\nGIT binary patch\nliteral 1\n'));
    expect(await isExact(pack(unpack(diff.patch)))).toBe(true);
  }
});

test('a delta gives its target, and has only what is new', () => {
  const [a, b, none, zeros] = [randomBytes(5001), randomBytes(7003), Buffer.alloc(0), Buffer.alloc(9000)];
  const samples = [
    none,
    a.subarray(0, 5),
    a,
    zeros,
    Buffer.concat([a, zeros, b]),
    Buffer.concat([b, Buffer.from('x'), a]),
  ];
  for (const base of samples)
    for (const target of samples) expect(applyDelta(base, createDelta(base, target)).equals(target)).toBe(true);
  expect(createDelta(samples[4], samples[5]).length).toBeLessThan(100);
});
