import fs from 'node:fs';
import { beforeEach } from '@jest/globals';
import { objectFile } from '../../workspace/lfs-pointers.ts';
import { afterTest } from '../support/scratch.ts';
import { cloner, scratchFolder, serveGit, useGitLfs } from './git-fixtures.ts';

const TOKEN = 'token-5e1f0c77';
const LIMIT = 1 << 20;
let root, at, sh, cloneSource;

async function clone(url = `file://${at('app')}`, options = {}) {
  const cloned = await cloneSource({ url }, options);
  return { ...cloned, base: await cloned.snapshots.take() };
}

/** Git and LFS behind one password. `downloads` counts the objects that it has sent. */
async function serveLfs() {
  const server = { downloads: 0, requests: 0 };
  server.url = await serveGit(root, (request, response) => {
    server.requests++;
    if (request.headers.authorization !== `Basic ${btoa(`x-access-token:${TOKEN}`)}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
    const fileOf = (oid) => objectFile(at('app/.git'), { oid });
    if (request.url.startsWith('/object/'))
      return ++server.downloads && response.end(fs.readFileSync(fileOf(request.url.slice(8))));
    if (!request.url.endsWith('/objects/batch')) return false;
    return request.toArray().then((parts) => {
      const objects = JSON.parse(Buffer.concat(parts)).objects.map((object) =>
        fs.existsSync(fileOf(object.oid))
          ? { ...object, actions: { download: { href: `${server.url}/object/${object.oid}` } } }
          : { ...object, error: { code: 404, message: `no such object for ${TOKEN}` } },
      );
      response.writeHead(200, { 'content-type': 'application/vnd.git-lfs+json' }).end(JSON.stringify({ objects }));
    });
  });
  return server;
}

beforeAll(useGitLfs);
beforeEach(() => {
  ({ root, at, sh } = scratchFolder());
  cloneSource = cloner({ root, at });
  sh(
    '.',
    `git init -q app; cd app; git lfs install --local; git lfs track '*.bin'
    echo one > a.bin; head -c 2000000 /dev/urandom > large.bin; commit`,
  );
});

test('LFS files are in the clone and not in its snapshots, and the diff of each turn applies', async () => {
  const { name, leftOut, snapshots, base } = await clone();
  expect([leftOut, sh(name, 'cmp large.bin ../app/large.bin; git status -s; cat a.bin')]).toEqual([[], 'one']);
  expect(base).toBe(sh('app', 'git rev-parse HEAD^{tree}'));
  let from = base;
  for (const content of ['two', 'three', 'one']) {
    sh(name, `echo ${content} > a.bin; touch large.bin; commit`);
    const to = await snapshots.take();
    const { patch, changedFiles } = await snapshots.gitDiff(from, to, null, LIMIT);
    fs.writeFileSync(at('patch'), patch);
    expect([changedFiles, sh('app', 'git apply ../patch; cat a.bin')]).toEqual([['a.bin'], content]);
    from = to;
  }
  sh(name, 'truncate -s 40M large.bin');
  expect((await snapshots.gitDiff(base, await snapshots.take(), null, LIMIT)).omitted).toEqual(['large.bin']);
  expect(sh(`${name}.shadow`, 'find . -size +100k')).toBe('');
});

test('a checkpoint fits with git-lfs and without, whichever made it', async () => {
  const [whole, restored] = await Promise.all([clone(), clone()]);
  const { PATH } = process.env;
  afterTest(() => (process.env.PATH = PATH));
  sh('.', 'mkdir bin; ln -s $(command -v git) bin');
  process.env.PATH = at('bin');
  const bare = await clone();
  process.env.PATH = PATH;
  expect([bare.base, bare.leftOut]).toEqual([
    whole.base,
    [expect.stringMatching(/"a.bin", "large.bin".*not installed/)],
  ]);

  sh(whole.name, 'echo two > a.bin; chmod +x large.bin');
  const { patch, tree } = await whole.snapshots.rawDiff(whole.base, await whole.snapshots.take(), LIMIT);
  for (const { snapshots } of [restored, bare]) {
    await snapshots.apply(patch);
    expect(await snapshots.take()).toBe(tree);
  }
  expect(sh(restored.name, 'cmp large.bin ../app/large.bin; cat a.bin')).toBe('two');
});

test('objects come with the token and through the cache, and a missing one is named', async () => {
  sh('app', 'echo lost > lost.bin; commit; rm $(grep -rlx lost .git/lfs/objects)');
  const server = await serveLfs();
  for (let times = 0; times < 2; times++) {
    const { name, leftOut } = await clone(`${server.url}/app`, { credentialCommand: `echo ${TOKEN}` });
    expect([leftOut, server.downloads]).toEqual([[expect.stringMatching(/files: "lost.bin"\. .*no such object/)], 2]);
    expect(leftOut[0]).not.toContain(TOKEN);
    expect(sh(name, `git status -s; grep -rl ${TOKEN} . ../cache || cat a.bin`)).toBe('one');
  }
});

test('the URL in .lfsconfig is held to allow_repos and to the transport', async () => {
  const [own, other] = [await serveLfs(), await serveLfs()];
  sh('app', `git config -f .lfsconfig lfs.url ${other.url}/store.git/info/lfs; commit`);
  const allowing = (...allowRepos) =>
    clone(`${own.url}/app`, { credentialCommand: `echo ${TOKEN}`, limits: { allowRepos } });
  expect((await clone()).leftOut).toEqual([expect.stringContaining('uses http')]);
  expect([(await allowing(`${own.url}/*`)).leftOut, other.requests]).toEqual([
    [expect.stringContaining('allow_repos')],
    0,
  ]);
  expect([(await allowing(`${own.url}/*`, `${other.url}/store.git`)).leftOut, other.downloads]).toEqual([[], 2]);
});

test("a submodule's LFS files are fetched, and are not copied either", async () => {
  sh(
    '.',
    'git init -q top; cd top; GIT_LFS_SKIP_SMUDGE=1 git -c protocol.file.allow=always submodule add -q ../app; commit',
  );
  const { name } = await clone(`file://${at('top')}`);
  expect(sh(name, `cat app/a.bin; git status -s; find ../${name}.shadow -size +100k`)).toBe('one');
});
