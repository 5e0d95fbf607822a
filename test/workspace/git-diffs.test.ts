import fs from 'node:fs';
import { Snapshots } from '../../workspace/snapshots.ts';
import { scratchFolder } from './git-fixtures.ts';

const LIMIT = 1 << 20;

async function changeOf(setup, change, { folder = '.', maxBytes = LIMIT } = {}) {
  const { at, sh } = scratchFolder();
  const head = sh('.', `git init -q a; cd a; touch .keep; ${setup}; git rev-parse HEAD`);
  sh('.', 'cp -a a b');
  const snapshots = new Snapshots({ gitDir: at('shadow'), workspace: at(`a/${folder}`) });
  const from = await snapshots.take();
  sh('a', change);
  const to = await snapshots.take();
  return { at, sh, snapshots, from, to, diff: await snapshots.gitDiff(from, to, head, maxBytes) };
}

const attributes = (rule) => `echo '${rule}' > .gitattributes`;
const crlf = String.raw`printf 'a\r\nb\r\n' > f`;
const utf16 = (text) => `printf '${text}' | iconv -t UTF-16LE > f`;

test.each([
  ['eol=crlf', `${attributes('f text eol=crlf')}; ${crlf}; commit`, 'sed -i s/b/c/ f'],
  ['a new and a removed file', `${attributes('* eol=crlf')}; ${crlf}; commit`, 'mv f g'],
  ['autocrlf', `git config core.autocrlf true; ${crlf}; commit`, 'sed -i s/b/c/ f'],
  ['info/attributes', `echo 'f eol=crlf' > .git/info/attributes; ${crlf}; commit`, 'sed -i s/b/c/ f'],
  ['text=auto over committed CRLF', `${crlf}; commit; ${attributes('* text=auto')}; commit`, 'sed -i s/b/c/ f'],
  ['ident', `${attributes('f ident')}; echo '$Id$' > f; commit; rm f; git checkout -q f`, 'echo more >> f'],
  ['an encoding', `${attributes('f working-tree-encoding=UTF-16LE')}; ${utf16('a\\n')}; commit`, utf16('b\\n')],
  ['a new attribute', 'commit', `${attributes('f eol=crlf')}; ${crlf}`],
  [
    'a rule above the workspace',
    `${attributes('sub/f eol=crlf')}; mkdir sub; (cd sub; ${crlf}); commit`,
    'sed -i s/b/c/ sub/f',
    'sub',
  ],
])('with %s the diff gives the index that git would', async (_, setup, change, folder = '.') => {
  const { at, sh, diff } = await changeOf(setup, change, { folder });
  fs.writeFileSync(at('patch'), diff.patch);
  const applied = sh('b', 'git status -s > /dev/null; git apply --index ../patch; git write-tree');
  expect(applied).toBe(sh('a', 'git add -A; git write-tree'));
});

test('no filter runs, a file in the wrong encoding stays raw, and the raw diff gives the working bytes', async () => {
  const rules = String.raw`printf 'f eol=crlf filter=x\nodd working-tree-encoding=UTF-16\n' > .gitattributes`;
  const { at, snapshots, from, to, diff } = await changeOf(
    `${rules}; ${crlf}; commit; for key in clean smudge process; do git config filter.x.$key "touch $PWD/../ran"; done`,
    'echo mixed >> f; echo no > odd',
  );
  expect(diff.patch.toString()).toMatch(/ a\n b\n\+mixed\n[^]*\+no\n/);
  expect(fs.existsSync(at('ran'))).toBe(false);
  expect(await snapshots.treeAfter(from, [(await snapshots.rawDiff(from, to, LIMIT)).patch])).toBe(to);
});

test('large untracked files are named and not copied, and a tracked one keeps its small change', async () => {
  const { sh, diff } = await changeOf(
    'seq 1700000 > table; commit; mkdir data; for n in 1 2 3 4 5; do truncate -s 9M data/$n; done',
    'echo fixed >> table; head -c 11M /dev/urandom > app',
  );
  expect(diff).toMatchObject({
    truncated: false,
    changedFiles: ['app', 'table'],
    omitted: ['app', 'data/4', 'data/5'],
  });
  expect(diff.patch.toString().match(/^(diff.*|\+fixed)$/gm)).toEqual(['diff --git a/table b/table', '+fixed']);
  expect(sh('shadow', 'find . -size +8M')).toBe('');
});

test('a large file is covered again once it is small', async () => {
  const { sh, snapshots, to } = await changeOf('commit; truncate -s 11M log', 'echo 1 > log');
  sh('a', 'echo 2 >> log');
  const diff = await snapshots.gitDiff(to, await snapshots.take(), null, LIMIT);
  expect([diff.omitted, diff.patch.toString()]).toEqual([[], expect.stringContaining(' 1\n+2\n')]);
});

test('a patch over the limit loses its largest files, and stays whole', async () => {
  const { diff } = await changeOf('commit', 'for n in 3 4 9; do head -c ${n}0K /dev/urandom > $n; done', {
    maxBytes: 100 * 1024,
  });
  expect(diff).toMatchObject({ truncated: false, changedFiles: ['3', '4', '9'], omitted: ['9'] });
});

test('compacting stores the versions of a growing file once, and keeps every snapshot', async () => {
  const grow = 'head -c 60000 /dev/urandom | base64 >> log';
  const { sh, snapshots, from, to } = await changeOf(`commit; for n in {1..9}; do ${grow}; done`, grow);
  for (let turn = 0; turn < 4; turn++) {
    sh('a', grow);
    await snapshots.take();
  }
  await snapshots.compact();
  expect(Number(sh('shadow', 'find objects -type f -exec cat {} + | wc -c'))).toBeLessThan(1_500_000);
  expect((await snapshots.rawDiff(from, to, LIMIT)).changedFiles).toEqual(['log']);
});
