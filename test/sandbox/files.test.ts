import fs from 'node:fs';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();

describe.each(['/var/tmp', '/tmp'])('under %s', (parent) => {
  test.each([
    ['workspace-write', 'completed'],
    ['read-only', 'denied'],
  ])('%s: a write in the workspace is %s, and one beside it is denied', async (mode, outcome) => {
    const project = newProject(mode, parent);
    project.write('given', 'text');
    expect((await project.run('cat given')).output).toBe('text');
    expect((await project.run('touch made')).outcome).toBe(outcome);
    expect((await project.run('touch ../beside')).outcome).toBe('denied');
    expect([project.exists('made'), project.exists('../beside')]).toEqual([outcome === 'completed', false]);
  });

  test.each(['workspace-write', 'read-only'])('%s: HOME and /tmp are private and last', async (mode) => {
    const project = newProject(mode, parent);
    const neighbour = newProject(mode, '/tmp');
    await project.run('echo a > ~/kept; mkdir /tmp/sub; echo b > /tmp/sub/kept');
    expect((await project.run('cat ~/kept kept', { workdir: '/tmp/sub' })).output).toBe('a\nb\n');
    expect([project.exists('../state/home/kept'), project.exists('../state/tmp/sub/kept')]).toEqual([true, true]);
    expect((await project.run(`test -e ${neighbour.root}`)).exitCode).toBe(1);
    expect(fs.readdirSync(project.policy.workspace)).toEqual([]);
  });

  test('a workspace inside a hidden folder shows nothing else of it', async () => {
    const project = newProject('workspace-write', parent);
    project.write('../store.db', 'other threads');
    project.policy.hiddenPaths = [project.root];
    expect((await project.run('touch made ~/made; ls .. ../state')).output).toBe(
      '..:\nstate\nworkspace\n\n../state:\nhome\n',
    );
    expect(project.exists('made')).toBe(true);
  });

  test('a toolchain on PATH inside a hidden folder works, with its libraries, read-only', async () => {
    const project = newProject('workspace-write', parent);
    project.write('../state/store.db', 'other threads');
    project.write('../state/kit/lib/greeting', 'hello');
    project.write('../state/kit/bin/greet', '#!/bin/sh\ncat "$(dirname "$0")/../lib/greeting"', 0o755);
    fs.symlinkSync('kit', project.file('../state/current'));
    process.env.PATH += `:${project.root}/state/current/bin`;
    expect((await project.run('greet; cat ../state/store.db 2> /dev/null')).output).toBe('hello');
    expect((await project.run('touch ../state/kit/made')).outcome).toBe('denied');
  });

  test('hidden paths inside the workspace can be neither read, changed nor moved into view', async () => {
    const project = newProject('workspace-write', parent);
    project.write('deep/folder/key', 'classified');
    project.policy.hiddenPaths.push(
      project.write('config/key', 'classified'),
      project.file('deep/folder'),
      project.file('no'),
    );
    await project.run(
      'echo x > config/key; rm -rf deep/folder; mv config c; mv deep d; ln config/key link; touch deep/ok',
    );
    expect((await project.run('grep -rs classified .')).output).toBe('');
    expect(fs.readdirSync(project.policy.workspace).sort()).toEqual(expect.arrayContaining(['config', 'deep']));
    expect(fs.readFileSync(project.file('config/key'), 'utf8')).toBe('classified');
    expect(['deep/folder/key', 'deep/ok', 'no'].map(project.exists)).toEqual([true, true, false]);
  });
});

test.each(['../home', '.'])('credentials are unreadable when the real home is %s', async (home) => {
  const project = newProject();
  const names = '.ssh/id .aws/credentials .netrc .npmrc .config/gh/hosts.yml .docker/config.json .kube/config';
  for (const name of [...names.split(' '), '.cargo/credentials.toml', 'notes'])
    project.write(`${home}/${name}`, 'mine');
  fs.symlinkSync(project.write(`${home}/dotfiles/pgpass`, 'mine'), project.file(`${home}/.pgpass`));
  process.env.KUBECONFIG = project.write(`${home}/cluster.yaml`, 'mine');
  process.env.HOME = project.file(home);
  expect((await project.run(`grep -Rsl mine ${home}`)).output).toBe(`${home}/notes\n`);
});

test('a link planted at a PATH entry in the workspace reveals nothing', async () => {
  const project = newProject();
  project.write('../state/threads/other', 'classified');
  process.env.PATH += `:${project.file('bin')}`;
  await project.run(`ln -s ${project.root}/state/threads bin`);
  expect((await project.run('cat bin/other')).output).toMatch(/No such file/);
});

test('the folders above a workspace under /tmp cannot be swapped for a link', async () => {
  const project = newProject('workspace-write', '/tmp');
  expect((await project.run(`mv ${project.root} /tmp/moved`)).output).toMatch(/busy/);
});
