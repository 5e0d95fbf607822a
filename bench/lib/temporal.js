import { once } from 'node:events';
import path from 'node:path';
import { devServerArgs, freePort } from '../../dist/workers/local/dev-server.js';
import { start, whileAlive } from './processes.js';
import { newUser } from './scratch.js';

/** A new dev server with exactly the settings of pawl's local one. Gives its address. */
export async function startTemporal() {
  const env = newUser();
  const port = await freePort();
  const server = start('temporal', devServerArgs({ port, database: path.join(env.HOME, 'temporal.db') }), { env });
  await whileAlive(server, once(server.child.stdout, 'data'));
  return { address: `127.0.0.1:${port}`, stop: server.kill };
}
