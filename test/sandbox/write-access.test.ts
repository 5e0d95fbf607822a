import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { runPatch } from '../../tools/patch/apply-patch.ts';
import { useWorlds } from './world.ts';

const { newWorld } = useWorlds();

const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' })
    .toString()
    .trim();

function repository(world, folder, ...flags) {
  world.write(`${folder}/sub/file`, 'old\n');
  for (const args of [
    ['init', ...flags],
    ['add', '.'],
    ['commit', '-m', 'Start'],
  ])
    git(world.file(folder), ...args);
  return world.file(folder);
}

/** Whether a patch, and then a command, can write the file. */
async function writers(world, file) {
  const context = {
    sandbox: world.policy,
    signal: new AbortController().signal,
    lease: { expiresAt: Infinity },
    progress() {},
  };
  const patched = await runPatch(`*** Begin Patch\n*** Add File: ${file}\n+# x\n*** End Patch`, undefined, context);
  return [file, patched.outcome === 'completed', (await world.run(`echo '# y' >> ${file}`)).exitCode === 0];
}

async function expectWritable(world, expected) {
  for (const [file, canWrite] of Object.entries(expected))
    expect(await writers(world, file)).toEqual([file, canWrite, canWrite]);
}

describe('writable_roots', () => {
  test.each(['/var/tmp', '/tmp'])('under %s opens a folder, but not what is hidden or git in it', async (parent) => {
    const world = newWorld('workspace-write', parent);
    const root = repository(world, '../cache');
    world.write('../cache/secret/key', 'classified');
    world.policy.writableRoots = [root, `${root}/secret`, world.file('../missing')];
    world.policy.hiddenPaths.push(`${root}/secret`);
    await expectWritable(world, {
      [`${root}/new`]: true,
      [`${root}/secret/new`]: false,
      [`${root}/.git/new`]: false,
      '../beside': false,
    });
    expect(fs.readFileSync(`${root}/new`, 'utf8')).toBe('# x\n# y\n');
    world.policy.mode = 'read-only';
    await expectWritable(world, { [`${root}/other`]: false });
  });

  test("follows the user's link, but none that a command could have made", async () => {
    const world = newWorld();
    for (const folder of ['meant', 'other']) world.write(`../${folder}/file`, '');
    fs.symlinkSync('meant', world.file('../link'));
    fs.symlinkSync('workspace/build', world.file('../indirect'));
    world.policy.writableRoots = ['../link', 'build', '../indirect'].map(world.file);
    expect((await world.run('ln -s ../other build')).exitCode).toBe(0);
    await expectWritable(world, { '../meant/new': true, '../other/new': false });
  });
});

describe('git_write', () => {
  const layouts = {
    'a repository': (world) => repository(world, '.'),
    'one without hooks': (world) => repository(world, '.', '--template='),
    'a subfolder': (world) => (world.policy.workspace = `${repository(world, '.')}/sub`),
    'a linked worktree': (world) => git(repository(world, '../main'), 'worktree', 'add', world.policy.workspace),
    'a worktree of a hidden repository': (world) =>
      git(repository(world, '../state/main'), 'worktree', 'add', world.policy.workspace),
  };
  function committing(layout) {
    const world = newWorld();
    world.policy.gitWrite = true;
    layout(world);
    return world;
  }

  test.each(Object.keys(layouts))('in %s commits, and leaves hooks and configuration alone', async (layout) => {
    const world = committing(layouts[layout]);
    const { workspace } = world.policy;
    const cmd = 'git switch -qc topic && echo new > file && git add file && git commit -qm Change';
    expect(await world.run(cmd)).toMatchObject({ outcome: 'completed', output: '' });
    expect(git(workspace, 'log', '-1', '--format=%s by %an', 'topic')).toBe('Change by pawl');
    const common = world.file(git(workspace, 'rev-parse', '--git-common-dir'));
    await expectWritable(world, {
      [`${common}/note`]: true,
      [`${common}/config`]: false,
      [`${common}/hooks/pre-commit`]: false,
    });
    const changes = [
      'git config core.pager less',
      `mv ${common}/hooks ${common}/old`,
      'cd "$(git rev-parse --show-toplevel)" && mv .git old',
    ];
    for (const change of changes) expect([change, (await world.run(change)).exitCode === 0]).toEqual([change, false]);
  });

  test('keeps git from being led to another configuration', async () => {
    const world = committing(layouts['a repository']);
    git(world.file('.'), 'worktree', 'add', '../linked');
    git(
      world.file('.'),
      '-c',
      'protocol.file.allow=always',
      'submodule',
      'add',
      repository(world, '../lib'),
      'deps/lib',
    );
    git(world.file('.'), 'config', 'extensions.worktreeConfig', 'true');
    const files = [
      'config.worktree',
      'worktrees/linked/commondir',
      'modules/deps/lib/config',
      'modules/deps/lib/hooks/post-checkout',
    ];
    await expectWritable(world, Object.fromEntries(files.map((file) => [`.git/${file}`, false])));
    expect(await writers(world, '.git/commondir')).toEqual(['.git/commondir', false, true]);
    expect(world.exists('.git/commondir')).toBe(false);
  });

  test.each(['echo "gitdir: ../other/.git" > .git', 'ln -s ../other/.git .git'])(
    'opens nothing after %s',
    async (cmd) => {
      const world = committing((fresh) => repository(fresh, '../other'));
      expect((await world.run(cmd)).exitCode).toBe(0);
      await expectWritable(world, { '../other/.git/note': false });
    },
  );

  test('means nothing in read-only', async () => {
    const world = committing(layouts['a linked worktree']);
    world.policy.mode = 'read-only';
    expect(await writers(world, '../main/.git/note')).toEqual(['../main/.git/note', false, false]);
  });
});
