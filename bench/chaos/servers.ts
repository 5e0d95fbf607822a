// PostgreSQL and Temporal, as servers that keep their data and their port from a stop to the next start.
import { execFileSync, spawn, spawnSync, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { Client, Connection } from '@temporalio/client';
import pg from 'pg';
import which from 'which';
import { CACHE, devServerArgs, findProgram, freePort } from '../shared/programs.ts';
import { waitFor } from './timing.ts';

/** Where every server listens. It is the loopback of the run's own network, which `network.ts` routes the hosts to. */
export const HOST = '127.0.0.1';

export function restartable(
  log: string,
  launch: (stdio: SpawnOptions['stdio']) => ChildProcess,
  ping: () => Promise<unknown>,
) {
  const output = fs.openSync(log, 'a');
  let child: ChildProcess | undefined;
  let isClosed = false;
  const running = () => (child?.exitCode === null && !child.signalCode ? child : undefined);

  async function start(): Promise<void> {
    await waitFor(`a server (see ${log})`, () => {
      // A start can fail for a passing reason, such as a port of the server's own choice that is gone by then.
      if (!isClosed && !running()) child = launch(['ignore', output, output]);
      return ping().catch(() => false);
    });
  }

  async function stop(signal: NodeJS.Signals): Promise<void> {
    if (running()?.kill(signal)) await once(child!, 'exit');
  }

  return { start, stop, close: (signal: NodeJS.Signals) => ((isClosed = true), stop(signal)) };
}

export async function createTemporal(root: string, log: string) {
  const program = findProgram('temporal');
  const port = await freePort();
  const address = `${HOST}:${port}`;
  const args = devServerArgs(port, path.join(root, 'temporal.db'));
  // Short waits between attempts to connect, so that a restart is noticed at once.
  const connection = Connection.lazy({ address, channelArgs: { 'grpc.max_reconnect_backoff_ms': 500 } });
  const client = new Client({ connection });
  const ping = () =>
    client.withDeadline(Date.now() + 1000, () => client.workflowService.describeNamespace({ namespace: 'default' }));
  return { address, port, client, ...restartable(log, (stdio) => spawn(program, args, { stdio }), ping) };
}

/** PostgreSQL refuses to run as root. */
export const user = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

/** With `isByFile` it also has a Unix socket, which `url` names, for clients in another network namespace. */
export async function createPostgres(root: string, log: string, { isByFile = false } = {}) {
  const bin = findPostgres();
  const folder = path.join(root, 'postgres');
  const password = randomUUID();
  fs.mkdirSync(folder, isByFile ? 0o711 : 0o700);
  fs.writeFileSync(path.join(folder, 'password'), password, { mode: 0o600 });
  if (user) for (const name of ['.', 'password']) fs.chownSync(path.join(folder, name), user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { LC_ALL: 'C', TZ: 'GMT0' } };
  const access = ['--username=postgres', '--pwfile=password', '--auth=scram-sha-256'];
  execFileSync(path.join(bin, 'initdb'), ['--pgdata=data', '--encoding=UTF8', '--no-sync', ...access], options);
  // For the hosts of `network.ts`.
  fs.appendFileSync(path.join(folder, 'data/pg_hba.conf'), 'host all all 10.0.0.0/16 scram-sha-256\n');

  const port = await freePort();
  const url = `postgres://postgres:${password}@${HOST}:${port}/postgres${isByFile ? `?host=${encodeURIComponent(folder)}` : ''}`;
  const sockets = `unix_socket_directories=${isByFile ? folder : ''}`;
  const settings = [`listen_addresses=${HOST}`, sockets, 'max_connections=300', 'fsync=off'];
  const args = ['-D', 'data', '-p', String(port), ...settings.flatMap((setting) => ['-c', setting])];
  const launch = (stdio: SpawnOptions['stdio']) => spawn(path.join(bin, 'postgres'), args, { ...options, stdio });
  return { url, port, ...restartable(log, launch, () => pingPostgres(url)) };
}

export async function pingPostgres(url: string): Promise<boolean> {
  const client = new pg.Client(url).on('error', () => {});
  await client.connect().finally(() => client.end());
  return true;
}

/** The folder of its programs: on PATH, Debian's, or else conda-forge's, in the place where the tests install it. */
export function findPostgres(): string {
  const debian = '/usr/lib/postgresql';
  const versions = fs.existsSync(debian) ? fs.readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [process.env.PATH, ...versions.map((version) => path.join(debian, version, 'bin'))];
  const initdb = which.sync('initdb', { nothrow: true, path: folders.join(':') });
  if (initdb && spawnSync(initdb, ['--version'], { ...user, cwd: '/' }).status === 0) {
    return path.dirname(fs.realpathSync(initdb));
  }
  // Root's own cache is closed to the unprivileged user.
  const prefix = path.join(user ? '/var/cache/pawl' : CACHE, 'packages/postgresql');
  if (!fs.existsSync(path.join(prefix, '.installed'))) {
    if (!which.sync('micromamba', { nothrow: true })) throw new Error('Install PostgreSQL, or micromamba to get it.');
    const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '-c', 'conda-forge'];
    execFileSync('micromamba', [...args, 'postgresql'], { stdio: ['ignore', 2, 2] });
    fs.writeFileSync(path.join(prefix, '.installed'), '');
  }
  return path.join(prefix, 'bin');
}
