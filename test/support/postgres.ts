import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { execa } from 'execa';
import which from 'which';
import { freePort } from '../../workers/local/dev-server.ts';
import { debianPackage } from './packages.js';
import { createPostgres, query, user } from './postgres-server.js';
import { afterTest, until } from './scratch.ts';

export { query };

/** The URL of a new database on the shared server. It lasts until the end of the test. */
export async function emptyDatabase() {
  const server = process.env.TEST_POSTGRES_URL;
  const name = `test_${randomUUID().replaceAll('-', '')}`;
  await query(server, `create database ${name}`);
  afterTest(() => query(server, `drop database ${name} with (force)`));
  return Object.assign(new URL(server), { pathname: name }).href;
}

/** A server for this test alone, with `url`, `stop()` and `start()`. */
export async function startPostgres() {
  const server = await createPostgres();
  afterTest(server.remove);
  return server;
}

/** A proxy to the server at `url`. `cut()` resets every connection, new ones too, until `mend()`. */
export async function flakyLink(url) {
  const target = new URL(url);
  const sockets = new Set();
  let isCut = false;
  const forward = (from, to) => {
    sockets.add(from);
    from.on('error', () => to.destroy()).on('close', () => sockets.delete(from));
    from.setNoDelay().pipe(to);
  };
  const proxy = net.createServer((near) => {
    if (isCut) return void near.resetAndDestroy();
    const far = net.connect(Number(target.port), target.hostname);
    forward(near, far);
    forward(far, near);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  afterTest(() => (cut(), once(proxy.close(), 'close')));
  return {
    url: Object.assign(new URL(url), { port: proxy.address().port }).href,
    cut,
    mend: () => void (isCut = false),
  };
}

/** PgBouncer in session mode, in front of the server at `url`. Gives the URL that leads through it. */
export async function startPgBouncer(url) {
  const installed = await which('pgbouncer', { nothrow: true });
  const prefix = installed ? undefined : await debianPackage('pgbouncer');
  const libraries =
    prefix && fs.readdirSync(`${prefix}/usr`).includes('lib') ? fs.readdirSync(`${prefix}/usr/lib`) : [];
  const env = { LD_LIBRARY_PATH: libraries.map((name) => `${prefix}/usr/lib/${name}`).join(':') };
  const [{ hostname, port, username, password }, ownPort] = [new URL(url), await freePort()];
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-pgbouncer-'));
  const settings = [
    [
      '[databases]',
      `* = host=${hostname} port=${port}`,
      '[pgbouncer]',
      'pool_mode = session',
      'server_login_retry = 1',
    ],
    [
      'listen_addr = 127.0.0.1',
      `listen_port = ${ownPort}`,
      'unix_socket_dir =',
      'auth_type = scram-sha-256',
      'auth_file = users',
    ],
    // It refuses to stay root.
    user.uid ? ['user = nobody'] : [],
  ];
  fs.writeFileSync(path.join(folder, 'pgbouncer.ini'), `${settings.flat().join('\n')}\n`);
  fs.writeFileSync(path.join(folder, 'users'), `"${username}" "${password}"\n`);
  if (user.uid) fs.chownSync(folder, user.uid, user.gid);
  const running = execa(installed ?? `${prefix}/usr/sbin/pgbouncer`, ['pgbouncer.ini'], {
    cwd: folder,
    env,
    reject: false,
  });
  afterTest(async () => (running.kill('SIGKILL'), await running, fs.rmSync(folder, { recursive: true })));
  const pooled = Object.assign(new URL(url), { port: ownPort }).href;
  await until('PgBouncer', async () => {
    if (running.exitCode !== null) throw new Error((await running).message);
    return query(pooled, 'select 1').catch(() => false);
  });
  return pooled;
}
