import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { runPatch } from '../../../tools/patch/apply-patch.ts';
import { patchOf, scratch } from './scratch.ts';

function guarded(policy) {
  const lab = scratch({ a: '1\n' }, policy);
  for (const name of ['../outside/file', '.git/config', 'sub/.git/config', 'hidden/file'])
    lab.write(name, 'a secret\n');
  lab.context.sandbox.hiddenPaths.push(lab.file('hidden'));
  const links = {
    'to-file': `${lab.outside}/file`,
    'to-folder': '../outside',
    dangling: '../outside/new',
    'to-git': '.git',
    loop: 'loop',
  };
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, lab.file(name));
  return lab;
}

test.each([
  '*** Add File: ../outside/new',
  '*** Add File: missing/../../outside/new',
  '*** Add File: ../workspace-twin/new',
  '*** Add File: ../state/store',
  '*** Add File: to-folder/new',
  '*** Add File: to-folder/../new',
  '*** Add File: dangling',
  '*** Add File: .git/hooks/pre-commit',
  '*** Add File: new/.GIT/config',
  '*** Add File: new/.git',
  '*** Update File: to-file\n-secret',
  '*** Update File: to-git/config\n-secret',
  '*** Update File: sub/.git/config\n-secret',
  '*** Update File: hidden/file\n-secret',
  '*** Update File: hidden/absent\n-secret',
  '*** Update File: ../outside/file\n*** Move to: here',
  '*** Update File: a\n*** Move to: ../outside/new',
  '*** Delete File: to-folder/file',
])('workspace-write denies %j', async (operation) => {
  const { apply, everything } = guarded();
  const before = everything();
  const { outcome, text } = await apply('*** Add File: first', operation);
  expect([outcome, everything()]).toEqual(['denied', before]);
  expect(text).not.toContain('a secret');
});

test('a workdir outside the workspace is denied', async () => {
  const { context } = guarded();
  expect((await runPatch(patchOf('*** Add File: new'), '../outside', context)).outcome).toBe('denied');
});

test('an absolute path never reaches a file outside', async () => {
  const { apply, outside, read } = guarded();
  await apply(`*** Add File: ${outside}/new`);
  expect((await apply(`*** Update File: ${outside}/file`, '+x')).outcome).not.toBe('completed');
  expect([fs.readdirSync(outside), read('../outside/file')]).toEqual([['file'], 'a secret\n']);
});

test('a git folder of another name is read-only too', async () => {
  const { apply } = scratch({ '.git': 'gitdir: .bare\n', '.bare/HEAD': '' });
  expect((await apply('*** Add File: .bare/config')).outcome).toBe('denied');
});

test('a hard link is replaced, not written through', async () => {
  const { apply, file, read } = scratch({ '../outside/file': '1\n' });
  fs.linkSync(file('../outside/file'), file('twin'));
  await apply('*** Update File: twin', '+2');
  expect([read('twin'), read('../outside/file')]).toEqual(['1\n2\n', '1\n']);
});

test.each(['Update File: pipe\n+x', 'Add File: pipe', 'Update File: loop\n+x'])(
  '%j fails without waiting',
  async (line) => {
    const { apply, file } = guarded();
    execFileSync('mkfifo', [file('pipe')]);
    expect((await apply(`*** ${line}`)).outcome).toBe('failed');
  },
);

test("/tmp and ~ are the sandbox's own", async () => {
  const { apply, context, file, read } = scratch();
  const { home, tmp } = context.sandbox;
  const { text } = await apply(
    ...['/tmp/pawl-a', '~/b', `${home}/c`, file('d')].map((name) => `*** Add File: ${name}\n+x`),
  );
  expect([`${tmp}/pawl-a`, `${home}/b`, `${home}/c`, 'd'].map(read)).toEqual(Array(4).fill('x\n'));
  expect(text).toContain("/tmp/pawl-a (in the sandbox's private /tmp)");
});

test('a workspace inside a hidden folder is writable', async () => {
  const { apply, context, root } = scratch();
  context.sandbox.hiddenPaths.push(root);
  expect((await apply('*** Add File: a')).outcome).toBe('completed');
});

test.each(['new', '~/new'])('read-only denies %s', async (name) => {
  expect((await guarded({ mode: 'read-only' }).apply(`*** Add File: ${name}`)).outcome).toBe('denied');
});

test('danger-full-access allows any path', async () => {
  const { apply, outside, read } = guarded({ mode: 'danger-full-access' });
  await apply(`*** Add File: ${outside}/new`, '+x', '*** Update File: .git/config', '-a secret', '+x');
  expect([read(`${outside}/new`), read('.git/config')]).toEqual(['x\n', 'x\n']);
});
