import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { afterEach, beforeEach } from '@jest/globals';
import { builtFile } from '../../sandbox/paths.ts';
import { findProgram } from '../../workers/programs.ts';
import { patchBetween } from '../../workspace/diff.ts';
import { repositoryRoot } from '../../workspace/repository.ts';
import { openShadowRepository } from '../../workspace/shadow-repository.ts';
import { Snapshots } from '../../workspace/snapshots.ts';

const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
const PRELUDE = `set -e; commit() { git add -A; git -c user.name=t -c user.email=t@example.com commit -qm c; }`;
let root;
const at = (name) => path.join(root, name);
const sh = (script, input) =>
  execFileSync('bash', ['-c', `${PRELUDE}\n${script}`], { cwd: at('repo'), env, input, stdio: 'pipe' }).toString();
const open = (workspace = 'repo', exclude) =>
  new Snapshots({ gitDir: at('shadow'), workspace: at(workspace), exclude });

async function change(script, snapshots = open(), maxBytes = 1 << 20) {
  const before = await snapshots.take();
  sh(script);
  return snapshots.rawDiff(before, await snapshots.take(), maxBytes);
}
const changed = async (...args) => (await change(...args)).changedFiles;

beforeEach(() => {
  root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-snapshots-')));
  fs.mkdirSync(at('repo'));
});
afterEach(() => fs.rmSync(root, { recursive: true, force: true }));

test('the patch reproduces every kind of change', async () => {
  sh(String.raw`printf 'a\r\nb' > crlf; printf 'caf\351\n' > latin; printf '\0\1' > binary; mkdir folder
    touch mode gone file becomes-link folder/x; ln -s a link; cp -a . ../copy`);
  const { patch, changedFiles } = await change(String.raw`printf '\r\nc' >> crlf; printf '\377' >> latin
    printf '\2' >> binary; chmod +x mode; ln -sfn b link; rm -r gone file folder becomes-link; mkdir file
    ln -s a becomes-link; touch file/x folder 'é "q"' $'new\nline' $'\xff' ./-x ':(top)*'`);
  sh('cd ../copy; git apply', patch);
  expect(sh('diff -r --no-dereference . ../copy; test -x ../copy/mode')).toBe('');
  expect(changedFiles).toEqual(expect.arrayContaining(['é "q"', 'new\nline', 'gone', 'mode', ':(top)*']));
});

test.each([
  ['no git', 'true', 'repo'],
  ['no commits', 'git init', 'repo'],
  ['a dirty tree', 'git init; echo 1 > a; commit; echo 2 > a; touch b c; git add b', 'repo'],
  ['SHA-256', 'git init --object-format=sha256; echo 1 > a; commit', 'repo'],
  [
    'a linked worktree',
    'git init; echo 1 > a; commit; git worktree add ../linked; cd ../linked; touch b; commit',
    'linked',
  ],
  ['another owner', 'git init; echo 1 > a; commit; chown -R 12345 . || true', 'repo'],
])('covers a folder with %s', async (_name, setup, folder) => {
  sh(setup);
  const head = sh(`git --git-dir=../${folder}/.git rev-parse -q --verify HEAD || true`).trim() || null;
  expect(await open(folder).baseCommit()).toBe(head);
  expect(await changed(`echo 3 >> ../${folder}/a`, open(folder))).toEqual(['a']);
});

test('an empty .git above the workspace, as other sandboxes leave behind, is no repository', async () => {
  sh('mkdir -p ../outer/.git ../outer/plain');
  expect(await changed('touch ../outer/plain/a', open('outer/plain'))).toEqual(['a']);
});

test('a subfolder is covered alone, under the rules and paths of its repository', async () => {
  sh(`git init; mkdir -p sub/deep; echo '*.log' > .gitignore; echo /sub/local >> .git/info/exclude`);
  const { changedFiles, patch } = await change(
    'git init sub/nested; touch top sub/{a,a.log,local,nested/b}',
    open('repo/sub'),
  );
  expect(changedFiles).toEqual(['sub/a', 'sub/nested/b']);
  expect(patch.toString()).toContain('diff --git a/sub/a b/sub/a');
  expect(await repositoryRoot(at('repo/sub/deep'))).toBe(at('repo'));
  expect(await changed('git init sub; touch sub/c', open('repo/sub'))).toEqual(['sub/c']);
});

test.each(['sub/', 'sub/*', '*'])('a workspace that its repository ignores by %s is covered', async (rule) => {
  sh(`git init; mkdir sub; echo '${rule}' > .gitignore; echo '*.log' > sub/.gitignore`);
  expect(await changed('touch sub/a sub/a.log', open('repo/sub'))).toEqual(['sub/a']);
});

test.each(['true', 'git update-index --split-index'])(
  'ignored files are left out unless tracked (%s)',
  async (setup) => {
    sh(`git init; mkdir out; touch out/kept out/gone; commit; echo out > .gitignore; ${setup}`);
    expect(await changed('echo 1 | tee out/kept out/new; rm out/gone')).toEqual(['out/gone', 'out/kept']);
  },
);

test('a new ignore rule drops new files, and does not show old ones as deleted', async () => {
  sh('touch old.log');
  const snapshots = open();
  const first = await snapshots.take();
  await change('touch new.log', snapshots);
  sh(`echo '*.log' > .gitignore`);
  expect((await snapshots.rawDiff(first, await snapshots.take(), 1000)).changedFiles).toEqual(['.gitignore']);
});

test('files of submodules and nested repositories are ordinary files', async () => {
  sh(`git init ../lib; (cd ../lib; touch a; commit); git init; echo '*.log' > .gitignore
    git -c protocol.file.allow=always submodule add "$PWD/../lib" lib; commit`);
  const script = 'echo 1 > lib/a; git init empty; git init n; git init n/m; touch n/a n/a.log n/m/b';
  expect(await changed(script)).toEqual(['lib/a', 'n/a', 'n/m/b']);
});

test('excluded paths and its own directory are left out', async () => {
  const snapshots = new Snapshots({
    gitDir: at('repo/own'),
    workspace: at('repo'),
    exclude: [at('repo/st[a]te '), root],
  });
  expect(await changed(`mkdir 'st[a]te '; touch 'st[a]te /db' state`, snapshots)).toEqual(['state']);
});

test('sockets and FIFOs are left out, and a linked folder is not entered', async () => {
  sh('git init; mkdir d ../other; touch pipe d/a; commit; echo d/a > .gitignore; echo outside > ../other/a');
  const server = net.createServer().listen(at('repo/socket')).unref();
  const { patch, changedFiles } = await change('rm -r pipe d; mkfifo pipe; ln -s ../other d');
  server.close();
  expect(changedFiles).toEqual(['d', 'd/a', 'pipe']);
  expect(patch.toString()).not.toContain('outside');
});

test('an unreadable file keeps its last known content', async () => {
  sh('mkdir d; touch a d/b');
  const before = await open().take();
  sh('echo 1 | tee a new z; chmod 0 a new d');
  // Root can read every file, so the second snapshot is taken by a process without its capabilities.
  const script = `const { Snapshots } = await import(${JSON.stringify(builtFile('workspace/snapshots.js'))});
    console.log(await new Snapshots(${JSON.stringify({ gitDir: at('shadow'), workspace: at('repo') })}).take());`;
  const unprivileged = ['--dev-bind', '/', '/', '--unshare-user', '--cap-drop', 'ALL', process.execPath];
  const after = execFileSync(await findProgram('bwrap'), [...unprivileged, '--input-type=module', '-e', script]);
  sh('chmod 700 d');
  expect((await open().rawDiff(before, after.toString().trim(), 0)).changedFiles).toEqual(['z']);
});

test('files may change and vanish during a snapshot', async () => {
  const churn = 'while :; do for i in {1..40}; do printf "%99999s" $RANDOM > t$i; done; rm t*; done';
  const snapshots = open();
  const first = await snapshots.take();
  const writer = spawn('bash', ['-c', churn], { cwd: at('repo'), stdio: 'ignore' });
  try {
    sh('touch z');
    const trees = await Promise.all(Array.from({ length: 10 }, () => snapshots.take()));
    for (const tree of trees) expect((await snapshots.rawDiff(first, tree, 0)).changedFiles).toContain('z');
  } finally {
    writer.kill();
    await once(writer, 'exit');
  }
});

test("obeys none of the repository's settings and attributes, and leaves it as it was", async () => {
  sh(String.raw`git init; printf '$Id: x $\r\n' > a; commit
    for key in core.fsmonitor filter.f.clean diff.f.textconv diff.external; do git config $key "touch $PWD/../ran"; done
    git config core.autocrlf true; git config diff.noprefix true
    printf '#!/bin/sh\ntouch ../ran\n' > .git/hooks/post-index-change; chmod +x .git/hooks/post-index-change
    echo '* text eol=lf ident filter=f -diff working-tree-encoding=UTF-16' | tee .gitattributes .git/info/attributes`);
  const checksums = () => sh('find .git -type f -exec cksum {} + | sort');
  const before = checksums();
  const { patch } = await change(String.raw`printf 'b\r\n' >> a`);
  expect(await open().baseCommit()).toMatch(/^[0-9a-f]{40}$/);
  expect(patch.toString()).toContain('+++ b/a\n@@ -1 +1,2 @@\n $Id: x $\r\n+b\r\n');
  expect([fs.existsSync(at('ran')), checksums()]).toEqual([false, before]);
});

test('content that the repository has is not copied', async () => {
  sh('git init; seq 100 > a; commit; git gc');
  await open().take();
  expect(sh('find ../shadow/objects -type f')).toBe('../shadow/objects/info/alternates\n');
});

test.each(['touch index.lock', 'echo damaged > index'])('a later process carries on after: %s', async (damage) => {
  const first = await open().take();
  sh(`touch a; cd ../shadow; ${damage}`);
  const later = open();
  expect((await later.rawDiff(first, await later.take(), 1000)).changedFiles).toEqual(['a']);
});

test('a long patch is cut between files, and the list of files stays whole', async () => {
  sh('touch b');
  const snapshots = open();
  const before = await snapshots.take();
  sh('seq 100 > a; rm b; ln -s a b; seq 200000 > c');
  const after = await snapshots.take();
  const shadow = await openShadowRepository(at('shadow'), at('repo'));
  const whole = (await patchBetween(shadow, before, after, Infinity)).patch;
  const [b, c] = ['b', 'c'].map((name) => whole.indexOf(`diff --git a/${name}`));
  const firstLine = whole.indexOf('\n') + 1;
  for (const [maxBytes, kept] of [
    [c + 999, c],
    [c, c],
    [c - 1, b],
    [firstLine + 3, firstLine],
    [0, 0],
  ]) {
    const { patch, truncated } = await patchBetween(shadow, before, after, maxBytes);
    expect(patch.toString()).toBe(whole.subarray(0, kept).toString());
    expect([truncated, (await snapshots.rawDiff(before, after, maxBytes)).changedFiles]).toEqual([
      true,
      ['a', 'b', 'c'],
    ]);
  }
  expect((await patchBetween(shadow, before, after, whole.length)).truncated).toBe(false);
});
