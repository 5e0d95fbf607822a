import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { beforeEach } from '@jest/globals';
import { Secrets } from '../../protocol/secrets.ts';
import { builtFile } from '../../sandbox/paths.ts';
import { liveProcesses, readProc } from '../../sandbox/processes.ts';
import { Clones } from '../../workspace/clones.ts';
import { afterTest, until } from '../support/scratch.ts';
import { env, scratchFolder, serveGit } from './git-fixtures.ts';

const TOKEN = 'token-5e1f0c77';
let root, at, sh, url, first, secrets, count;

const open = (options) => new Clones({ cacheFolder: at('cache'), configFolder: root, env, secrets, ...options });
async function clone(source, clones = open(), signal = new AbortController().signal) {
  const name = `clone-${count++}`;
  await clones.clone({ url, ...source }, at(name), signal);
  return name;
}
const stateOf = (folder) => sh(folder, 'echo $(git branch --show-current) $(cat file) $(git status -s)');
const kindOf = (attempt) => attempt.catch((error) => error.error.kind);
const needs = (login) => (request, response) =>
  request.headers.authorization !== `Basic ${btoa(login())}` &&
  response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();

beforeEach(() => {
  ({ root, at, sh } = scratchFolder());
  [url, secrets, count] = [`file://${at('origin')}`, new Secrets(), 0];
  first = sh(
    '.',
    `git init -qb trunk origin; cd origin; echo 1 > file; commit; git tag v1; git branch old; git rev-parse HEAD
    git checkout -q --detach; echo pull > file; commit; git update-ref refs/pull/1/head HEAD
    git checkout -q trunk; echo 2 > file; commit`,
  );
});

test('checks out each kind of ref, and a commit to restore', async () => {
  const pull = sh('origin', 'git rev-parse refs/pull/1/head');
  for (const [source, state] of [
    [{}, 'trunk 2'],
    [{ ref: 'old' }, 'old 1'],
    [{ ref: 'v1' }, '1'],
    [{ ref: first.slice(0, 8) }, '1'],
    [{ ref: pull }, 'pull'],
    [{ ref: 'refs/pull/1/head' }, 'pull'],
    [{ ref: 'trunk', commit: first }, 'trunk 1'],
    [{ ref: 'deleted', commit: first }, '1'],
  ])
    expect([source, stateOf(await clone(source))]).toEqual([source, state]);
});

test('a clone stands alone, ignores global settings, and outlives an idle cache', async () => {
  fs.writeFileSync(at('config'), '[core]\nautocrlf = true\n');
  const clones = open({ env: { ...env, GIT_CONFIG_GLOBAL: at('config'), GIT_DIR: '/nowhere' } });
  const folder = await clone({}, clones);
  expect(sh(folder, `find . -type f -links +1; grep -rl ${at('cache')} . || true`)).toBe('');
  const caches = () => fs.readdirSync(at('cache')).filter((name) => name.endsWith('.git')).length;
  await clones.removeIdle(60_000);
  expect(caches()).toBe(1);
  await clones.removeIdle(0);
  expect(caches()).toBe(0);
  expect(fs.readFileSync(at(`${folder}/file`), 'utf8')).toBe('2\n');
  expect(sh(folder, 'git fsck; git remote get-url origin; git rev-parse origin/old v1')).toBe(
    `${url}\n${first}\n${first}`,
  );
});

test('what does not exist is invalid, and leaves no folder', async () => {
  sh('.', 'git init empty');
  const sources = [{ ref: 'no' }, { ref: 'abcdef12' }, { commit: 'a'.repeat(40) }, { url: `${url}x` }, { url: '-x' }];
  for (const source of [...sources, { url: `file://${at('empty')}` }])
    expect([source, await kindOf(clone(source))]).toEqual([source, 'WorkspaceInvalid']);
  expect(sh('.', 'ls')).not.toContain('clone-');
});

test('clones a SHA-256 repository', async () => {
  sh('.', 'git init -b new --object-format=sha256 wide; cd wide; echo 3 > file; commit');
  expect(stateOf(await clone({ url: `file://${at('wide')}` }))).toBe('new 3');
});

test.each(['touch refs/heads/trunk.lock', 'rm HEAD', 'truncate -s 20 objects/pack/*.pack'])(
  'a cache heals after: %s',
  async (damage) => {
    await clone();
    sh('cache', `cd *.git; chmod -R u+w .; ${damage}; cd ../../origin; echo 3 > file; commit`);
    expect(stateOf(await clone())).toBe('trunk 3');
  },
);

test('credentials are fresh for each fetch, kept nowhere, and noticed when revoked', async () => {
  let login = `x-access-token:${TOKEN}`;
  url = `${await serveGit(
    root,
    needs(() => login),
  )}/origin`;
  fs.writeFileSync(at('config'), `[credential]\nhelper = store --file ${at('stored')}\n`);
  fs.writeFileSync(at('token'), `${TOKEN}\n`);
  const clones = open({
    credentialCommand: 'echo $PAWL_REPO_URL >> asked; cat token',
    env: { ...env, GIT_CONFIG_GLOBAL: at('config'), GIT_TRACE_CURL: at('trace') },
  });
  expect(stateOf(await clone({}, clones))).toBe('trunk 2');
  expect(sh('.', `grep -rl ${TOKEN} .; find . -name trace`)).toBe('./token');
  expect(secrets.values).toContain(TOKEN);
  login = 'me:a $b=c';
  expect([await kindOf(clone({}, clones)), await kindOf(clone())]).toEqual(['WorkspaceInvalid', 'WorkspaceInvalid']);
  fs.writeFileSync(at('token'), 'username=me\npassword=a $b=c\n');
  expect(stateOf(await clone({}, clones))).toBe('trunk 2');
  expect(sh('.', 'cat asked')).toBe([url, url, url].join('\n'));
});

test('waiting clones share a fetch, and another user of the cache waits its turn', async () => {
  url = `${await serveGit(root, () => false)}/origin`;
  const clones = open({ credentialCommand: `echo x >> asked; echo ${TOKEN}` });
  const folders = await Promise.all([clones, clones, clones, open()].map((each) => clone({}, each)));
  expect([...new Set(folders.map(stateOf)), sh('.', 'cat asked')]).toEqual(['trunk 2', 'x']);
});

test('credentials follow no redirect', async () => {
  const seen = [];
  const other = await serveGit(root, (request) => void seen.push(request.headers.authorization));
  const redirect = (request, response) => response.writeHead(302, { location: other + request.url }).end();
  url = `${await serveGit(root, redirect)}/origin`;
  expect(await kindOf(clone({}, open({ credentialCommand: `echo ${TOKEN}` })))).toBe('WorkspaceInvalid');
  expect(seen).toEqual([]);
  expect(stateOf(await clone())).toBe('trunk 2');
});

test.each([
  [403, 'cat token', 'WorkspaceInvalid'],
  [404, 'cat token', 'WorkspaceInvalid'],
  [503, 'cat token', 'WorkspaceUnavailable'],
  [404, 'cat token >&2; false', 'WorkspaceUnavailable'],
  [404, 'true', 'WorkspaceUnavailable'],
])('HTTP %s with the command "%s" is %s', async (status, credentialCommand, kind) => {
  fs.writeFileSync(at('token'), TOKEN);
  const echo = (_, response) => response.writeHead(status, { 'content-type': 'text/plain' }).end(TOKEN);
  url = `${await serveGit(root, echo)}/origin`;
  const { error } = await clone({}, open({ credentialCommand })).catch((thrown) => thrown);
  expect(error.kind).toBe(kind);
  expect(error.message).not.toContain(TOKEN);
});

test('a silent server is given up on, or left on abort, with no process remaining', async () => {
  let requests = 0;
  url = `${await serveGit(root, () => ++requests)}/origin`;
  const marked = { env: { ...env, MARK: root } };
  const running = () => liveProcesses().filter(({ pid }) => readProc(pid, 'environ').includes(`MARK=${root}`)).length;
  const controller = new AbortController();
  const attempt = clone({}, open(marked), controller.signal);
  await until('the request', () => requests);
  expect(running()).toBeGreaterThan(0);
  controller.abort(new Error('stopped'));
  await expect(attempt).rejects.toThrow('stopped');
  expect(await kindOf(clone({}, open({ ...marked, stallMs: 200 })))).toBe('WorkspaceUnavailable');
  await until('the processes to end', () => running() === 0);
});

test('a worker killed in a fetch takes its git along, and frees the cache', async () => {
  let requests = 0;
  const isListing = () => ++requests <= 2;
  let isStuck = true;
  url = `${await serveGit(root, () => !isListing() && isStuck)}/origin`;
  const script = `const [, file, cacheFolder, url, folder] = process.argv;
    const { Clones } = await import(file);
    await new Clones({ cacheFolder, env: process.env }).clone({ url }, folder, new AbortController().signal);`;
  const args = [builtFile('workspace/clones.js'), at('cache'), url, at('killed')];
  const worker = spawn(process.execPath, ['--input-type=module', '-e', script, ...args], {
    env: { ...env, MARK: root },
  });
  afterTest(() => worker.kill('SIGKILL'));
  await until('the fetch', () => requests > 2);
  isStuck = false;
  const waiting = clone();
  worker.kill('SIGKILL');
  expect(stateOf(await waiting)).toBe('trunk 2');
  await until(
    'its git to end',
    () => !liveProcesses().some(({ pid }) => readProc(pid, 'environ').includes(`MARK=${root}`)),
  );
});
