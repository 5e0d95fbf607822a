import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { devServerArgs, freePort } from '../../workers/local/dev-server.ts';
import { findProgram } from '../../workers/programs.ts';
import { afterTest } from './scratch.ts';

/** Starts a server that asks for continue-as-new after so many events, and returns its address. */
export async function impatientTemporal(scratch, events) {
  const port = await freePort();
  const server = spawn(await findProgram('temporal'), [
    ...devServerArgs({ port, database: `${scratch.root}/temporal.db` }),
    '--dynamic-config-value',
    `limit.historyCount.suggestContinueAsNew=${events}`,
  ]);
  afterTest(() => (server.kill('SIGKILL'), once(server, 'exit')));
  await once(server.stdout, 'data');
  return `127.0.0.1:${port}`;
}
