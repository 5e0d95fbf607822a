import fs from 'node:fs';
import { beforeEach } from '@jest/globals';
import { resolveUrl } from '../../workspace/linked-urls.ts';
import { hasWorkInRefs } from '../../workspace/repository.ts';
import { cloner, scratchFolder, serveGit } from './git-fixtures.ts';

const TOKEN = 'token-5e1f0c77';
const LIMIT = 1 << 20;
/** `link NAME URL REPOSITORY [PATH]` commits a submodule that is pinned to that repository's HEAD. */
const LINK = `link() {
  git config -f .gitmodules "submodule.$1.path" "\${4:-$1}"; git config -f .gitmodules -- "submodule.$1.url" "$2"
  mkdir -p "\${4:-$1}"; git update-index --add --cacheinfo "160000,$(git -C ../$3 rev-parse HEAD),\${4:-$1}"; commit; }`;
let root, at, sh, clone;

beforeEach(() => {
  ({ root, at, sh } = scratchFolder());
  clone = cloner({ root, at });
  sh('.', 'for name in app lib leaf; do git init -q $name; (cd $name; echo $name > file; commit); done');
});

test('a clone has nested submodules, also at a commit on no branch, and git finds them clean', async () => {
  sh('lib', `${LINK}; git tag v1; git checkout -q --detach; link deep ../leaf leaf`);
  sh('app', `${LINK}; link vendor/lib ../lib lib; git -C ../lib checkout -q -`);
  const { name, submodules, leftOut } = await clone();
  expect([submodules, leftOut]).toEqual([['vendor/lib', 'vendor/lib/deep'], []]);
  expect(sh(name, 'cat vendor/lib/deep/file; git -C vendor/lib tag; git status -s')).toBe('leaf\nv1');
  expect(sh(name, 'git submodule status --recursive | cut -c1 | tr " " =')).toBe('=\n=');
  expect(await hasWorkInRefs(at(name), null)).toBe(false);
  sh(`${name}/vendor/lib/deep`, 'echo work > file; git stash');
  expect(await hasWorkInRefs(at(name), null)).toBe(true);
});

test('changes in submodules are restored, whatever the parent ignores and whatever becomes of .git', async () => {
  sh('lib', 'echo old > kept.log; head -c 11000000 /dev/zero > large; commit');
  sh('app', `${LINK}; echo '*.log' > .gitignore; link lib ../lib lib; link leaf ../leaf leaf`);
  const [first, second] = await Promise.all([clone(), clone()]);
  const base = await first.snapshots.take();
  expect(await second.snapshots.take()).toBe(base);
  sh(
    first.name,
    'echo new | tee lib/kept.log lib/new.log; rm -rf .git/objects .git/modules/lib/objects leaf; echo plain > leaf',
  );
  const tree = await first.snapshots.take();
  const { patch, changedFiles, omitted } = await first.snapshots.gitDiff(base, tree, null, LIMIT);
  expect([changedFiles, omitted]).toEqual([['leaf', 'leaf/file', 'lib/kept.log', 'lib/new.log'], []]);
  await second.snapshots.apply(patch);
  expect(await second.snapshots.take()).toBe(tree);
});

test('what .gitmodules may not ask for is left out and named', async () => {
  sh(
    'app',
    `${LINK}; link good ../lib lib; link barred ../leaf leaf; link web http://127.0.0.1:9/lib lib; link option --help lib
    link ../../escape ../lib lib climbs; link good/hooks ../lib lib inside; link gone ../lib-gone lib
    link secret https://me:hunter2@127.0.0.1:9/lib lib
    git config -f .gitmodules submodule.skipped.update none; link skipped ../lib lib`,
  );
  const allowRepos = [`file://${at('app')}`, `file://${at('lib')}*`, 'http://127.0.0.1:9/*'];
  const { name, submodules, leftOut } = await clone({}, { limits: { allowRepos } });
  expect(submodules).toEqual(['good']);
  expect(leftOut).toEqual(
    [
      /"barred".*allow_repos/,
      /"climbs", "inside".*not safe/,
      /"gone".*Cannot fetch/,
      /"option".*URL must be/,
      /"secret".*must not hold credentials/,
      /"skipped".*update = none/,
      /"web".*uses http/,
    ].map((words) => expect.stringMatching(words)),
  );
  expect(leftOut.join()).not.toContain('hunter2');
  expect(sh(name, 'git status -s; ls .git/modules')).toBe('good');
});

test('a restore has the submodules that its thread had, or fails', async () => {
  sh('app', `${LINK}; link lib ../lib lib`);
  expect(await clone({ submodules: [] })).toMatchObject({
    submodules: [],
    leftOut: [expect.stringContaining('"lib"')],
  });
  fs.rmSync(at('lib'), { recursive: true });
  await expect(clone({ submodules: ['lib'] })).rejects.toThrow('without its submodule "lib"');
});

test("the token goes to the parent's server, and to another only by allow_repos", async () => {
  const seen = new Set();
  const gate = (server) => (request, response) => {
    if (request.headers.authorization) return void seen.add(server);
    return response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
  };
  const [own, other] = [await serveGit(root, gate('own')), await serveGit(root, gate('other'))];
  sh('app', `${LINK}; link lib ../lib lib; link leaf ${other}/leaf leaf; link local file://${at('lib')} lib`);
  const [source, credentialCommand] = [{ url: `${own}/app` }, `echo ${TOKEN}`];
  expect([(await clone(source, { credentialCommand })).submodules, [...seen]]).toEqual([['lib'], ['own']]);
  const { name, submodules } = await clone(source, {
    credentialCommand,
    limits: { allowRepos: [`${own}/*`, `${other}/*`] },
  });
  expect([submodules, sh(name, `grep -rl ${TOKEN} . ../cache || true`)]).toEqual([['leaf', 'lib'], '']);
});

test.each([
  ['../lib.git', 'https://example.com/acme/app.git/', 'https://example.com/acme/lib.git'],
  ['./lib', 'ssh://git@example.com:22/app', 'ssh://git@example.com:22/app/lib'],
  ['../../other/lib', 'git@example.com:acme/app', 'git@example.com:other/lib'],
  ['/srv/lib', 'file:///srv/app', 'file:///srv/lib'],
])('%s from %s is %s', (written, parent, url) => expect(resolveUrl(written, parent)).toBe(url));

test('a relative URL cannot name another server', () => {
  expect(() => resolveUrl('../../evil.test/lib', 'https://example.com/app')).toThrow('leads off the server');
});
