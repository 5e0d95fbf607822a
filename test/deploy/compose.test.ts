import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import { parse } from 'yaml';
import { parseDuration } from '../../protocol/duration.ts';
import { exec, reply, say } from '../../testing/index.ts';
import { freePort, tunedSettings } from '../../workers/local/dev-server.ts';
import { findProgram } from '../../workers/programs.ts';
import { Shell } from '../support/cli.ts';
import { startPostgres } from '../support/postgres.ts';
import { KEY, until } from '../support/scratch.ts';
import { dynamicConfig, findCompose, inProject, mounted, resolveStack } from './compose.ts';

const secrets = {
  TEMPORAL_DB_PASSWORD: 'temporal4f9a1c7e',
  PAWL_DB_PASSWORD: 'pawl2b8d6035',
  PAWL_API_TOKEN: 'token7c1e90d4',
  OPENAI_API_KEY: KEY,
};
const flag = ({ command }, name) => command[command.indexOf(name) + 1];

beforeAll(findCompose, 600_000);

describe('the compose file', () => {
  let services;
  beforeAll(async () => ({ services } = await resolveStack(secrets)));

  test.each(['TEMPORAL_DB_PASSWORD', 'PAWL_DB_PASSWORD', 'PAWL_API_TOKEN'])('has no default for %s', async (name) => {
    await expect(resolveStack({ ...secrets, [name]: undefined })).rejects.toThrow(name);
  });

  test('pins its images, publishes on loopback only, and mounts files that exist', () => {
    const all = (key) => Object.values(services).flatMap((service) => service[key] ?? []);
    expect(all('image').filter((image) => !/:\d+\.\d+/.test(image))).toEqual([]);
    expect(all('ports').map((port) => port.host_ip)).toEqual(Array(4).fill('127.0.0.1'));
    expect(all('volumes').filter(({ type, source }) => type === 'bind' && !fs.existsSync(source))).toEqual([]);
  });

  test('tunes Temporal as local mode does', () => {
    expect(dynamicConfig(services)).toEqual(tunedSettings);
  });

  test("serves the workers' metrics where the Prometheus example looks for them", () => {
    const { scrape_configs } = parse(fs.readFileSync(inProject('deploy/prometheus/prometheus.yaml'), 'utf8'));
    const [{ names, port }] = scrape_configs[0].dns_sd_configs;
    const service = services[names[0]];
    expect([flag(service, '--health-host'), flag(service, '--health-port')]).toEqual(['0.0.0.0', String(port)]);
  });

  test('gives each worker a home of its own and time to drain, and no root', () => {
    const { worker } = services;
    const home = worker.volumes.find(({ target }) => target === worker.environment.PAWL_HOME);
    expect([home.type, home.source]).toEqual(['volume', undefined]);
    const stopsAfter = worker.stop_grace_period.match(/\d+\D+/g).reduce((sum, part) => sum + parseDuration(part), 0);
    expect(stopsAfter).toBeGreaterThan(parseDuration(flag(worker, '--grace')));
    expect(fs.readFileSync(inProject('Dockerfile'), 'utf8')).toMatch(/^USER [1-9]/m);
  });
});

/** The `postgres` service: a new server, set up by the stack's script. Gives its address. */
async function runPostgres({ postgres }) {
  const { url, bin } = await startPostgres();
  const script = mounted(postgres, '/docker-entrypoint-initdb.d/databases.sql');
  await execa(path.join(bin, 'psql'), ['--set=ON_ERROR_STOP=1', '--file', script, url], { env: postgres.environment });
  return new URL(url).host;
}

/** The `temporal` and `temporal-namespace` services, on the development server. Gives its address. */
async function runTemporal(shell, services) {
  const [program, port] = [await findProgram('temporal'), await freePort()];
  const settings = Object.entries(dynamicConfig(services)).map(
    ([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`,
  );
  shell.spawn(program, ['server', 'start-dev', '--headless', '--ip=127.0.0.1', `--port=${port}`, ...settings]);
  const setUp = services['temporal-namespace'];
  const PATH = `${path.dirname(program)}${path.delimiter}${process.env.PATH}`;
  // The development server makes `default` by itself, which would leave the script nothing to do.
  const env = { TEMPORAL_ADDRESS: `127.0.0.1:${port}`, TEMPORAL_NAMESPACE: 'stack' };
  await shell.spawn(setUp.entrypoint[0], [mounted(setUp, setUp.command[0])], { ...env, PATH }).exit(0);
  return env;
}

/** The stack's workers may not read this machine's folders, so the repository needs a server. Gives its URL. */
async function serveRepository(shell) {
  const port = await freePort();
  const program = path.join(shell.git('--exec-path').trim(), 'git-daemon');
  shell.spawn(program, [
    '--reuseaddr',
    '--listen=127.0.0.1',
    `--port=${port}`,
    '--export-all',
    `--base-path=${shell.root}`,
  ]);
  const url = `git://127.0.0.1:${port}/workspace`;
  await until('the git server', async () => !(await execa('git', ['ls-remote', url], { reject: false })).failed);
  return url;
}

test('the same topology, as plain processes, works off turns and drains', async () => {
  const shell = await Shell.create(({ items }) =>
    items.some(({ type }) => type === 'output') ? reply(say('Done.')) : reply(exec('c1', 'cp seed copy')),
  );
  shell.write('seed', 'from the repository\n');
  shell.commit();
  const repository = await serveRepository(shell);
  const { services } = await resolveStack({ ...secrets, OPENAI_BASE_URL: shell.model.url });
  const { worker, api } = services;
  for (const { environment } of [worker, api])
    expect(environment).toMatchObject(services['temporal-namespace'].environment);
  expect(api.environment.PAWL_STORE).toBe(worker.environment.PAWL_STORE);
  const [database, temporal] = await Promise.all([runPostgres(services), runTemporal(shell, services)]);
  const cluster = { ...temporal, PAWL_STORE: worker.environment.PAWL_STORE.replace('postgres:5432', database) };

  // Only addresses and paths change, since these replicas share a machine.
  const start = async (service, portFlag, env) => {
    const port = String(await freePort());
    const onOwnPort = (word) => word.replace(flag(service, portFlag), port).replace('0.0.0.0', '127.0.0.1');
    const command = shell.pawl(service.command.map(onOwnPort), {
      ...Object.fromEntries(Object.entries(service.environment).filter(([, value]) => value !== null)),
      ...cluster,
      ...env,
    });
    await until('a healthy service', async () => {
      if (command.code !== undefined) throw new Error(`It ended: ${command.stdout}${command.stderr}`);
      return (await fetch(onOwnPort(service.healthcheck.test.at(-1))).catch(() => {}))?.ok;
    });
    return Object.assign(command, { port });
  };
  const startReplica = (_, index) =>
    start(worker, '--health-port', {
      PAWL_HOME: path.join(shell.root, `replica-${index}`),
      PAWL_CONFIG: mounted(worker, worker.environment.PAWL_CONFIG),
    });
  const [server, ...replicas] = await Promise.all([
    start(api, '--port'),
    ...Array.from({ length: worker.deploy.replicas }, startReplica),
  ]);
  expect(replicas).toHaveLength(3);

  const remote = { PAWL_URL: `http://127.0.0.1:${server.port}`, PAWL_API_TOKEN: secrets.PAWL_API_TOKEN };
  const run = (env) => shell.pawl(['run', '--json', '--repo', repository, 'Copy it.'], env).exit(0);
  for (const { events } of await Promise.all([cluster, cluster, remote, remote].map(run))) {
    expect(events.filter(({ type }) => type === 'ToolCallEnd')).toMatchObject([{ outcome: 'completed' }]);
    expect(events.at(-1)).toMatchObject({ type: 'TurnComplete', error: null, changedFiles: ['copy'] });
  }
  expect(shell.requests).toHaveLength(8);
  expect(shell.read('copy')).toBeUndefined();

  await Promise.all([server, ...replicas].map((command) => command.signalGroup('SIGTERM').exit(0)));
});
