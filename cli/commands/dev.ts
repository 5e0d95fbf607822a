import { checkSetup, loadSetup, type Setup } from '../../workers/config.ts';
import { fingerprintOfSetup, makeOffer } from '../../workers/local/dev-offer.ts';
import { startDevServer } from '../../workers/local/server.ts';
import { secrets, stopSignal, warn } from '../terminal.ts';
import { withApi, type ServeFlags } from './serve.ts';
import { workUntilStopped, type WorkerFlags } from './worker.ts';

interface DevFlags extends WorkerFlags, ServeFlags {
  temporalPort: number;
  uiPort: number;
}

export async function dev(flags: DevFlags): Promise<number> {
  const options = { env: process.env, secrets, config: flags.config, progress: warn };
  stopSignal();
  const fingerprint = fingerprintOfSetup(process.env, flags.config);
  const setup = await loadSetup(options);
  await checkSetup(setup, { sandbox: 'danger-full-access' });
  const takesRuns = await worksAsLocalMode(setup, flags);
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
      (url) =>
        workUntilStopped(flags, { role: 'dev', cluster: { address, namespace: 'default' } }, () => {
          const slots = flags.concurrency ?? setup.config.worker.max_active_turns;
          if (takesRuns) stopSignal().addEventListener('abort', makeOffer(process.env, { url, slots, fingerprint }));
          warn(banner(url));
        }),
    );
    return 0;
  } finally {
    await leave();
  }
}

/** Whether this worker would run a turn just as `pawl run` does by itself, which has no custom tools and no operator's limits. */
async function worksAsLocalMode(setup: Setup, { tools, taskQueue }: DevFlags): Promise<boolean> {
  const { max_sandbox, workspace_roots, allow_repos } = setup.config.worker;
  if (tools ?? taskQueue ?? max_sandbox ?? workspace_roots ?? allow_repos) return false;
  return checkSetup(setup, {}).then(
    () => true,
    () => false,
  );
}
