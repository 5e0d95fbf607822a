import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { beforeEach } from '@jest/globals';
import { proxyOptions } from '../../protocol/network.ts';
import { AllowList } from '../../sandbox/proxy.ts';
import { Upstream } from '../../sandbox/upstream.ts';
import { useSandbox } from './fixtures.ts';

const { newProject } = useSandbox();
const servers = [];
afterAll(() => servers.forEach((server) => server.close()));
beforeEach(() => Object.keys(process.env).forEach((name) => /_proxy$/i.test(name) && delete process.env[name]));

async function listen(server) {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

// Only the company's proxy is ever given this address, and it dials nothing but the site on loopback.
const SITE = '203.0.113.7';
const CREDENTIALS = `Basic ${Buffer.from('me:p@ss-word').toString('base64')}`;

const answer = (request, response) => void text(request).then((body) => response.end(`got ${body}`));

async function companyProxy() {
  const site = await listen(http.createServer(answer));
  const seen = [];
  const admits = ({ method, url, headers }) => (
    seen.push(`${method} ${url}`),
    headers['proxy-authorization'] === CREDENTIALS
  );
  const server = http.createServer((request, response) => {
    if (admits(request)) answer(request, response);
    else response.writeHead(407).end(JSON.stringify(request.headers));
  });
  server.on('connect', (request, client) => {
    if (!admits(request)) return void client.end('HTTP/1.1 407 No\r\n\r\n');
    client.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(net.connect(site, '127.0.0.1').on('error', () => {})).pipe(client);
  });
  return { seen, site, address: `127.0.0.1:${await listen(server)}` };
}

function allowing(...allowHosts) {
  const project = newProject();
  project.policy.allowHosts = allowHosts;
  return project;
}

test("what is allowed goes through the worker's proxy, whose password no command sees", async () => {
  const { seen, site, address } = await companyProxy();
  process.env.http_proxy = process.env.HTTPS_PROXY = `http://me:p%40ss-word@${address}`;
  const project = allowing(SITE, `127.0.0.1:${site}`);
  const requests = [
    `-d a ${SITE}/x`,
    `-d b -p ${SITE}:81`,
    `-d c 127.0.0.1:${site}`,
    '203.0.113.8',
    `-X TRACE ${SITE}`,
  ];
  const { output } = await project.run(requests.map((request) => `curl -s ${request}`).join('; '));
  expect(output).toMatch(/^got agot bgot cBlocked by the network policy.*\n.*TRACE/);
  expect(seen).toEqual([`POST http://${SITE}/x`, `CONNECT ${SITE}:81`]);
  expect((await project.run('env; cat /proc/*/environ /proc/*/cmdline')).output).not.toMatch(/ss-word/);
});

test("a refusal by the worker's proxy is an error that quotes nothing", async () => {
  process.env.HTTP_PROXY = `me:wrong@${(await companyProxy()).address}`;
  const result = await allowing(SITE).run(`curl -s ${SITE}; curl -sSp ${SITE}`);
  expect(result.outcome).toBe('failed');
  expect(result.output).toMatch(/^The request failed: the worker's proxy answered 407\.\n.*502\n$/);
});

test.each([
  ['', 'a.test', true],
  ['', 'localhost', false],
  ['b.test, *', 'a.test', false],
  ['a.test', 'b.a.test', false],
  ['.a.test', 'a.test', false],
  ['*.A.test', 'b.a.test', false],
  ['a.test', 'bada.test', true],
  ['a.test:443', 'a.test', false],
  ['a.test:80', 'a.test', true],
  ['10.0.0.0/8', '10.1.2.3', false],
  ['10.0.0.0/8 10.0.0.0/99', '11.1.2.3', true],
  ['fd00::/8', 'fd00::7', false],
])('with NO_PROXY="%s", %s is proxied: %s', (NO_PROXY, host, isProxied) => {
  const settings = proxyOptions({ HTTPS_PROXY: 'http://proxy.test', NO_PROXY });
  expect(Upstream.for({ host, port: 443 }, 'tunnel', settings) !== undefined).toBe(isProxied);
});

test.each([
  ['does not resolve here', undefined, 'allowed'],
  ['is public', [SITE], 'allowed'],
  ['has an internal address among others', [SITE, '10.1.2.3'], 'blocked'],
])('behind a proxy, a listed name that %s', async (_, addresses, type) => {
  const resolve = async () =>
    addresses?.map((address) => ({ address, family: 4 })) ?? Promise.reject(new Error('none'));
  expect((await new AllowList(['a.test'], resolve).judge({ host: 'a.test', port: 443 }, 'upstream')).type).toBe(type);
});
