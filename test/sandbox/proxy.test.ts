import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { describeEnvironment } from '../../model/instructions.ts';
import { runShell } from '../../tools/shell.ts';
import { until, useSandbox } from './fixtures.ts';

const { newProject, sandbox } = useSandbox();
const servers = [];
afterAll(() => servers.forEach((server) => server.close()));

async function listen(server) {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const site = { port, host: `127.0.0.1:${port}`, connections: 0, open: 0 };
  server.on('connection', (socket) => {
    site.connections++;
    site.open++;
    socket.on('close', () => site.open--).on('error', () => {});
  });
  return site;
}

const echo = () => listen(http.createServer((request, response) => request.pipe(response)));

function allowing(...allowHosts) {
  const project = newProject();
  project.policy.allowHosts = allowHosts;
  return project;
}

describe.each([
  ['plain HTTP', 'curl -fsS'],
  ['CONNECT', 'curl -fsS --proxytunnel'],
])('over %s', (_, curl) => {
  test('a listed host gets and gives a large body intact', async () => {
    const site = await echo();
    const send = (flags) => `${curl} ${flags} --data-binary @sent ${site.host} | cmp - sent`;
    const cmd = `head -c 3000000 /dev/urandom > sent; ${send('')} && ${send("-H 'Transfer-Encoding: chunked'")}`;
    expect(await allowing(site.host).run(cmd)).toMatchObject({ outcome: 'completed', output: '' });
    expect(site.connections).toBe(2);
  });

  test('another is a denial that names it, until it is allowed', async () => {
    const [listed, other] = [await echo(), await echo()];
    const project = allowing(listed.host);
    const result = await project.run(`${curl} ${other.host}`);
    expect(result).toMatchObject({
      outcome: 'denied',
      blockedHosts: [other.host],
      output: expect.stringMatching(/403/),
    });
    expect([result.text, other.connections]).toEqual([
      expect.stringContaining(`${other.host} is not in allow_hosts`),
      0,
    ]);
    project.policy.allowHosts.push(...result.blockedHosts);
    expect((await project.run(`${curl} ${other.host}`)).outcome).toBe('completed');
  });

  test('a listed name needs its loopback address listed too', async () => {
    const site = await echo();
    const cmd = `${curl} localhost:${site.port}`;
    expect(await allowing('localhost').run(cmd)).toMatchObject({ outcome: 'denied', blockedHosts: [site.host] });
    expect(site.connections).toBe(0);
    expect((await allowing('localhost', site.host).run(cmd)).outcome).toBe('completed');
  });
});

test('a block that the command survives is reported, and is no denial', async () => {
  const [listed, other] = [await echo(), await echo()];
  const result = await allowing(listed.host).run(`curl -s ${other.host}`);
  expect(result).toMatchObject({ outcome: 'completed', output: expect.stringContaining(other.host) });
  expect([result.blockedHosts, result.text]).toEqual([undefined, expect.stringContaining('blocked a request')]);
});

test('the proxy is the only way out, and the command inherits nothing of its making', async () => {
  const site = await echo();
  const project = allowing(site.host);
  const { output } = await project.run(
    `curl -s --noproxy '*' ${site.host}; echo $?; env | grep CHANNEL; ls /proc/self/fd`,
  );
  expect([output, site.connections]).toEqual(['7\n0\n1\n2\n3\n', 0]);
});

test("a command's own server stays reachable", async () => {
  const project = allowing((await echo()).host);
  const serve = `http.createServer((_, response) => response.end('mine')).listen(8000, () =>
    child_process.exec('curl -s localhost:8000', (_, text) => { console.log(text); process.exit(); }))`;
  expect((await project.run(`node -e "${serve}"`)).output).toBe('mine\n');
});

test('the URL picks the site, and headers for the proxy stop there', async () => {
  const site = await listen(
    http.createServer(({ url, headers }, response) => response.end(JSON.stringify({ url, ...headers }))),
  );
  const { output } = await allowing(site.host).run(
    `curl -s -U a:b -H 'Host: other.test' -H 'User-Agent:' '${site.host}/a%2Fb?c'`,
  );
  expect(JSON.parse(output)).toEqual({ url: '/a%2Fb?c', host: site.host, accept: '*/*', connection: 'close' });
});

test('bad requests and broken servers get an error, and the proxy goes on', async () => {
  const answering = (text) => listen(net.createServer((socket) => socket.once('data', () => socket.end(text))));
  const broken = await Promise.all(['', 'nonsense', 'HTTP/1.1 099 Odd\r\n\r\n'].map(answering));
  const site = await echo();
  const requests = [
    '--noproxy "*" $http_proxy/relative',
    `--request-target 'http://*.a.test/' ${site.host}`,
    `--noproxy "*" -X CONNECT --request-target no-port.test $http_proxy`,
    ...[...broken, site].map(({ host }) => host),
  ];
  const cmd = requests.map((request) => `curl -s -o /dev/null -w '%{http_code} ' ${request}`).join('; ');
  const project = allowing(site.host, ...broken.map(({ host }) => host));
  expect((await project.run(cmd)).output).toBe('400 400 400 502 502 502 200 ');
});

test('connections end with their command', async () => {
  const site = await listen(http.createServer(() => {}));
  const stop = new AbortController();
  const running = allowing(site.host).run(`curl -s ${site.host} & curl -sp ${site.host}`, {}, { signal: stop.signal });
  await until(() => site.open === 2);
  stop.abort();
  expect((await running).outcome).toBe('aborted');
  await until(() => site.open === 0);
});

test('a command on a terminal, and a very long one, have the proxy too', async () => {
  const site = await echo();
  const cmd = `curl -s -d hello ${site.host}`;
  for (const command of [{ cmd: `test -t 0 && ${cmd}`, tty: true }, { cmd: `${cmd} #${'x'.repeat(200_000)}` }]) {
    expect((await runShell(sandbox, command, { sandbox: allowing(site.host).policy })).text).toMatch(/Output:\nhello$/);
  }
});

test('npm, git and curl work over TLS with a private CA', async () => {
  const origin = newProject('danger-full-access', '/tmp');
  origin.write('package/package.json', '{"name":"tiny","version":"1.0.0"}');
  execFileSync(
    'bash',
    [
      '-ec',
      `tar czf tiny.tgz package
    git init -q repo; git -C repo -c user.name=t -c user.email=t@a.test commit -q --allow-empty -m Fetched; git -C repo update-server-info
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost -keyout key -out ca`,
    ],
    { cwd: origin.file('.'), stdio: 'pipe' },
  );
  const read = (name) => fs.readFileSync(origin.file(name));
  const site = await listen(
    https.createServer({ key: read('key'), cert: read('ca') }, (request, response) => {
      const name = request.url.slice(1).split('?')[0];
      response.writeHead(origin.exists(name) ? 200 : 404).end(origin.exists(name) ? read(name) : '');
    }),
  );
  const url = `https://localhost:${site.port}`;
  const version = { name: 'tiny', version: '1.0.0', dist: { tarball: `${url}/tiny.tgz` } };
  origin.write(
    'tiny',
    JSON.stringify({ name: 'tiny', 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': version } }),
  );
  for (const name of ['NODE_EXTRA_CA_CERTS', 'GIT_SSL_CAINFO', 'CURL_CA_BUNDLE']) process.env[name] = origin.file('ca');

  const project = allowing('localhost', site.host);
  // A `cafile` in the machine's npmrc would replace the CA variable.
  const result =
    await project.run(`set -e; echo {} > package.json; npm install --globalconfig /dev/null --loglevel error --fetch-retries 0 --no-audit --registry ${url} tiny >/dev/null; ls node_modules
    git init -q copy; git -C copy fetch -q ${url}/repo/.git; git -C copy log --format=%s FETCH_HEAD; curl -fsS ${url}/package/package.json`);
  expect(result).toMatchObject({ outcome: 'completed', output: 'tiny\nFetched\n{"name":"tiny","version":"1.0.0"}' });
});

test('a download cache is named only where it can be written', async () => {
  const project = allowing('a.test');
  project.write('../cargo/config.toml', '');
  process.env.CARGO_HOME = project.file('../cargo');
  const cmd = 'mkdir -p "${CARGO_HOME:=$HOME/.cargo}/registry" && echo $CARGO_HOME';
  expect((await project.run(cmd)).output).toBe(`${project.policy.home}/.cargo\n`);
  project.policy.writableRoots = [process.env.CARGO_HOME];
  expect((await project.run(cmd)).output).toBe(`${process.env.CARGO_HOME}\n`);
  expect(describeEnvironment(project.policy, [])).toMatch(/to ".*\/cargo" and .*only these hosts: a\.test\./);
});

test.each([
  ['CARGO_HOME', '.cargo'],
  ['GOMODCACHE', 'go/pkg/mod'],
])('with no network, %s does not lead away from what setup downloaded', async (name, folder) => {
  const project = newProject();
  project.write('../real/file', '');
  process.env[name] = project.file('../real');
  const named = async () => (await project.run(`echo \${${name}-unset}`)).output.trim();
  expect(await named()).toBe(process.env[name]);
  await project.run(`mkdir -p ~/${folder}`);
  expect(await named()).toBe('unset');

  project.policy.mode = 'danger-full-access';
  expect(await named()).toBe(process.env[name]);
  project.policy.env = { HOME: project.policy.home };
  expect(await named()).toBe('unset');
});

test('without allow_hosts there is no proxy', async () => {
  expect((await newProject().run('env | grep -ci _proxy=')).output).toBe('0\n');
});
