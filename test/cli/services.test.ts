import { exec, fault, reply, say } from '../../testing/index.ts';
import { freePort } from '../../workers/local/dev-server.ts';
import { Shell } from '../support/cli.ts';
import { ClusterShell, printed } from '../support/cluster-shell.ts';
import { KEY, until } from '../support/scratch.ts';

const statusOf = async (port, path) => (await fetch(`http://127.0.0.1:${port}${path}`)).status;

test('a worker is ready until SIGTERM, finishes its tool, and exits 0', async () => {
  const shell = await ClusterShell.create([
    reply(exec('c1', 'touch begun; until [ -e go ]; do sleep 0.05; done; echo x >> marks')),
  ]);
  const port = await freePort();
  const health = () => Promise.all(['/healthz', '/readyz', '/other'].map((path) => statusOf(port, path)));
  const worker = shell.pawl(['worker', '--health-port', String(port)]);
  const { turnId } = JSON.parse((await shell.run('--detach').exit(0)).stdout);
  await until('the command', () => shell.read('begun') === '');
  await printed(worker, 'worker ready');
  expect(await health()).toEqual([200, 200, 404]);
  const status = await shell.pawl(['status', turnId, '--json']).exit(0);
  expect(JSON.parse(status.stdout)).toMatchObject({ status: 'running', waitingOn: 'tool' });

  worker.child.kill('SIGTERM');
  await printed(worker, '"draining"');
  expect(await health()).toEqual([200, 503, 404]);
  shell.write('go', '');
  await worker.exit(0);
  expect(shell.lines('marks')).toBe(1);
  for (const line of worker.stdout.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
  expect(worker.stdout).not.toContain(KEY);
});

test('without a cluster or pawl dev, worker and --detach exit 2', async () => {
  const shell = await Shell.create();
  expect((await shell.pawl(['worker']).exit(2)).stderr).toContain('TEMPORAL_ADDRESS');
  expect((await shell.run('--detach').exit(2)).stderr).toContain('pawl dev');
});

async function startDev(shell, ...flags) {
  const [port, uiPort, apiPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const ports = { '--port': apiPort, '--temporal-port': port, '--ui-port': uiPort };
  const dev = shell.pawl(['dev', ...Object.entries(ports).flat().map(String), ...flags]);
  await printed(dev, `127.0.0.1:${uiPort}`);
  return { dev, uiPort, apiPort };
}

test('pawl dev works on a run that is set up as it is, while it has room, and on no other', async () => {
  const shell = await Shell.create(({ text }) => {
    if (text.includes('Hang.')) return fault.silence();
    return reply(text.includes('Ask.') ? exec('c1', 'true') : say('Done.'));
  });
  const { dev } = await startDev(shell, '--concurrency', '1');
  async function workerOfRun(env) {
    const { last, stderr } = await shell.pawl(['run', '--json', 'Go.'], env).exit(0);
    const { taskQueue } = JSON.parse((await shell.pawl(['status', '--json', last.turnId]).exit(0)).stdout);
    return taskQueue === 'pawl' ? 'dev' : (/since pawl dev (.*)\./.exec(stderr)?.[1] ?? 'its own');
  }
  expect(await workerOfRun({ TERM_SESSION_ID: 'another terminal' })).toBe('dev');
  expect(await workerOfRun({ JAVA_HOME: '/another/java' })).toMatch(/other environment variables/);
  expect((await shell.pawl(['run', '--provider', 'none', 'Go.']).exit(2)).stderr).toContain('none');
  await shell.pawl(['run', '--cd', 'missing', 'Go.']).exit(2);

  const hanging = shell.pawl(['run', 'Hang.']);
  await until('its request', () => shell.requests[2]);
  expect(await workerOfRun()).toBe('has no free slot');
  await hanging.signalGroup('SIGINT').exit(130);

  const asking = shell.pawl(['run', '--json', '--approval', 'always', 'Ask.']);
  await printed(asking, 'ApprovalRequested');
  expect(await workerOfRun()).toBe('dev');
  await asking.signalGroup('SIGINT').exit(130);

  dev.child.kill('SIGSTOP');
  expect(await workerOfRun().finally(() => dev.child.kill('SIGKILL'))).toBe('does not answer');
  expect([await workerOfRun(), shell.requests.length]).toEqual(['its own', 8]);
});

test('a run says that its pawl dev has stopped, and finds it again on another port', async () => {
  const shell = await Shell.create([fault.silence(), reply(say('Done.'))]);
  const { dev } = await startDev(shell);
  const running = shell.pawl(['run', 'Go.']);
  await until('its request', () => shell.requests[0]);
  await dev.signalGroup('SIGTERM').exit(0);
  await printed(running, 'pawl dev has stopped');
  await startDev(shell);
  expect((await running.exit(0)).stdout).toBe('Done.\n');
});

test('a signal aborts a run whose pawl dev has stopped, and attach says what the turn waits for', async () => {
  const shell = await Shell.create(fault.silence());
  const { dev } = await startDev(shell);
  const hanging = shell.pawl(['run', 'Hang.']);
  await until('its request', () => shell.requests[0]);
  await dev.signalGroup('SIGTERM').exit(0);
  expect((await hanging.signalGroup('SIGINT').exit(130)).stderr).not.toContain('abort was refused');
  const requests = shell.requests.length;

  const [{ turnId }] = JSON.parse((await shell.pawl(['ls', '--json']).exit(0)).stdout);
  const attached = shell.pawl(['attach', turnId]);
  await printed(attached, 'pawl dev');
  await attached.signalGroup('SIGINT').exit(130);
  await startDev(shell);
  const { last } = await shell.pawl(['attach', turnId, '--json']).exit(130);
  expect([last.type, shell.requests.length]).toEqual(['TurnAborted', requests]);
});

test('pawl dev serves its UI, and works on a detached turn in a clone', async () => {
  const shell = await Shell.create([reply(exec('c1', 'echo x > new')), reply(say('Done.')), reply(say('Again.'))]);
  shell.env.PAWL_TASK_QUEUE = 'own';
  shell.commit();
  const { dev, uiPort, apiPort } = await startDev(shell);
  expect(await statusOf(uiPort, '/')).toBe(200);
  const id = (await shell.pawl(['run', '--detach', '--repo', '.', '--ref', 'main', 'Go.']).exit(0)).stdout.trim();
  const { last } = await shell.pawl(['attach', id, '--json']).exit(0);
  expect([last.changedFiles, shell.read('new')]).toEqual([['new'], undefined]);
  expect((await shell.pawl(['status', id]).exit(0)).stdout).toContain('completed');
  const remote = { PAWL_URL: `http://127.0.0.1:${apiPort}`, PAWL_TASK_QUEUE: '' };
  expect((await shell.pawl(['resume', id], remote).exit(0)).stdout).toBe('Again.\n');
  await dev.signalGroup('SIGINT').exit(0);
});
