import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { useWorlds } from './world.ts';

const { newWorld } = useWorlds();

const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' });

function repository(world, folder, ...flags) {
  world.write(`${folder}/file`, 'old\n');
  world.write(`${folder}/sub/file`, 'old\n');
  for (const args of [
    ['init', ...flags],
    ['add', 'file', 'sub'],
    ['commit', '-m', 'Start'],
  ])
    git(world.file(folder), ...args);
  return world.file(folder);
}

const layouts = {
  'a repository': (world) => repository(world, '.'),
  'a subfolder of one': (world) => (world.policy.workspace = `${repository(world, '.')}/sub`),
  'a linked worktree': (world) => git(repository(world, '../main'), 'worktree', 'add', world.policy.workspace),
  'a worktree of a hidden repository': (world) =>
    git(repository(world, '../state/main'), 'worktree', 'add', world.policy.workspace),
  'a .git file that points into the workspace': (world) => {
    world.write('meta/.gitignore', '*');
    repository(world, '.', '--separate-git-dir', world.file('meta/git'));
  },
};

describe.each(['/var/tmp', '/tmp'])('under %s', (parent) => {
  test.each(Object.keys(layouts))('in %s, git can read but its files cannot change', async (layout) => {
    const world = newWorld('workspace-write', parent);
    layouts[layout](world);
    expect(await world.run('echo new > file; git status --short; git diff')).toMatchObject({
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
    for (const cmd of changes) expect([cmd, (await world.run(cmd)).exitCode === 0]).toEqual([cmd, false]);
  });
});

test('a folder without git gets no .git', async () => {
  const world = newWorld();
  expect((await world.run('ls -A')).output).toBe('');
  expect(fs.readdirSync(world.policy.workspace)).toEqual([]);
});

test.each([
  'echo "gitdir: $TARGET" > .git',
  'ln -s "$TARGET" .git',
  'mkdir fake; echo "gitdir: fake" > .git; echo "$PWD/.git" > fake/gitdir; echo "$TARGET" > fake/commondir',
  'mkfifo .git',
])('a .git that a command wrote reveals nothing: %s', async (cmd) => {
  const world = newWorld();
  const target = `${repository(world, '../state/other')}/.git`;
  expect((await world.run(`TARGET=${target}; ${cmd}`)).outcome).toBe('completed');
  expect((await world.run(`cat ${target}/HEAD`)).output).toMatch(/No such file/);
});
