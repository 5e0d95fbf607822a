import { checkWorkspace } from '../../workspace/folders.ts';
import { scratchFolder } from './git-fixtures.ts';

function check(setup, name, limitsOf = (root) => ({ allowRepos: [`file://${root}/allowed/*`] }) as object) {
  const { root, at, sh } = scratchFolder();
  sh('.', `git init -q secret; (cd secret; touch a; commit); mkdir allowed; cd allowed; ${setup}`);
  const host = { home: at('home'), limits: limitsOf(root) };
  return checkWorkspace(host, { git: { url: `file://${at(name)}` } }).then(
    () => 'allowed',
    ({ error }) => error.kind,
  );
}

test.each([
  ['a link', 'ln -s ../secret x'],
  ['a link with the suffix that git tries', 'ln -s ../secret/.git x.git'],
  ['a linked .git', 'mkdir x; ln -s ../../secret/.git x/.git'],
  ['a .git file', 'mkdir x; echo "gitdir: ../../secret/.git" > x/.git'],
  ['a file that points', 'echo "gitdir: ../secret/.git" > x'],
  ['commondir', 'git init -q --bare x; echo ../../secret/.git > x/commondir'],
  ['alternates', 'git clone -q --shared ../secret x'],
  ['linked objects', 'git init -q --bare x; rm -r x/objects/pack; ln -s ../../../secret/.git/objects/pack x/objects'],
])('%s does not lead a clone out of what is allowed', async (_, setup) => {
  expect(await check(setup, 'allowed/x')).toBe('WorkspaceInvalid');
  expect(await check(setup, 'allowed/x', (root) => ({ workspaceRoots: [`${root}/allowed`] }))).toBe('WorkspaceInvalid');
});

test("links within what is allowed, and those in the operator's own pattern, are followed", async () => {
  expect(await check('git clone -q ../secret y; git clone -q --shared y z; ln -s z x', 'allowed/x')).toBe('allowed');
  const linked = 'git clone -q ../secret x; ln -s allowed ../link';
  for (const pattern of ['link/*', 'link/x'])
    expect(await check(linked, 'link/x', (root) => ({ allowRepos: [`file://${root}/${pattern}`] }))).toBe('allowed');
});
