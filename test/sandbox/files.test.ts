import fs from 'node:fs';
import { useWorlds } from './world.ts';

const { newWorld } = useWorlds();

describe.each(['/var/tmp', '/tmp'])('under %s', (parent) => {
  test.each([
    ['workspace-write', 'completed'],
    ['read-only', 'denied'],
  ])('%s: a write in the workspace is %s, and one beside it is denied', async (mode, outcome) => {
    const world = newWorld(mode, parent);
    world.write('given', 'text');
    expect((await world.run('cat given')).output).toBe('text');
    expect((await world.run('touch made')).outcome).toBe(outcome);
    expect((await world.run('touch ../beside')).outcome).toBe('denied');
    expect([world.exists('made'), world.exists('../beside')]).toEqual([outcome === 'completed', false]);
  });

  test.each(['workspace-write', 'read-only'])('%s: HOME and /tmp are private and last', async (mode) => {
    const world = newWorld(mode, parent);
    const neighbour = newWorld(mode, '/tmp');
    await world.run('echo a > ~/kept; mkdir /tmp/sub; echo b > /tmp/sub/kept');
    expect((await world.run('cat ~/kept kept', { workdir: '/tmp/sub' })).output).toBe('a\nb\n');
    expect([world.exists('../state/home/kept'), world.exists('../state/tmp/sub/kept')]).toEqual([true, true]);
    expect((await world.run(`test -e ${neighbour.root}`)).exitCode).toBe(1);
    expect(fs.readdirSync(world.policy.workspace)).toEqual([]);
  });

  test('a workspace inside a hidden folder shows nothing else of it', async () => {
    const world = newWorld('workspace-write', parent);
    world.write('../store.db', 'other threads');
    world.policy.hiddenPaths = [world.root];
    expect((await world.run('touch made ~/made; ls .. ../state')).output).toBe(
      '..:\nstate\nworkspace\n\n../state:\nhome\n',
    );
    expect(world.exists('made')).toBe(true);
  });

  test('a toolchain on PATH inside a hidden folder works, with its libraries, read-only', async () => {
    const world = newWorld('workspace-write', parent);
    world.write('../state/store.db', 'other threads');
    world.write('../state/kit/lib/greeting', 'hello');
    world.write('../state/kit/bin/greet', '#!/bin/sh\ncat "$(dirname "$0")/../lib/greeting"', 0o755);
    fs.symlinkSync('kit', world.file('../state/current'));
    process.env.PATH += `:${world.root}/state/current/bin`;
    expect((await world.run('greet; cat ../state/store.db 2> /dev/null')).output).toBe('hello');
    expect((await world.run('touch ../state/kit/made')).outcome).toBe('denied');
  });

  test('hidden paths inside the workspace can be neither read, changed nor moved into view', async () => {
    const world = newWorld('workspace-write', parent);
    world.write('deep/folder/key', 'classified');
    world.policy.hiddenPaths.push(world.write('config/key', 'classified'), world.file('deep/folder'), world.file('no'));
    await world.run(
      'echo x > config/key; rm -rf deep/folder; mv config c; mv deep d; ln config/key link; touch deep/ok',
    );
    expect((await world.run('grep -rs classified .')).output).toBe('');
    expect(fs.readdirSync(world.policy.workspace).sort()).toEqual(expect.arrayContaining(['config', 'deep']));
    expect(fs.readFileSync(world.file('config/key'), 'utf8')).toBe('classified');
    expect(['deep/folder/key', 'deep/ok', 'no'].map(world.exists)).toEqual([true, true, false]);
  });
});

test.each(['../home', '.'])('credentials are unreadable when the real home is %s', async (home) => {
  const world = newWorld();
  const names = '.ssh/id .aws/credentials .netrc .npmrc .config/gh/hosts.yml .docker/config.json .kube/config';
  for (const name of [...names.split(' '), '.cargo/credentials.toml', 'notes']) world.write(`${home}/${name}`, 'mine');
  fs.symlinkSync(world.write(`${home}/dotfiles/pgpass`, 'mine'), world.file(`${home}/.pgpass`));
  process.env.KUBECONFIG = world.write(`${home}/cluster.yaml`, 'mine');
  process.env.HOME = world.file(home);
  expect((await world.run(`grep -Rsl mine ${home}`)).output).toBe(`${home}/notes\n`);
});

test('a link planted at a PATH entry in the workspace reveals nothing', async () => {
  const world = newWorld();
  world.write('../state/threads/other', 'classified');
  process.env.PATH += `:${world.file('bin')}`;
  await world.run(`ln -s ${world.root}/state/threads bin`);
  expect((await world.run('cat bin/other')).output).toMatch(/No such file/);
});

test('the folders above a workspace under /tmp cannot be swapped for a link', async () => {
  const world = newWorld('workspace-write', '/tmp');
  expect((await world.run(`mv ${world.root} /tmp/moved`)).output).toMatch(/busy/);
});
