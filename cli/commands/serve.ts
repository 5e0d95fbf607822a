import { once } from 'node:events';
import { apiToken } from '../../client/http-protocol.ts';
import { clusterAccess, openGateway } from '../../client/open-gateway.ts';
import { requireAddress } from '../../protocol/cluster.ts';
import { describeError } from '../../protocol/errors.ts';
import { defaultLimits, startServer, tokenNeeded } from '../../server/server.ts';
import { createLog } from '../../workers/log.ts';
import { withSession } from '../session.ts';
import { secrets, stopSignal } from '../terminal.ts';

export interface ServeFlags {
  host: string;
  port: number;
  maxStreams?: number;
  rateLimit?: number;
  /** The address of Temporal's UI. */
  temporalUi?: string;
}

export async function serve(flags: ServeFlags): Promise<number> {
  const { env } = process;
  const hasTokens = () =>
    withSession({}, async ({ gateway }) => (await gateway.tokens.list()).length > 0, { ...env, PAWL_URL: '' });
  if (!apiToken(env) && !(await hasTokens())) throw tokenNeeded('pawl serve');
  requireAddress(env);
  const stop = once(stopSignal(), 'abort');
  await withApi({ ...flags, needsToken: true }, env, () => stop);
  return 0;
}

/** Serves the API, for the cluster that `cluster` names, until `use` is done. */
export async function withApi(
  {
    host,
    port,
    maxStreams = defaultLimits.streams,
    rateLimit = defaultLimits.requestsPerMinute,
    temporalUi: ui,
    needsToken,
  }: ServeFlags & { needsToken?: boolean },
  cluster: NodeJS.ProcessEnv,
  use: (url: string) => Promise<unknown>,
): Promise<void> {
  const { env } = process;
  const token = apiToken(env);
  for (const secret of [token, env.PGPASSWORD]) secrets.add(secret);
  const log = createLog(secrets, process.stdout, env.PAWL_LOG_LEVEL);
  const access = clusterAccess(cluster);
  // To a caller of the API, a Temporal that is away is an outage, and no mistake of its own.
  const temporal = () => access.temporal().catch((error: unknown) => Promise.reject(new Error(describeError(error))));
  const gateway = await openGateway(env, { ...access, temporal }, secrets);
  try {
    const namespace = encodeURIComponent(cluster.TEMPORAL_NAMESPACE || 'default');
    const temporalUi = ui && `${ui.replace(/\/+$/, '')}/namespaces/${namespace}/workflows/`;
    const limits = { streams: maxStreams, requestsPerMinute: rateLimit };
    const server = await startServer({ gateway, token, needsToken, temporalUi, secrets, log, host, port, limits });
    log.info({ url: server.url }, 'api ready');
    await use(server.url).finally(() => server.close());
    log.info({}, 'api stopped');
  } finally {
    await gateway.close();
  }
}
