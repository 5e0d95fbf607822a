import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { exec, patch, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { env, useGitLfs } from '../workspace/git-fixtures.ts';

const done = reply(say('Done.'));
const COMMIT = 'git add -A; git -c user.name=t -c user.email=t@example.com commit -qm c';
const sh = (lab, script) =>
  execFileSync('bash', ['-ec', script], { cwd: lab.workspace, env, stdio: 'pipe' }).toString();
const cloneOf = (lab) => ({ git: { url: `file://${lab.workspace}` } });
const outputs = (turn) => turn.all('ToolCallEnd').map(({ output }) => output);
const warnings = (turn) => turn.all('Warning').map(({ message }) => message);

beforeAll(useGitLfs);

test('a turn starts in its subdir, and so does the next', async () => {
  const add = patch('c2', '*** Add File: patched', '+x');
  const lab = await Lab.start([
    reply(exec('c1', 'touch ran ../above'), add),
    done,
    reply(exec('c3', 'touch later')),
    done,
  ]);
  sh(lab, `git init -q; mkdir web; echo web-rules > web/AGENTS.md; ln -s ${lab.outside} out; ${COMMIT}`);
  const turn = await lab.run({ workspace: cloneOf(lab), subdir: 'web', setup: 'touch set-up', check: 'test -e ran' });
  expect([turn.last.error, turn.last.changedFiles]).toEqual([null, ['above', 'web/patched', 'web/ran', 'web/set-up']]);
  expect(JSON.stringify(lab.requests[0].items)).toMatch(/Working folder: \S*\/web\b.*web-rules/);
  expect((await lab.run({ resume: turn.id })).last.changedFiles).toEqual(['web/later']);

  for (const [subdir, words] of [
    ['none', 'no such folder'],
    ['out', 'leads out'],
    ['web/AGENTS.md', 'not a folder'],
  ]) {
    const { error } = (await lab.run({ subdir })).last;
    expect(error).toMatchObject({ kind: 'WorkspaceInvalid', message: expect.stringContaining(words) });
  }
  for (const subdir of ['..', 'web/../..', '/etc'])
    await expect(lab.client.start({ prompt: 'x', workspace: cloneOf(lab), subdir })).rejects.toThrow('subdir');
  expect(lab.requests).toHaveLength(4);
});

test('in a clone the model stashes and commits, and a restore has its work', async () => {
  const work = `set -e; git submodule -q update --init lib; git status -s; git submodule status | cut -c1 | tr ' ' =
    echo x > a.bin; git stash -q; cat a.bin; git stash drop -q; echo y > a.bin; git checkout -- a.bin; cat a.bin
    echo two > a.bin; echo changed > lib/file; git -C lib commit -qam inner; git commit -qam outer; git gc -q --prune=now; git status -s`;
  const lab = await Lab.start([reply(exec('c1', work)), done, reply(exec('c2', 'cat a.bin lib/file')), done]);
  sh(
    lab,
    `git init -q ${lab.outside}/lib; (cd ${lab.outside}/lib; echo lib > file; ${COMMIT})
    git init -q; git lfs install --local; git lfs track '*.bin'; echo one > a.bin
    for name in lib gone; do git -c protocol.file.allow=always submodule add -q ${lab.outside}/lib $name; done
    git config -f .gitmodules submodule.gone.url ../gone; ${COMMIT}`,
  );
  const turn = await lab.run({ workspace: cloneOf(lab) });
  expect(outputs(turn)).toEqual([expect.stringMatching(/:\n-\n=\none\none\n?$/)]);
  expect([turn.last.changedFiles, warnings(turn)]).toEqual([
    ['a.bin', 'lib/file'],
    [expect.stringContaining('"gone"')],
  ]);

  fs.rmSync(`${lab.worker.home}/threads`, { recursive: true });
  const next = await lab.run({ resume: turn.id });
  expect(outputs(next)).toEqual([expect.stringContaining('two\nchanged')]);
  expect(warnings(next).at(-1)).toMatch(/restored from a checkpoint on host \S+ \(\w+\)\.$/);
});

test('git status works on LFS files under a read-only .git, without the global settings', async () => {
  const lab = await Lab.start([reply(exec('c1', 'touch *.bin; echo two > b.bin; git status -s')), done]);
  sh(
    lab,
    `git init -q; git lfs install --local; git lfs track '*.bin'; echo one | tee a.bin b.bin; ${COMMIT}; git config --remove-section filter.lfs`,
  );
  const turn = await lab.run();
  expect([outputs(turn), turn.last.changedFiles]).toEqual([[expect.stringMatching(/:\n M b.bin\n?$/)], ['b.bin']]);
});

// Only root can give files away.
if (process.getuid() === 0) {
  test("another user's checkout can be read and cloned, and pawl does not obey it", async () => {
    const look = reply(exec('c1', 'git log --format=subject-%s; git -c core.fsmonitor= status -s; touch new'));
    const lab = await Lab.start([look, done, look, done]);
    sh(
      lab,
      `git init -q; echo 1 > file; ${COMMIT}
      for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand; do git config $key 'touch ${lab.outside}/obeyed;'; done
      chmod 755 .; chown -R 12345:12345 .`,
    );
    const inPlace = await lab.run();
    expect(outputs(inPlace)).toEqual([expect.stringMatching(/subject-c\ntouch: .*Permission denied/)]);
    expect(warnings(inPlace)).toEqual([expect.stringMatching(/cannot write .* user 12345/)]);
    const cloned = await lab.run({ workspace: cloneOf(lab) });
    expect([cloned.last.changedFiles, warnings(cloned), lab.read('../outside/obeyed')]).toEqual([
      ['new'],
      [],
      undefined,
    ]);

    fs.chmodSync(lab.workspace, 0o700);
    expect([(await lab.run()).last.error.message, lab.requests.length]).toEqual([
      expect.stringContaining('cannot enter'),
      4,
    ]);
  });
}
