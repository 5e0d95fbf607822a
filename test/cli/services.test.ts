import { exec, reply, say } from '../../testing/index.ts';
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

test('pawl dev serves its UI, and works on a detached turn in a clone', async () => {
  const shell = await Shell.create([reply(exec('c1', 'echo x > new')), reply(say('Done.')), reply(say('Again.'))]);
  shell.env.PAWL_TASK_QUEUE = 'own';
  shell.commit();
  const [port, uiPort, apiPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const dev = shell.pawl([
    'dev',
    '--port',
    String(apiPort),
    '--temporal-port',
    String(port),
    '--ui-port',
    String(uiPort),
  ]);
  await printed(dev, `127.0.0.1:${uiPort}`);
  expect(await statusOf(uiPort, '/')).toBe(200);
  const id = (await shell.pawl(['run', '--detach', '--repo', '.', '--ref', 'main', 'Go.']).exit(0)).stdout.trim();
  const { last } = await shell.pawl(['attach', id, '--json']).exit(0);
  expect([last.changedFiles, shell.read('new')]).toEqual([['new'], undefined]);
  expect((await shell.pawl(['status', id]).exit(0)).stdout).toContain('completed');
  const remote = { PAWL_URL: `http://127.0.0.1:${apiPort}`, PAWL_TASK_QUEUE: '' };
  expect((await shell.pawl(['resume', id], remote).exit(0)).stdout).toBe('Again.\n');
  await dev.signalGroup('SIGINT').exit(0);
});
