import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { createPostgres, query } from './postgres-server.js';
import { afterTest } from './scratch.ts';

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
