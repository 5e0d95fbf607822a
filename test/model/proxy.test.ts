import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { execa } from 'execa';
import { reply, say } from '../../testing/index.ts';
import { afterTest, Scratch } from '../support/scratch.ts';

const load = (file) => `await import(${JSON.stringify(new URL(`../../dist/${file}`, import.meta.url).href)})`;

// Node reads NODE_EXTRA_CA_CERTS as it starts, so the client is a process of its own.
const ASK_OVER_BOTH = `
  const { ModelClient } = ${load('model/client.js')};
  const { Providers } = ${load('model/providers.js')};
  const { loadConfig } = ${load('workers/config.js')};
  const { Secrets } = ${load('protocol/secrets.js')};
  const providers = new Providers((await loadConfig(process.env)).config, process.env, new Secrets());
  const client = new ModelClient(providers, new Secrets(), process.env);
  const prompt = { model: 'm', instructions: 'Work.', tools: [], cacheKey: 't', items: [{ type: 'user', text: 'Hi' }] };
  const ask = { provider: providers.get('scripted'), prompt, turnId: 't', signal: new AbortController().signal, onText() {} };
  for (const transport of ['websocket', 'http']) {
    const { type, error } = await client.ask({ ...ask, transport });
    console.log(error ? error.kind + ' ' + error.message : type);
  }
  await client.close();`;

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void server.close());
  return server.address().port;
}

const forward = (socket, port) => pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});

// This address reaches the servers here, but is not one of the names of loopback, which no proxy gets.
const HOST = '0.0.0.0';

test.each([
  ['a proxy carries both transports', {}, /^completed$/, 2],
  ['NO_PROXY goes around it', { NO_PROXY: HOST }, /^completed$/, 0],
  ['an unknown CA is named', { NODE_EXTRA_CA_CERTS: undefined }, /^ConnectionFailed .*certificate/, 2],
])('%s', async (_, variables, outcome, expectedTunnels) => {
  const scratch = await Scratch.create(reply(say('done')));
  const certificate = `-x509 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:${HOST} -keyout key -out cert`;
  const key = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1';
  await execa('openssl', `req ${key} ${certificate}`.split(' '), { cwd: scratch.workspace });
  const tls = { key: scratch.read('key'), cert: scratch.read('cert') };
  const port = await listen(createTlsServer(tls, (socket) => forward(socket, new URL(scratch.model.url).port)));
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    forward(socket, port);
  });
  scratch.configure({ provider: { base_url: `https://${HOST}:${port}/v1` } });
  const HTTPS_PROXY = `http://127.0.0.1:${await listen(proxy)}`;
  const env = { ...scratch.env, HTTPS_PROXY, NODE_EXTRA_CA_CERTS: scratch.file('cert'), ...variables };

  const options = { env, extendEnv: false, lines: true };
  const { stdout } = await execa(process.execPath, ['--input-type=module', '-e', ASK_OVER_BOTH], options);
  expect(stdout).toEqual([expect.stringMatching(outcome), expect.stringMatching(outcome)]);
  expect(tunnels).toEqual(Array(expectedTunnels).fill(`${HOST}:${port}`));
});
