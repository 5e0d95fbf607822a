import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import which from 'which';
import { Secrets } from '../../protocol/secrets.ts';
import { Clones } from '../../workspace/clones.ts';
import { Snapshots } from '../../workspace/snapshots.ts';
import { debianPackage } from '../support/packages.js';
import { afterTest } from '../support/scratch.ts';

export const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
const PRELUDE = 'set -e; commit() { git add -A; git -c user.name=t -c user.email=t@example.com commit -qm c; }';

/** Puts git-lfs on the PATH of this test file. */
export async function useGitLfs() {
  if (await which('git-lfs', { nothrow: true, path: env.PATH })) return;
  env.PATH = process.env.PATH = `${await debianPackage('git-lfs')}/usr/bin:${env.PATH}`;
}

export function scratchFolder() {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-git-')));
  afterTest(() => fs.rmSync(root, { recursive: true, force: true }));
  const at = (name) => path.join(root, name);
  const sh = (folder, script) =>
    execFileSync('bash', ['-c', `${PRELUDE}\n${script}`], { cwd: at(folder), env, stdio: 'pipe' })
      .toString()
      .trim();
  return { root, at, sh };
}

/** Gives a function that clones into a new folder of a scratch folder, from its `app` unless told otherwise. */
export function cloner({ root, at }) {
  let count = 0;
  return async (source = {}, { limits = {}, ...options } = {}) => {
    const name = `clone-${count++}`;
    const clones = new Clones({
      host: { home: at('home'), limits },
      cacheFolder: at('cache'),
      configFolder: root,
      env,
      secrets: new Secrets(),
      ...options,
    });
    const cloned = await clones.clone(
      { url: `file://${at('app')}`, ...source },
      at(name),
      new AbortController().signal,
    );
    const snapshots = new Snapshots({ gitDir: at(`${name}.shadow`), workspace: at(name), isClone: true });
    return { name, snapshots, ...cloned };
  };
}

/** Smart HTTP on loopback. `gate` returns true for a request that it has dealt with. */
export async function serveGit(root, gate) {
  const server = http.createServer((request, response) => {
    if (gate(request, response)) return;
    const [PATH_INFO, QUERY_STRING] = request.url.split('?');
    const backend = spawn('git', ['http-backend'], {
      env: {
        ...env,
        PATH_INFO,
        QUERY_STRING,
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: '1',
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers['content-type'],
        GIT_PROTOCOL: request.headers['git-protocol'],
      },
    });
    request.pipe(backend.stdin).on('error', () => {});
    void backend.stdout.toArray().then((parts) => {
      const output = Buffer.concat(parts);
      const end = output.indexOf('\r\n\r\n');
      const lines = output.toString('latin1', 0, end).split('\r\n');
      const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
      response.writeHead(parseInt(Status), headers).end(output.subarray(end + 4));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
