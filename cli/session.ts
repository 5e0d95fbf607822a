import type { Gateway } from '../client/gateway.ts';
import { clusterAccess, openGateway, openRemote } from '../client/open-gateway.ts';
import type { Config } from '../protocol/config.ts';
import type { TurnSummary } from '../protocol/operations.ts';
import { isLocalQueue, LocalMode, localQueueOf } from '../workers/local/mode.ts';
import { secrets } from './terminal.ts';
import { createView, type View } from './view/index.ts';

export interface CommonFlags {
  json?: boolean;
  config?: string;
  /** In local mode, what the command line changes in the configuration. */
  amend?: (config: Config) => Config;
}

/** What one command works with. */
export interface Session {
  gateway: Gateway;
  view: View;
  /** Undefined where PAWL_URL or TEMPORAL_ADDRESS names a cluster. */
  local: LocalMode | undefined;
}

/** Local mode, if the turn is one that only a command can work on. */
export const localModeOf = ({ local }: Session, { taskQueue, parentTurnId }: TurnSummary) =>
  isLocalQueue(taskQueue) && !parentTurnId ? local : undefined;

export async function withSession<Result>(
  flags: CommonFlags,
  use: (session: Session) => Promise<Result>,
  env = process.env,
): Promise<Result> {
  const view = createView({ json: flags.json ?? false, stdout: process.stdout, stderr: process.stderr, env });
  const local =
    env.PAWL_URL || env.TEMPORAL_ADDRESS
      ? undefined
      : new LocalMode({
          env,
          secrets,
          config: flags.config,
          amend: flags.amend,
          progress: (text) => view.notice(text),
        });
  if (!local && flags.config)
    view.notice("--config has no effect on a cluster, where the workers' own configuration applies.");
  const access = () =>
    local
      ? { isShared: false, temporal: local.temporal, taskQueueFor: localQueueOf, close: () => local.close() }
      : clusterAccess(env);
  const gateway = (await openRemote(env, secrets)) ?? (await openGateway(env, access(), secrets));
  try {
    return await use({ gateway, view, local });
  } finally {
    view.close();
    await gateway.close();
  }
}
