import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { runPatch } from '../../tools/patch/apply-patch.ts';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();

const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' })
    .toString()
    .trim();

function repository(project, folder, ...flags) {
  project.write(`${folder}/sub/file`, 'old\n');
  for (const args of [
    ['init', ...flags],
    ['add', '.'],
    ['commit', '-m', 'Start'],
  ])
    git(project.file(folder), ...args);
  return project.file(folder);
}

/** Whether a patch, and then a command, can write the file. */
async function writers(project, file) {
  const context = {
    sandbox: project.policy,
    signal: new AbortController().signal,
    lease: { expiresAt: Infinity },
    progress() {},
  };
  const patched = await runPatch(`*** Begin Patch\n*** Add File: ${file}\n+# x\n*** End Patch`, undefined, context);
  return [file, patched.outcome === 'completed', (await project.run(`echo '# y' >> ${file}`)).exitCode === 0];
}

async function expectWritable(project, expected) {
  for (const [file, canWrite] of Object.entries(expected))
    expect(await writers(project, file)).toEqual([file, canWrite, canWrite]);
}

describe('writable_roots', () => {
  test.each(['/var/tmp', '/tmp'])('under %s opens a folder, but not what is hidden or git in it', async (parent) => {
    const project = newProject('workspace-write', parent);
    const root = repository(project, '../cache');
    project.write('../cache/secret/key', 'classified');
    project.policy.writableRoots = [root, `${root}/secret`, project.file('../missing')];
    project.policy.hiddenPaths.push(`${root}/secret`);
    await expectWritable(project, {
      [`${root}/new`]: true,
      [`${root}/secret/new`]: false,
      [`${root}/.git/new`]: false,
      '../beside': false,
    });
    expect(fs.readFileSync(`${root}/new`, 'utf8')).toBe('# x\n# y\n');
    project.policy.mode = 'read-only';
    await expectWritable(project, { [`${root}/other`]: false });
  });

  test("follows the user's link, but none that a command could have made", async () => {
    const project = newProject();
    for (const folder of ['meant', 'other']) project.write(`../${folder}/file`, '');
    fs.symlinkSync('meant', project.file('../link'));
    fs.symlinkSync('workspace/build', project.file('../indirect'));
    project.policy.writableRoots = ['../link', 'build', '../indirect'].map(project.file);
    expect((await project.run('ln -s ../other build')).exitCode).toBe(0);
    await expectWritable(project, { '../meant/new': true, '../other/new': false });
  });
});

describe('git_write', () => {
  const layouts = {
    'a repository': (project) => repository(project, '.'),
    'one without hooks': (project) => repository(project, '.', '--template='),
    'a subfolder': (project) => (project.policy.workspace = `${repository(project, '.')}/sub`),
    'a linked worktree': (project) => git(repository(project, '../main'), 'worktree', 'add', project.policy.workspace),
    'a worktree of a hidden repository': (project) =>
      git(repository(project, '../state/main'), 'worktree', 'add', project.policy.workspace),
  };
  function committing(layout) {
    const project = newProject();
    project.policy.gitWrite = true;
    layout(project);
    return project;
  }

  test.each(Object.keys(layouts))('in %s commits, and leaves hooks and configuration alone', async (layout) => {
    const project = committing(layouts[layout]);
    const { workspace } = project.policy;
    const cmd = 'git switch -qc topic && echo new > file && git add file && git commit -qm Change';
    expect(await project.run(cmd)).toMatchObject({ outcome: 'completed', output: '' });
    expect(git(workspace, 'log', '-1', '--format=%s by %an', 'topic')).toBe('Change by pawl');
    const common = project.file(git(workspace, 'rev-parse', '--git-common-dir'));
    await expectWritable(project, {
      [`${common}/note`]: true,
      [`${common}/config`]: false,
      [`${common}/hooks/pre-commit`]: false,
    });
    const changes = [
      'git config core.pager less',
      `mv ${common}/hooks ${common}/old`,
      'cd "$(git rev-parse --show-toplevel)" && mv .git old',
    ];
    for (const change of changes) expect([change, (await project.run(change)).exitCode === 0]).toEqual([change, false]);
  });

  test('keeps git from being led to another configuration', async () => {
    const project = committing(layouts['a repository']);
    git(project.file('.'), 'worktree', 'add', '../linked');
    git(
      project.file('.'),
      '-c',
      'protocol.file.allow=always',
      'submodule',
      'add',
      repository(project, '../lib'),
      'deps/lib',
    );
    git(project.file('.'), 'config', 'extensions.worktreeConfig', 'true');
    const files = [
      'config.worktree',
      'worktrees/linked/commondir',
      'modules/deps/lib/config',
      'modules/deps/lib/hooks/post-checkout',
    ];
    await expectWritable(project, Object.fromEntries(files.map((file) => [`.git/${file}`, false])));
    expect(await writers(project, '.git/commondir')).toEqual(['.git/commondir', false, true]);
    expect(project.exists('.git/commondir')).toBe(false);
  });

  test.each(['echo "gitdir: ../other/.git" > .git', 'ln -s ../other/.git .git'])(
    'opens nothing after %s',
    async (cmd) => {
      const project = committing((fresh) => repository(fresh, '../other'));
      expect((await project.run(cmd)).exitCode).toBe(0);
      await expectWritable(project, { '../other/.git/note': false });
    },
  );

  test('means nothing in read-only', async () => {
    const project = committing(layouts['a linked worktree']);
    project.policy.mode = 'read-only';
    expect(await writers(project, '../main/.git/note')).toEqual(['../main/.git/note', false, false]);
  });
});
