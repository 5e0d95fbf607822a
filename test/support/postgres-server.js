// Plain JavaScript, because jest does not transform what its global set-up imports.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import pg from 'pg';
import which from 'which';
import { freePort } from '../../dist/workers/local/dev-server.js';
import { condaPackage } from './packages.js';

const DEBIAN = '/usr/lib/postgresql';
/** PostgreSQL refuses to run as root. */
export const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
const settings = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', 'max_connections=300', 'fsync=off'];

/** Runs one statement on a connection of its own, and gives the rows. */
export async function query(url, text, values) {
  const client = new pg.Client(url).on('error', () => {});
  try {
    await client.connect();
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** The folder of `initdb` and the other programs. */
export async function findPrograms() {
  const versions = fs.existsSync(DEBIAN) ? fs.readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const folders = [process.env.PATH, ...versions.map((version) => path.join(DEBIAN, version, 'bin'))];
  const found = await which('initdb', { nothrow: true, path: folders.join(path.delimiter) });
  const initdb = found && fs.realpathSync(found);
  if (initdb && !(await execa(initdb, ['--version'], { ...user, cwd: '/', reject: false })).failed) {
    return path.dirname(initdb);
  }
  // Root's own cache is closed to the unprivileged user, and an installation cannot be moved.
  return path.join(await condaPackage('postgresql', user.uid ? { XDG_CACHE_HOME: '/var/cache' } : process.env), 'bin');
}

/** A real server on loopback. `stop()` and `start()` keep its data and its port; `remove()` ends it for good. */
export async function createPostgres() {
  const bin = await findPrograms();
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-postgres-'));
  const password = randomUUID();
  fs.writeFileSync(path.join(folder, 'password'), password);
  if (user.uid) for (const name of ['.', 'password']) fs.chownSync(path.join(folder, name), user.uid, user.gid);
  const options = { ...user, cwd: folder, stdin: 'ignore', extendEnv: false, env: { LC_ALL: 'C', TZ: 'GMT0' } };
  const access = ['--username=postgres', '--pwfile=password', '--auth=scram-sha-256'];
  await execa(path.join(bin, 'initdb'), ['--pgdata=data', '--encoding=UTF8', '--no-sync', ...access], options);

  const port = await freePort();
  const url = `postgres://postgres:${password}@127.0.0.1:${port}/postgres`;
  const args = ['-D', 'data', '-p', String(port), ...settings.flatMap((setting) => ['-c', setting])];
  let running;

  async function start() {
    let ended;
    running = execa(path.join(bin, 'postgres'), args, { ...options, reject: false });
    void running.then((result) => (ended = result));
    while (!(await query(url, 'select 1').catch(() => false))) {
      if (ended) throw new Error(`PostgreSQL did not start: ${ended.message}`);
      await sleep(25);
    }
  }

  /** SIGINT is an orderly shutdown that ends every session; SIGQUIT is as a crash. */
  async function stop(signal = 'SIGINT') {
    running.kill(signal);
    await running;
  }

  async function remove() {
    await stop('SIGQUIT');
    fs.rmSync(folder, { recursive: true, force: true });
  }

  await start();
  return { url, bin, data: path.join(folder, 'data'), start, stop, remove };
}
