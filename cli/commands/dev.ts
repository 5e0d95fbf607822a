import { startDevServer } from '../../workers/local/server.ts';
import { checkSetup, loadSetup } from '../../workers/setup.ts';
import { secrets, stopSignal, warn } from '../terminal.ts';
import { workUntilStopped, type WorkerFlags } from './worker.ts';

export interface DevFlags extends WorkerFlags {
  temporalPort: number;
  uiPort: number;
}

export async function dev(flags: DevFlags): Promise<number> {
  const options = { env: process.env, secrets, config: flags.config, progress: warn };
  stopSignal();
  await checkSetup(await loadSetup(options), { sandbox: 'danger-full-access' });
  const { address, leave } = await startDevServer(options, flags.temporalPort, flags.uiPort);
  const banner = `
Temporal      ${address}
Temporal UI   http://127.0.0.1:${flags.uiPort}

Queue a turn with: pawl run --detach "..."
Stop with Ctrl-C.
`;
  try {
    await workUntilStopped(flags, { role: 'dev', cluster: { address, namespace: 'default' } }, () => warn(banner));
    return 0;
  } finally {
    await leave();
  }
}
