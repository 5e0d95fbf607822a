import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import net from 'node:net';
import { connect } from '../../client/client.ts';
import { exec, fault, reply, say } from '../../testing/index.ts';
import { freePort } from '../../workers/local/dev-server.ts';
import { Shell } from '../support/cli.ts';
import { printed } from '../support/cluster-shell.ts';
import { afterTest, until } from '../support/scratch.ts';
import { ApiLab, TOKEN } from './api.ts';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

async function list(env) {
  const client = await connect({ env: { PAWL_API_TOKEN: TOKEN, ...env } });
  return client.list().finally(() => client.close());
}

test('the CLI works through the API alone', async () => {
  const lab = await ApiLab.start([reply(exec('c1', 'echo x > new')), reply(say('Done.'))]);
  const shell = await Shell.create();
  const env = {
    ...lab.remoteEnv,
    PAWL_HOME: `${shell.root}/unused`,
    TEMPORAL_TLS_CLIENT_CERT_PATH: `${shell.root}/none`,
  };
  const pawl = (...args) => shell.pawl(args, env);
  const id = `ci/${lab.taskQueue}`;
  expect((await pawl('run', 'Go.').exit(2)).stderr).toContain('no default');
  expect((await pawl('run', '--id', id, '--cd', lab.workspace, 'Go.').exit(0)).stdout).toBe('Done.\n');
  expect((await pawl('diff', id).exit(0)).stdout).toContain('+++ b/new');
  expect(fs.existsSync(env.PAWL_HOME)).toBe(false);
});

test.each([
  ['a turn', (lab) => ['run', '--id', lab.taskQueue, '--cd', lab.workspace, 'Go.'], 'pawl abort'],
  ['a batch', (lab) => ['batch', 'run', '--id', lab.taskQueue, '--tasks', 'tasks.jsonl'], 'pawl batch abort'],
])('a signal that comes while the API is down aborts %s once it is back', async (_, argsOf, advice) => {
  const lab = await ApiLab.start(fault.silence());
  const shell = await Shell.create();
  shell.write('tasks.jsonl', JSON.stringify(lab.job()));
  const running = shell.pawl(argsOf(lab), lab.remoteEnv);
  await until('its request', () => lab.requests[0]);
  await lab.server.close();
  running.signalGroup('SIGINT');
  await printed(running, `${advice} ${lab.taskQueue}`);
  await lab.serve({ port: Number(new URL(lab.server.url).port) });
  await running.exit(130);
  expect(await lab.client.list()).toMatchObject([{ status: 'aborted' }]);
});

test('an answer that breaks off is named as that', async () => {
  const cut = createServer((_, response) =>
    response.writeHead(200, { 'content-type': 'application/json' }).write('[{', () => response.destroy()),
  );
  await expect(list({ PAWL_URL: await listen(cut) })).rejects.toThrow(/The answer of the API at .* broke off/);
});

test('pawl serve needs a token, reports Temporal as away, and stops on SIGTERM', async () => {
  const shell = await Shell.create();
  const port = await freePort();
  const cluster = { TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE: 'missing' };
  const serve = (token) => shell.pawl(['serve', '--port', String(port)], { ...cluster, PAWL_API_TOKEN: token });
  for (const token of ['', 'short']) expect((await serve(token).exit(2)).stderr).toContain('PAWL_API_TOKEN');
  const server = serve(TOKEN);
  await until('the API', () => server.stdout.includes('api ready'));
  const headers = { authorization: `Bearer ${TOKEN}` };
  expect((await fetch(`http://127.0.0.1:${port}/v1/turns/${TOKEN}`, { headers })).status).toBe(503);
  const { stdout } = await server.signalGroup('SIGTERM').exit(0);
  expect(stdout).toContain('/v1/turns/[redacted]');
});

test('a wrong URL or token is named, and no secret is quoted', async () => {
  const lab = await ApiLab.idle();
  const echo = await listen(
    createServer(({ headers }, response) =>
      response.writeHead(400).end(JSON.stringify({ error: { code: 'invalid', message: headers.authorization } })),
    ),
  );
  const moved = await listen(createServer((_, response) => response.writeHead(307, { location: echo }).end()));
  const cases = [
    [{ PAWL_API_TOKEN: `${TOKEN}x` }, /token is wrong/],
    [{ PAWL_API_TOKEN: '' }, /token is missing/],
    [{ PAWL_API_TOKEN: `${TOKEN}\nx` }, /without spaces/],
    [{ PAWL_URL: lab.server.url.replace('//', `//user:${TOKEN}@`) }, /PAWL_URL: must/],
    [{ PAWL_URL: 'pawl' }, /PAWL_URL: must/],
    [{ PAWL_URL: `http://127.0.0.1:${await freePort()}` }, /Cannot reach/],
    [{ PAWL_URL: echo }, /Bearer \[redacted]/],
    [{ PAWL_URL: moved }, /HTTP 307/],
  ];
  for (const [env, message] of cases) {
    const error = await list(Object.assign({ PAWL_URL: lab.server.url }, env)).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'UsageError', message: expect.stringMatching(message) });
    expect(error.message).not.toContain(TOKEN);
  }
});

test('a request over the limit is refused before it is sent', async () => {
  const client = await connect({ env: { PAWL_URL: `http://127.0.0.1:${await freePort()}` } });
  afterTest(() => client.close());
  await expect(client.get('a').deny('b', { reason: 'x'.repeat(32 << 20) })).rejects.toThrow(/limit of 33,554,432/);
});

test('the proxy variables are honoured', async () => {
  const lab = await ApiLab.idle();
  const { port } = new URL(lab.server.url);
  // It reaches the server, but is not one of the names of loopback.
  const host = `0.0.0.0:${port}`;
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    const upstream = net.connect(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const end of [socket, upstream]) end.on('error', () => {});
    socket.pipe(upstream).pipe(socket);
  });
  const env = { PAWL_URL: `http://${host}/`, HTTP_PROXY: await listen(proxy) };
  expect([await list(env), await list({ ...env, no_proxy: '0.0.0.0' })]).toEqual([[], []]);
  expect(await list({ ...env, PAWL_URL: lab.server.url })).toEqual([]);
  expect(tunnels).toEqual([host]);
});
