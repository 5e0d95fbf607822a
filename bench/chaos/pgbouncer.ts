// PgBouncer before the store, set up as docs/operating/deploying.md says.
import { execFileSync, spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import which from 'which';
import { freePort } from '../shared/programs.ts';
import { installOnce } from './packages.ts';
import { HOST, pingPostgres, restartable, user } from './servers.ts';

/** For the one worker behind it. */
const AS_THE_MANUAL_SAYS = ['pool_mode = session', 'server_login_retry = 1', 'default_pool_size = 12'];

export async function createPgBouncer(root: string, log: string, storeUrl: string) {
  const { program, env } = findPgBouncer();
  const [store, port] = [new URL(storeUrl), await freePort()];
  const cwd = path.join(root, 'pgbouncer');
  const settings = [
    ['[databases]', `* = host=${store.hostname} port=${store.port}`],
    ['[pgbouncer]', `listen_addr = ${HOST}`, `listen_port = ${port}`, 'unix_socket_dir ='],
    ['auth_type = scram-sha-256', 'auth_file = users', ...AS_THE_MANUAL_SAYS],
    // It refuses to stay root.
    user ? ['user = nobody'] : [],
  ];
  fs.mkdirSync(cwd, 0o700);
  fs.writeFileSync(path.join(cwd, 'pgbouncer.ini'), `${settings.flat().join('\n')}\n`);
  fs.writeFileSync(path.join(cwd, 'users'), `"${store.username}" "${store.password}"\n`);
  if (user) fs.chownSync(cwd, user.uid, user.gid);

  const url = Object.assign(new URL(storeUrl), { port }).href;
  const server = restartable(
    log,
    (stdio) => spawn(program, ['pgbouncer.ini'], { cwd, env, stdio }),
    () => pingPostgres(url),
  );
  return { url, port, ...server };
}

/** On PATH, or else Debian's, in the place where the tests install it. conda-forge has none. */
export function findPgBouncer(): { program: string; env: NodeJS.ProcessEnv } {
  const program = which.sync('pgbouncer', { nothrow: true, path: `${process.env.PATH}:/usr/sbin` });
  if (program) return { program, env: {} };
  const prefix = installOnce('pgbouncer', unpackFromDebian);
  const lib = path.join(prefix, 'usr/lib');
  const libraries = fs.existsSync(lib) ? fs.readdirSync(lib).map((name) => path.join(lib, name)) : [];
  return { program: path.join(prefix, 'usr/sbin/pgbouncer'), env: { LD_LIBRARY_PATH: libraries.join(':') } };
}

/** With those of its dependencies that the machine lacks. It needs no root. */
function unpackFromDebian(folder: string): void {
  if (!which.sync('apt-get', { nothrow: true })) throw new Error('Install PgBouncer, or apt-get to get it.');
  const state = path.join(folder, 'apt');
  const archives = path.join(state, 'archives');
  for (const name of ['lists', 'archives']) fs.mkdirSync(path.join(state, name, 'partial'), { recursive: true });
  const apart = ['-o', `Dir::State::Lists=${state}/lists`, '-o', `Dir::Cache=${state}`, '-o', 'Debug::NoLocking=1'];
  for (const command of ['update', 'install --yes --download-only --no-install-recommends pgbouncer']) {
    execFileSync('apt-get', [...apart, ...command.split(' ')], { stdio: 'pipe' });
  }
  for (const file of fs.readdirSync(archives).filter((name) => name.endsWith('.deb'))) {
    execFileSync('dpkg-deb', ['--extract', path.join(archives, file), folder]);
  }
  fs.rmSync(state, { recursive: true });
}
