import { keepHistory } from '../support/histories.ts';
import { until } from '../support/scratch.ts';
import { expectRefused, PushLab } from './pushing.ts';

const line = (number, text, file = 'a') => `sed -i '${number}s/^[0-9a-z]*/${text}/' ${file}`;
const diffOf = async (lab, id) => Buffer.from((await lab.client.get(id).diff()).bytes).toString();

test.each([
  ['clone', 'lf'],
  ['clone', 'crlf'],
  ['folder', 'crlf'],
])("a person's commit comes into a %s with eol=%s before the next turn", async (kind, eol) => {
  const lab = await PushLab.with(`echo '? eol=${eol}' > .gitattributes; seq 20 > a`);
  const first = await lab.pushed(line(1, 'one'), lab.in(kind));
  const theirs = lab.person('work', `${line(10, 'person')}; echo 1 > p`);
  const second = await lab.pushed(`grep person a > seen; ${line(20, 'two')}`, { resume: first.id });
  expect(lab.remote('rev-parse work^')).toBe(theirs);
  expect(lab.remote('cat-file -s work:seen')).toBe(eol === 'lf' ? '7' : '8');
  expect(lab.remote('show work:a')).toMatch(/^one\n[^\r]*person\n[^\r]*two$/);
  // What the model then removes of theirs stays removed.
  await lab.pushed('rm p', { resume: second.id });
  expect([lab.commits(), lab.changed()]).toEqual([4, ['a', 'seen']]);
});

test("a person's commit comes in under an environment, whose setup is there again", async () => {
  const environments = { app: { setup: 'mkdir -p deps; cp lock deps/; echo set-up > generated' } };
  const lab = await PushLab.with('echo deps > .gitignore; echo 1 > lock', { environments });
  const first = await lab.pushed('echo 1 > c', { environment: 'app' });
  expect(lab.changed()).toEqual(['c']);
  lab.person('work', 'echo 1 > p');
  await lab.pushed('cat p deps/lock generated > seen', { resume: first.id });
  expect([lab.changed(), lab.remote('show work:seen')]).toEqual([['c', 'p', 'seen'], '1\n1\nset-up']);
});

test.each(['clone', 'folder'])('the base that a person merged in is not the change of a %s', async (kind) => {
  const lab = await PushLab.with();
  const first = await lab.pushed('echo 1 > c', lab.in(kind));
  lab.person('main', 'echo me > CODEOWNERS');
  const theirs = lab.person('work', 'git merge -q origin/main');
  await lab.pushed('cp CODEOWNERS seen', { resume: first.id });
  expect([lab.remote('log -1 --format=%P work'), lab.changed()]).toEqual([theirs, ['c', 'seen']]);
});

test("a person's commit during a turn is kept, and one that conflicts is resolved by a resume", async () => {
  const lab = await PushLab.with();
  const during = async (resume, cmd, theirs) => {
    lab.sh('rm -f waits go', lab.workspace);
    const end = lab.ask(`touch waits; until [ -e go ]; do sleep 0.05; done; rm waits go; ${cmd}`, { resume });
    await until('the command', () => lab.read('waits') === '');
    lab.person('work', theirs);
    lab.write('go', '');
    return end;
  };
  const first = await lab.pushed('echo 1 > c', { ...lab.in('folder'), check: 'true' });
  const second = await during(first.id, line(1, 'model'), line(20, 'person'));
  expect([second.error, first.delivery.checked, second.delivery.checked]).toEqual([null, true, false]);
  const third = await during(second.id, line(10, 'ours'), line(10, 'theirs'));
  expectRefused(third, /conflicts with the change in a/);
  const fourth = await lab.ask('true', { resume: third.id });
  expectRefused(fourth, /markers/);
  await lab.pushed(`sed -i '/^[<=>]/d' a`, { resume: fourth.id });
  expect([lab.commits(), lab.remote('show work:a').match(/[a-z]+/g)]).toEqual([
    5,
    ['model', 'ours', 'theirs', 'person'],
  ]);
});

test('an update is a merge commit, may bring a protected path, and goes on on another host', async () => {
  const lab = await PushLab.with();
  const first = await lab.pushed(line(1, 'ours'));
  const clean = lab.person('main', 'echo me > CODEOWNERS');
  const second = await lab.pushed('true', { resume: first.id, update: true });
  expect(lab.remote('log -1 --format=%P work')).toBe(`${first.delivery.commit} ${clean}`);

  const conflicting = lab.person('main', `${line(1, 'theirs')}; echo 1 >> b`);
  const third = await lab.ask('true', { resume: second.id, update: true });
  expectRefused(third, /markers are left in "a"/);
  expect(lab.requests.at(-1).text).toContain('with conflicts in "a"');
  await lab.worker.drain();
  await lab.startWorker({ host: 'b' });
  const fourth = await lab.pushed(`sed -i '/^[<=>]/d' a`, { resume: third.id });
  expect(lab.remote('log -1 --format=%P work')).toBe(`${second.delivery.commit} ${conflicting}`);
  expect([lab.changed(), (await diffOf(lab, fourth.id)).match(/^[+-]\w+/gm)]).toEqual([['a'], ['+ours']]);
});

test('another worker delivers when the host is gone, and once for two requests', async () => {
  const lab = await PushLab.with();
  const { id } = await lab.ask('echo 1 > c', { push: false });
  await lab.worker.drain();
  lab.sh(`rm -rf ${lab.worker.home}/threads ${lab.worker.home}/repositories`);
  const both = Promise.all([lab.deliver(id), lab.deliver(id)]);
  await until('the request', async () => (await lab.gateway.deliveries.status(id)).pending);
  await expect(lab.gateway.deliveries.request(id, { branch: 'other' })).rejects.toThrow(/being pushed/);
  const { workflowId } = await lab.gateway.deliveries.status(id);
  await lab.startWorker({ host: 'b' });
  const commits = (await both).map(({ delivery }) => delivery.commit);
  await keepHistory('delivered-later', lab.temporal.workflow.getHandle(workflowId));
  expect([commits, lab.commits(), lab.requests.length]).toEqual([Array(2).fill(lab.remote('rev-parse work')), 1, 2]);
});
