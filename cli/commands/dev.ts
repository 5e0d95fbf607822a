import { checkSetup, loadSetup } from '../../workers/config.ts';
import { startDevServer } from '../../workers/local/server.ts';
import { secrets, stopSignal, warn } from '../terminal.ts';
import { withApi, type ServeFlags } from './serve.ts';
import { workUntilStopped, type WorkerFlags } from './worker.ts';

export interface DevFlags extends WorkerFlags, ServeFlags {
  temporalPort: number;
  uiPort: number;
}

export async function dev(flags: DevFlags): Promise<number> {
  const options = { env: process.env, secrets, config: flags.config, progress: warn };
  stopSignal();
  await checkSetup(await loadSetup(options), { sandbox: 'danger-full-access' });
  const { address, leave } = await startDevServer(options, flags.temporalPort, flags.uiPort);
  const banner = (api: string) => `
Temporal      ${address}
Temporal UI   http://127.0.0.1:${flags.uiPort}
Console, API  ${api}

Queue a turn with: pawl run --detach "..."
Stop with Ctrl-C.
`;
  try {
    await withApi(
      { temporalUi: `http://127.0.0.1:${flags.uiPort}`, ...flags },
      { TEMPORAL_ADDRESS: address, PAWL_TASK_QUEUE: process.env.PAWL_TASK_QUEUE },
      (api) =>
        workUntilStopped(flags, { role: 'dev', cluster: { address, namespace: 'default' } }, () => warn(banner(api))),
    );
    return 0;
  } finally {
    await leave();
  }
}
