import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();

const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' });

function repository(project, folder, ...flags) {
  project.write(`${folder}/file`, 'old\n');
  project.write(`${folder}/sub/file`, 'old\n');
  for (const args of [
    ['init', ...flags],
    ['add', 'file', 'sub'],
    ['commit', '-m', 'Start'],
  ])
    git(project.file(folder), ...args);
  return project.file(folder);
}

const layouts = {
  'a repository': (project) => repository(project, '.'),
  'a subfolder of one': (project) => (project.policy.workspace = `${repository(project, '.')}/sub`),
  'a linked worktree': (project) => git(repository(project, '../main'), 'worktree', 'add', project.policy.workspace),
  'a worktree of a hidden repository': (project) =>
    git(repository(project, '../state/main'), 'worktree', 'add', project.policy.workspace),
  'a .git file that points into the workspace': (project) => {
    project.write('meta/.gitignore', '*');
    repository(project, '.', '--separate-git-dir', project.file('meta/git'));
  },
};

describe.each(['/var/tmp', '/tmp'])('under %s', (parent) => {
  test.each(Object.keys(layouts))('in %s, git can read but its files cannot change', async (layout) => {
    const project = newProject('workspace-write', parent);
    layouts[layout](project);
    expect(await project.run('echo new > file; git status --short; git diff')).toMatchObject({
      outcome: 'completed',
      output: expect.stringMatching(/^ M file\ndiff [^]*-old\n\+new\n$/),
    });
    const changes = [
      'git add file',
      'git config core.pager less',
      'touch "$(git rev-parse --git-common-dir)/hooks/pre-commit"',
      'touch "$(git rev-parse --show-toplevel)/.git"',
      'cd "$(git rev-parse --show-toplevel)" && mv .git moved',
    ];
    for (const cmd of changes) expect([cmd, (await project.run(cmd)).exitCode === 0]).toEqual([cmd, false]);
  });
});

test('a folder without git gets no .git', async () => {
  const project = newProject();
  expect((await project.run('ls -A')).output).toBe('');
  expect(fs.readdirSync(project.policy.workspace)).toEqual([]);
});

test.each([
  'echo "gitdir: $TARGET" > .git',
  'ln -s "$TARGET" .git',
  'mkdir fake; echo "gitdir: fake" > .git; echo "$PWD/.git" > fake/gitdir; echo "$TARGET" > fake/commondir',
  'mkfifo .git',
])('a .git that a command wrote reveals nothing: %s', async (cmd) => {
  const project = newProject();
  const target = `${repository(project, '../state/other')}/.git`;
  expect((await project.run(`TARGET=${target}; ${cmd}`)).outcome).toBe('completed');
  expect((await project.run(`cat ${target}/HEAD`)).output).toMatch(/No such file/);
});
