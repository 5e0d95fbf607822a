import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { storeLocation } from '../../store/location.ts';
import { reset } from '../fleet/fleet.ts';
import { ApiLab } from '../server/api.ts';
import { Shell } from '../support/cli.ts';
import { Gitea } from '../support/gitea.ts';
import { until } from '../support/scratch.ts';
import { useGitLfs } from '../workspace/git-fixtures.ts';
import { expectRefused, obedient, running } from './pushing.ts';

const PUSH = /^POST .*git-receive-pack/;
const OPEN = /^POST .*\/pulls$/;
const CALLS = [/^GET .*\/pulls/, /^POST .*git-upload-pack/, /^GET .*git-receive-pack/, PUSH, OPEN];

let gitea;
beforeAll(useGitLfs, 180_000);
beforeAll(async () => (gitea = await Gitea.start()), 180_000);
afterAll(() => gitea?.stop());
afterEach(() => void (gitea.onRequest = gitea.onAnswer = () => false));

async function forgeLab({ forge, worker, hasWorker = true } = {}) {
  const lab = await ApiLab.create(obedient);
  lab.env.FORGE_TOKEN = gitea.tokens.bot;
  lab.configure({ forges: { main: { ...gitea.config, ...forge } }, worker: { ...worker } });
  await lab.connect();
  if (hasWorker) await lab.startWorker();
  return lab;
}

const job = ({ url }, fields) => ({
  workspace: { git: { url } },
  prompt: running('echo 1 > c'),
  pr: true,
  branch: 'work',
  ...fields,
});
const sent = ({ name }, call) => gitea.requests.filter((line) => isOf(name, line) && call.test(line)).length;
const isOf = (name, line) => new RegExp(`/${name}[./]`).test(line);

async function expectOnce(repository, delivery) {
  expect(await repository.git('rev-list', 'origin/main..origin/work')).toBe(delivery.commit);
  expect((await repository.pulls()).map(({ number }) => number)).toEqual([delivery.number]);
}

/** One turn for each remote call and each hook, all at once. `strike` is called once for each, at that point. */
async function expectOnceAtEveryCall(lab, strike) {
  const points = [];
  for (const call of CALLS)
    for (const hook of ['onRequest', 'onAnswer']) points.push({ call, hook, repository: await gitea.repository() });
  for (const hook of ['onRequest', 'onAnswer'])
    gitea[hook] = (line) => {
      const point = points.find(({ repository }) => isOf(repository.name, line));
      // The search for a pull request begins the delivery. Before it comes the clone.
      if (point?.hook !== hook || point.isStruck || !sent(point.repository, CALLS[0]) || !point.call.test(line))
        return false;
      point.isStruck = true;
      return strike(points);
    };
  const turns = await Promise.all(points.map(({ repository }) => lab.run(job(repository))));
  for (const [index, { repository, isStruck, call, hook }] of points.entries()) {
    const { last } = turns[index];
    expect([isStruck, last.error, turns[index].all('Delivered').length]).toEqual([true, null, 1]);
    await expectOnce(repository, last.delivery);
    // Only a write that never arrived is sent again.
    for (const write of [PUSH, OPEN])
      expect(sent(repository, write)).toBe(write === call && hook === 'onRequest' ? 2 : 1);
  }
}

test('a lost request or answer, at any call, gives one commit and one pull request', async () => {
  const lab = await forgeLab();
  await expectOnceAtEveryCall(lab, () => true);
  expect(lab.requests).toHaveLength(CALLS.length * 4);
}, 180_000);

test('a worker that is killed before or after any call gives one commit and one pull request', async () => {
  const lab = await forgeLab({ hasWorker: false });
  const worker = (await Shell.create()).pawl(['worker', '--task-queue', lab.taskQueue], {
    ...lab.env,
    PAWL_STORE: storeLocation(lab.env),
    TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS,
  });
  await expectOnceAtEveryCall(lab, async (points) => {
    if (points.every(({ isStruck }) => isStruck)) {
      worker.child.kill('SIGKILL');
      await lab.startWorker({ host: 'b' });
    }
    await worker.exited;
    return true;
  });
  expect(lab.requests).toHaveLength(CALLS.length * 4);
  expect(worker.stdout + worker.stderr).not.toContain(gitea.tokens.bot);
}, 180_000);

test('an abort, a terminate and a reset during the push lose nothing and repeat nothing', async () => {
  const lab = await forgeLab();
  for (const [interrupt, ending] of [
    [(turn) => lab.gateway.abort(turn.id), 'TurnAborted'],
    [(turn) => turn.workflow.terminate(), 'TurnAborted'],
    [(turn) => reset(lab, turn), 'TurnComplete'],
  ]) {
    const repository = await gitea.repository();
    let release;
    gitea.onAnswer = (line) => PUSH.test(line) && new Promise((resolve) => (release = resolve));
    const turn = await lab.begin(job(repository));
    await until('the push', () => release);
    await interrupt(turn);
    if (ending === 'TurnAborted') await turn.ended;
    release(false);
    expect((await turn.ended).last.type).toBe(ending);
    expect(sent(repository, OPEN)).toBe(ending === 'TurnAborted' ? 0 : 1);
    await expectOnce(repository, (await lab.client.get(turn.id).deliver()).delivery);
    expect([sent(repository, PUSH), sent(repository, OPEN)]).toEqual([1, 1]);
  }
  expect(lab.requests).toHaveLength(6);
});

test('while the forge is down the command exits 75, and deliver then does the rest through the API', async () => {
  const [lab, repository, shell] = await Promise.all([forgeLab(), gitea.repository(), Shell.create()]);
  gitea.onRequest = (line) => OPEN.test(line);
  const id = randomUUID();
  const flags = ['--json', '--id', id, '--repo', repository.url, '--pr', '--branch', 'work', running('echo 1 > c')];
  const { last } = await shell.pawl(['run', ...flags], lab.remoteEnv).exit(75);
  expect([last.error.code, last.delivery.number, sent(repository, OPEN)]).toEqual(['ForgeUnavailable', null, 6]);
  gitea.onRequest = () => false;
  const { stdout } = await shell.pawl(['deliver', id, '--json'], lab.remoteEnv).exit(0);
  await expectOnce(repository, JSON.parse(stdout).delivery);
  const before = gitea.requests.length;
  expect(await lab.outcome(`/v1/turns/${id}/deliver`, { body: '{"pr":true}' })).toBe('200');
  expect(await lab.outcome(`/v1/turns/${id}/deliver`, { body: '{"branch":"a..b"}' })).toMatch(/^400/);
  expect(await lab.outcome('/v1/turns/unknown/deliver', { body: '{}' })).toMatch(/^404/);
  expect([gitea.requests.length, sent(repository, PUSH), lab.requests.length]).toEqual([before, 1, 2]);
});

test('the same id in a fresh store finds its pull request, and a closed one stays closed', async () => {
  const [lab, fresh, repository] = await Promise.all([forgeLab(), forgeLab(), gitea.repository()]);
  const id = randomUUID();
  const first = await lab.run(job(repository, { id }));
  await first.workflow.result();
  await lab.temporal.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: id },
  });
  await until('the deletion', () => first.workflow.describe().then(() => false, Boolean));
  const again = await fresh.run(job(repository, { id }));
  expect(again.last.delivery).toEqual(first.last.delivery);
  await expectOnce(repository, again.last.delivery);

  await gitea.api(`PATCH ${repository.path}/pulls/1`, { state: 'closed' });
  const next = await fresh.run({ resume: id, prompt: running('echo 1 > d') });
  expectRefused(next.last, /is closed, and stays so/);
  expect([sent(repository, PUSH), sent(repository, OPEN)]).toEqual([1, 1]);
  expect((await fresh.client.get(next.id).deliver({ branch: 'anew' })).delivery.number).toBe(2);
});

test('a folder is delivered once there is a right to push, with LFS and the template, and no token is kept', async () => {
  const lab = await forgeLab();
  const repository = await gitea.repository({
    '.gitattributes': '*.bin filter=lfs -text\n',
    '.gitea/pull_request_template.md': '## Checklist\n',
  });
  const withToken = (url) => url.replace('//', `//reviewer:${gitea.tokens.reviewer}@`);
  await repository.git('push', '--quiet', lab.workspace, 'origin/main:refs/heads/start');
  lab.git('reset', '--quiet', '--hard', 'start');
  lab.git('remote', 'add', 'origin', withToken(repository.url));
  const allow = (permission) => gitea.api(`PUT ${repository.path}/collaborators/bot`, { permission }, 'owner');
  await allow('read');
  const turn = await lab.run({ prompt: running('echo heavy > x.bin; env > env'), pr: true, branch: 'work' });
  expectRefused(turn.last, /Cannot (push|upload)/);
  await allow('write');
  await expectOnce(repository, (await lab.client.get(turn.id).deliver()).delivery);
  expect((await repository.pulls())[0].body).toMatch(/As asked[^]*## Checklist/);
  const headers = { authorization: `token ${gitea.tokens.reviewer}` };
  const media = await fetch(`${gitea.directUrl}/api/v1${repository.path}/media/x.bin?ref=work`, { headers });
  expect([await repository.read('work', 'x.bin'), await media.text()]).toEqual([
    expect.stringContaining('oid sha256:'),
    'heavy\n',
  ]);

  const { events } = await turn.workflow.fetchHistory();
  const history = JSON.stringify(events).replace(/"data":"([^"]*)"/g, (_, data) => atob(data));
  const files = fs.readdirSync(lab.env.PAWL_HOME, { recursive: true, withFileTypes: true });
  const kept = files.filter((file) => file.isFile()).map((file) => `${file.parentPath}/${file.name}`);
  const shell = await Shell.create();
  // In another process, since closing the store's file here would drop this one's locks on it.
  await shell.spawn('grep', ['-l', '-e', gitea.tokens.bot, '-e', gitea.tokens.reviewer, ...kept]).exit(1);
  for (const token of [gitea.tokens.bot, gitea.tokens.reviewer])
    expect(history + JSON.stringify(lab.logged) + lab.read('env')).not.toContain(token);
});

test('two workers take their writes from one allowance', async () => {
  const lab = await forgeLab({ forge: { writes_per_minute: 1 } });
  const { db } = lab.gateway.ledger;
  const nextAt = async () => (await db.selectFrom('forge_writes').select('next_at').executeTakeFirst()).next_at;
  const [one, two] = [await gitea.repository(), await gitea.repository()];
  await lab.run(job(one));
  const reserved = await nextAt();
  await lab.worker.drain();
  await lab.startWorker({ host: 'b' });
  const waiting = await lab.begin(job(two));
  await until('the second reservation', async () => (await nextAt()) > reserved);
  expect([(await nextAt()) - reserved, sent(one, OPEN), sent(two, OPEN)]).toEqual([60_000, 1, 0]);
  await lab.gateway.abort(waiting.id);
  expect((await waiting.ended).last.type).toBe('TurnAborted');
});
