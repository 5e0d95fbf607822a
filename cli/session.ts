import { DirectGateway } from '../client/direct.ts';
import type { Gateway } from '../client/gateway.ts';
import { LocalMode } from '../workers/local/mode.ts';
import { localQueueOf } from '../workers/local/queues.ts';
import { storeLocation } from '../workers/paths.ts';
import { secrets } from './terminal.ts';
import { createView, type View } from './view/index.ts';

export interface CommonFlags {
  json?: boolean;
  config?: string;
}

/** What one command works with. */
export interface Session {
  gateway: Gateway;
  view: View;
  local: LocalMode;
}

export async function withSession<Result>(
  flags: CommonFlags,
  use: (session: Session) => Promise<Result>,
  env = process.env,
): Promise<Result> {
  const view = createView({ json: flags.json ?? false, stdout: process.stdout, stderr: process.stderr, env });
  const local = new LocalMode({ env, secrets, configFile: flags.config, progress: (text) => view.notice(text) });
  const gateway = await DirectGateway.open({
    store: storeLocation(env),
    secrets,
    temporal: () => local.temporal(),
    taskQueueFor: localQueueOf,
  });
  try {
    return await use({ gateway, view, local });
  } finally {
    view.close();
    await local.close();
    await gateway.close();
  }
}
