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

/** Each sweep that keeps a folder renews its time. */
async function keptBySweep(lab) {
  const threads = `${lab.worker.home}/threads`;
  const folder = `${threads}/${fs.readdirSync(threads)[0]}`;
  await until('the end of the turn', () => !fs.readdirSync(folder).some((name) => name.startsWith('tmp-')));
  fs.utimesSync(folder, 0, 0);
  await until('a sweep', () => fs.statSync(folder).mtimeMs > 0);
}

const warnings = (turn) => turn.all('Warning').map(({ message }) => message);

test('a file over the size limit is named, keeps its clone, and does not cost a restore the rest', async () => {
  const big = 'echo b > b.txt; yes 0123456789012345678901234567890123456789 | head -c 34000000 > big';
  const script = [run('c1', 'echo a > a.txt'), done, run('c2', big), done, look, done];
  const { lab, turn } = await onClone(script, { workspace_idle: '1s' });
  await turn.ended;
  const second = await resume(lab, turn);
  const omitted = { count: 1, names: ['big'] };
  expect(warnings(second).at(-1)).toMatch(/too large.*"big"/);
  expect(second.all('TurnDiff')).toMatchObject([{ diff: expect.stringContaining('+b\n'), truncated: false, omitted }]);
  expect(await lab.gateway.diff(second.id, {})).toMatchObject({ truncated: false, omitted });
  await keptBySweep(lab);
  await moveTo(lab, 'b');
  expect(warnings(await resume(lab, turn))).toEqual([expect.stringMatching(/not restored: "big"/)]);
  expect(seen(lab)).toBe('0ab');
  await moveTo(lab, 'a');
  await keptBySweep(lab);
});

describe('with a key in the change', () => {
  const KEY = 'key-of-this-test';
  const change = run('c1', 'echo a > a.txt; echo key_of_this_test | tr _ - > env');
  const check = run('look', 'echo "[$(cat *.txt | tr -d "\\n")$(tr -d "\\n-" < env)]"');

  async function withKey() {
    const lab = await fleet([change, done, check, done], { restore_after: '200ms', workspace_idle: '200ms' });
    lab.env.OPENAI_API_KEY = KEY;
    lab.write('0.txt', '0\n');
    lab.commit();
    await lab.startWorker({ host: 'a' });
    return { lab, turn: await lab.run({ workspace: { git: { url: `file://${lab.workspace}` } } }) };
  }

  test('the diff says so, the store lacks it, the clone is kept, and a restore is exact', async () => {
    const { lab, turn } = await withKey();
    expect(turn.all('TurnDiff')).toMatchObject([{ redacted: { names: ['env'] } }]);
    const { own } = await lab.gateway.ledger.db.selectFrom('checkpoints').selectAll().executeTakeFirst();
    expect(Buffer.from(own).toString()).not.toContain(KEY);
    await keptBySweep(lab);
    await moveTo(lab, 'b');
    expect(warnings(await resume(lab, turn))).toEqual([expect.not.stringContaining('not restored')]);
    expect(seen(lab)).toBe('0akeyofthistest');
  });

  test('a checkpoint of format 1 keeps its clone, and restores the other files', async () => {
    const { lab, turn } = await withKey();
    const own = Buffer.from((await lab.gateway.diff(turn.id, {})).bytes);
    await lab.gateway.ledger.db
      .transaction()
      .execute((db) => db.updateTable('checkpoints').set({ own, details: null }).execute());
    await keptBySweep(lab);
    await moveTo(lab, 'b');
    expect(warnings(await resume(lab, turn))).toEqual([expect.stringMatching(/not restored.*"env"/)]);
    expect(seen(lab)).toBe('0a');
  });
});

test('a turn whose last diff cannot be taken fails, and the next turn takes it', async () => {
  const lab = await fleet([run('c1', 'until [ -e go ]; do sleep 0.05; done; echo a > a.txt'), done, done]);
  await lab.startWorker();
  const turn = await lab.begin();
  await until('the call', () => turn.all('ToolCallBegin')[0]);
  const threads = `${lab.worker.home}/threads`;
  // As on a full disk, git can write no object.
  const objects = `${threads}/${fs.readdirSync(threads)[0]}/snapshots.git/objects`;
  fs.renameSync(objects, `${objects}.away`);
  fs.writeFileSync(objects, '');
  lab.write('go', '');
  await turn.ended;
  expect([turn.last.error?.kind, turn.all('TurnDiff')[0].stale]).toEqual(['Io', true]);

  fs.rmSync(objects);
  fs.renameSync(`${objects}.away`, objects);
  const { bytes, stale } = await lab.gateway.diff((await resume(lab, turn)).id, {});
  expect([bytes.toString(), stale]).toEqual([expect.stringContaining('a.txt'), false]);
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

test.each([
  ['a stash', 'echo 1 >> 0.txt; git stash'],
  ['a commit on another branch', 'git checkout -b side; echo 1 >> 0.txt; git commit -am side; git checkout main'],
])('an idle clone with %s is kept', async (_, command) => {
  const lab = await fleet([run('c1', command), done]);
  lab.configure({ worker: { workspace_idle: '200ms' }, sandbox: { git_write: true } });
  lab.write('0.txt', '0\n');
  lab.commit();
  const warned = [];
  const ignore = () => {};
  await lab.startWorker({
    log: { debug: ignore, info: ignore, error: ignore, warn: ({ error }) => warned.push(error) },
  });
  const turn = await lab.run({ workspace: { git: { url: `file://${lab.workspace}` } } });
  await until('the sweep', () => warned.some((error) => /stashes/.test(error)));
  expect([turn.end('c1').outcome, fs.readdirSync(`${lab.worker.home}/threads`).length]).toEqual(['completed', 1]);
});

test('a clone with work that a restore lost is set aside when its thread returns', async () => {
  const { lab, turn } = await onClone([run('c1', 'head -c 11M /dev/urandom > big'), done, done, done]);
  await turn.ended;
  await moveTo(lab, 'b');
  await resume(lab, turn);
  await moveTo(lab, 'a');
  const [{ message }] = (await resume(lab, turn)).all('Warning');
  expect(fs.existsSync(`${/kept on this host at (\S+)\./.exec(message)[1]}/big`)).toBe(true);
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
