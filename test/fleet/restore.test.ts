import fs from 'node:fs';
import { exec, fault, reply } from '../../testing/index.ts';
import { until } from '../support/scratch.ts';
import { done, fleet } from './fleet.ts';

const run = (id, command) => reply(exec(id, command));
const look = run('look', 'echo "[$(cat *.txt | tr -d "\\n")]"');
const seen = (lab) => /\[(\w*)\]/.exec(lab.requests.at(-1).outputOf('look'))[1];
const notice = (lab) =>
  lab.requests
    .at(-1)
    .text.match(/<workspace_restored>[^]*?<\/workspace_restored>/g)
    ?.at(-1);

/** Starts a turn on a clone, on host a. */
async function onClone(script, settings) {
  const lab = await fleet(script, { restore_after: '200ms', ...settings });
  lab.write('0.txt', '0\n');
  lab.commit();
  await lab.startWorker({ host: 'a' });
  return { lab, turn: await lab.begin({ workspace: { git: { url: `file://${lab.workspace}` } } }) };
}

async function moveTo(lab, host) {
  await lab.worker.drain({ graceMs: 0 });
  await lab.startWorker({ host });
}

const resume = (lab, turn) => lab.run({ resume: turn.id });

test('a second turn moves with all of its thread, and the old host does not use its stale copy', async () => {
  const script = [run('c1', 'echo a > a.txt'), done, run('c2', 'echo b > b.txt'), done, look, done];
  const { lab, turn } = await onClone(script);
  await turn.ended;
  await moveTo(lab, 'b');
  expect((await resume(lab, turn)).last).toMatchObject({ error: null, changedFiles: ['b.txt'] });
  await moveTo(lab, 'a');
  const third = await resume(lab, turn);
  expect([seen(lab), third.last.changedFiles, third.all('Warning').length]).toEqual(['0ab', [], 1]);
  expect(notice(lab)).not.toContain('behind');
});

test('a running turn moves, and keeps its diff', async () => {
  const { lab, turn } = await onClone([run('c1', 'echo a > a.txt'), fault.stall(), look, done]);
  await until('the second request', () => lab.requests.length === 2);
  await moveTo(lab, 'b');
  await turn.ended;
  expect(turn.last).toMatchObject({ error: null, changedFiles: ['a.txt'] });
  expect(seen(lab)).toBe('0a');
  expect(notice(lab)).not.toContain('behind');
});

test('changes over the size limit are warned of, and the restore says that it is behind', async () => {
  const big = 'echo b > b.txt; yes 0123456789012345678901234567890123456789 | head -c 34000000 > big';
  const { lab, turn } = await onClone([run('c1', 'echo a > a.txt'), done, run('c2', big), done, look, done]);
  await turn.ended;
  expect((await resume(lab, turn)).all('Warning')).toMatchObject([{ message: expect.stringContaining('32 MiB') }]);
  await moveTo(lab, 'b');
  await resume(lab, turn);
  expect(seen(lab)).toBe('0a');
  expect(notice(lab)).toMatch(/behind[^]*b\.txt/);
  expect(notice(lab)).not.toContain('a.txt');
});

test.each([
  ['does not match', '--- a/0.txt\n+++ b/0.txt\n@@ -1 +1 @@\n-other\n+1\n'],
  ['is corrupt', '--- a/0.txt\n+++ b/0.txt\n@@ -1,5 +1,5 @@\n-0\n'],
])('nothing is kept of a checkpoint whose second patch %s', async (_, own) => {
  const script = [run('c1', 'echo a > a.txt'), done, run('c2', 'echo b > b.txt'), done, look, done];
  const { lab, turn } = await onClone(script);
  await turn.ended;
  await resume(lab, turn);
  await moveTo(lab, 'b');
  await lab.gateway.ledger.db.transaction().execute((db) =>
    db
      .updateTable('checkpoints')
      .set({ own: Buffer.from(own) })
      .execute(),
  );
  expect((await resume(lab, turn)).last).toMatchObject({ error: null, changedFiles: [] });
  expect(seen(lab)).toBe('0');
  expect(notice(lab)).toMatch(/no checkpoint[^]*a\.txt[^]*b\.txt/);
});

test('an idle clone is removed, and restored for the next turn', async () => {
  const { lab, turn } = await onClone([run('c1', 'echo a > a.txt'), done, look, done], { workspace_idle: '200ms' });
  await turn.ended;
  await until('the removal', () => !fs.readdirSync(`${lab.worker.home}/threads`).length);
  await resume(lab, turn);
  expect(seen(lab)).toBe('0a');
  expect(notice(lab)).not.toContain('behind');
});

test('a path workspace waits for its host, fails, and resumes when the host is back', async () => {
  const lab = await fleet([done, done], { wait_for_host: '500ms' });
  await lab.startWorker({ host: 'a' });
  const turn = await lab.run();
  await moveTo(lab, 'b');
  expect([(await resume(lab, turn)).last.error.code, lab.requests.length]).toEqual(['WorkspaceUnavailable', 1]);
  await lab.startWorker({ host: 'a' });
  expect((await resume(lab, turn)).last.error).toBeNull();
});
