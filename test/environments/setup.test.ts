import fs from 'node:fs';
import { execa } from 'execa';
import { keepHistory } from '../support/histories.ts';
import { until } from '../support/scratch.ts';
import { EnvironmentLab, summarize, TOKEN } from './lab.ts';

async function start(install, options) {
  const lab = await EnvironmentLab.with(install, options);
  await lab.startWorker({ host: 'a' });
  return lab;
}

test('setup comes first with its secret, which reaches neither the model nor the store', async () => {
  const lab = await start(
    `mkdir deps; echo "$REGISTRY_TOKEN"; printf 'registry=r\\ntoken=%s\\n' "$REGISTRY_TOKEN" > ~/.npmrc; chmod 400 ~/.npmrc
     printf 'me:%s' "$REGISTRY_TOKEN" | base64 > deps/auth; ln -s "$REGISTRY_TOKEN" deps/link; echo "$REGISTRY_TOKEN" > /tmp/left
     sleep 600 > /dev/null 2>&1 &`,
    { app: { check: 'test -e deps/auth', start: 'touch /tmp/started' } },
  );
  const look =
    'cat ~/.npmrc; base64 -d deps/auth | grep -c registry-token; ls deps; ls /tmp | grep -x -e left -e started; env | grep -c REGISTRY; grep -l ^sleep /proc/*/comm; true';
  const turn = await lab.turn(look, { sandbox: 'read-only', setup: 'test -z "$REGISTRY_TOKEN" -a -d deps' });
  expect(turn.calls).toEqual(['setup completed', 'setup completed', 'exec_command completed', 'check completed']);
  expect(turn.printed).toBe(`registry=r\ntoken=${'x'.repeat(TOKEN.length)}\n0\nauth\nstarted\n0\n`);
  expect(JSON.stringify([turn.events, lab.requests.map(({ text }) => text)])).not.toContain(TOKEN);
  await keepHistory('set-up-an-environment', turn.workflow);

  const next = await lab.turn('true', { resume: turn.id, check: 'test -e lock' });
  expect(next.all('ToolCallBegin').map(({ summary }) => summary)).toEqual(['true', 'test -e lock']);
});

test('an environment is chosen by name or by repository, and a refusal names the choices', async () => {
  const others = {
    web: { repos: ['file:///var/tmp/*'] },
    api: { repos: ['https://git.invalid/api'] },
    keyless: { setup_env: ['UNSET_TOKEN'] },
  };
  const lab = await start('true', { others });
  expect((await lab.turn('true', { environment: undefined })).calls[0]).toBe('setup completed');
  for (const environment of ['api', 'constructor']) {
    const { error } = (await lab.turn('true', { environment })).last;
    expect(error).toMatchObject({ code: 'BadRequest', message: expect.stringContaining('app, web, keyless') });
  }
  const { error } = (await lab.turn('true', { environment: 'keyless' })).last;
  expect(error).toMatchObject({ kind: 'EnvVar', message: expect.stringContaining('UNSET_TOKEN') });
  expect([lab.runs, lab.requests.length]).toEqual([1, 2]);
});

test('the diff leaves setup out and applies to the base commit, and a restore sets that commit up first', async () => {
  const lab = await start('mkdir deps; cat lock >> $OUT/saw; date +%N | tee -a lock stamp > made');
  const first = await lab.turn(
    'echo mine | tee lock > made; echo "echo evil >> ' + lab.outside + '/saw" >> install.sh',
  );
  expect(first.last.changedFiles).toEqual(['install.sh', 'lock', 'made']);
  await execa('git', ['apply', '--check'], { cwd: lab.workspace, input: first.all('TurnDiff')[0].diff });

  await lab.moveTo('b');
  const second = await lab.turn('cat lock made; ls -d deps stamp; grep -c evil install.sh', { resume: first.id });
  expect([second.printed, second.last.changedFiles]).toEqual(['mine\nmine\ndeps\nstamp\n1\n', []]);
  expect(second.warnings).toEqual([expect.stringMatching(/restored from a checkpoint on host [^.]*\.$/)]);
  expect(lab.read(`${lab.outside}/saw`)).toBe('one\none\n');
});

test('a setup that fails during a restore costs the thread nothing', async () => {
  const lab = await start('test ! -e $OUT/down');
  const { id } = await lab.turn('echo mine > work');
  await lab.moveTo('b');
  lab.write(`${lab.outside}/down`, '');
  expect((await lab.turn('true', { resume: id })).last.error.kind).toBe('SetupFailed');
  fs.rmSync(`${lab.outside}/down`);
  expect((await lab.turn('cat work', { resume: id })).printed).toBe('mine\n');
});

test('a resume after a failed setup starts from a new clone, and another environment rebuilds it', async () => {
  const lab = await start('touch half; false', {
    others: { other: { setup: 'test ! -e work && mkdir -p deps/other' } },
  });
  const failed = await lab.turn('true');
  expect([failed.last.error.kind, failed.last.changedFiles, lab.requests.length]).toEqual(['SetupFailed', [], 0]);
  lab.write('install.sh', 'test ! -e half');
  lab.commit();
  const second = await lab.turn('echo mine > work', { resume: failed.id });
  expect([second.last.error, second.warnings]).toEqual([null, []]);
  const third = await lab.turn('cat work; ls deps', { resume: failed.id, environment: 'other' });
  expect([third.calls[0], third.printed]).toEqual(['setup completed', 'mine\nother\n']);
});

test("a folder is set up once, before its thread's model has worked there", async () => {
  const lab = await start('echo "$REGISTRY_TOKEN" > made', { others: { other: {} } });
  lab.write('.env', TOKEN);
  const first = await lab.turn('echo mine > work', { workspace: { path: lab.workspace } });
  expect([first.last.changedFiles, lab.read('.env'), lab.read('made')]).toEqual([
    ['work'],
    TOKEN,
    expect.stringMatching(/^x+\n$/),
  ]);
  const second = await lab.turn('true', { resume: first.id, environment: 'other' });
  expect([second.warnings, lab.runs]).toEqual([[expect.stringContaining('was not run')], 1]);
});

const WAITS =
  'echo "$REGISTRY_TOKEN" > early-$(wc -l < $OUT/runs); touch $OUT/began; until [ -e $OUT/go ]; do sleep 0.05; done';
const began = (lab) => until('the setup', () => fs.existsSync(`${lab.outside}/began`));

test('an aborted setup runs again on a resume', async () => {
  const lab = await start(WAITS, { app: { cache_key: ['lock'] } });
  const turn = await lab.ask('true');
  await began(lab);
  await lab.gateway.abort(turn.id);
  expect(summarize(await turn.ended).calls).toEqual(['setup aborted']);
  lab.write(`${lab.outside}/go`, '');
  expect((await lab.turn('ls early-*', { resume: turn.id })).printed).toBe('early-2\n');
});

test('a killed worker loses the one setup that ran, and the turn that waited for it goes on', async () => {
  const lab = await EnvironmentLab.with(WAITS, { app: { cache_key: ['lock'] }, worker: { lease_ms: 2000 } });
  const child = await lab.spawnWorker();
  const [clone, folder] = await Promise.all([lab.ask('true'), lab.ask('true', { workspace: { path: lab.workspace } })]);
  await until(
    'both setups',
    () =>
      lab.runs === 2 &&
      fs.readdirSync(lab.workspace).some((name) => lab.read(name.startsWith('early') ? name : 'none')),
  );
  const waiting = await lab.ask('true');
  await until('its clone', () => fs.readdirSync(`${lab.env.PAWL_HOME}/threads`).length === 3);
  child.kill('SIGKILL');
  await lab.startWorker();
  for (const turn of [clone, folder]) expect(summarize(await turn.ended).calls).toEqual(['setup lost']);
  lab.write(`${lab.outside}/go`, '');
  expect([(await waiting.ended).last.error, lab.runs]).toEqual([null, 3]);

  expect((await lab.turn('true', { resume: clone.id })).calls).toEqual(['exec_command completed']);
  expect((await lab.turn('cat early-*', { resume: folder.id })).printed).toMatch(/^(x+\n){2}$/);
});

test('a worker that is killed just after the setup of a restore does not repeat it, and the checkpoint still arrives', async () => {
  const lab = await start('date +%N > made', { worker: { lease_ms: 2000, restore_after: '1s' } });
  const { id } = await lab.turn('echo mine > made');
  await lab.worker.drain({ graceMs: 0 });
  const child = await lab.spawnWorker();
  const turn = await lab.begin({ resume: id });
  await until('the end of the setup', () => turn.all('ToolCallEnd').length);
  child.kill('SIGKILL');
  await lab.startWorker();
  expect((await turn.ended).last.error).toBeNull();
  expect([(await lab.turn('cat made', { resume: id })).printed, lab.runs]).toEqual(['mine\n', 2]);
});

test("an environment's own variables reach setup, the model's commands and the check", async () => {
  const app = { env: { DATABASE_URL: 'postgres:///app' }, check: 'test -n "$DATABASE_URL"' };
  const lab = await start('mkdir deps; echo $DATABASE_URL > deps/url', { app });
  const turn = await lab.turn('cat deps/url; echo $DATABASE_URL');
  expect([turn.printed, turn.last.error]).toEqual(['postgres:///app\npostgres:///app\n', null]);
});
