import { readFileSync } from 'node:fs';
import type { Client } from '@temporalio/client';
import { cannotReach, channelArgsFor, clusterFromEnv } from '../protocol/cluster.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { DEFAULT_TASK_QUEUE } from '../protocol/workflow.ts';
import type { DirectGateway, TemporalAccess } from './direct.ts';
import type { Gateway } from './gateway.ts';

/** Undefined without `PAWL_URL`. */
export async function openRemote(
  env: NodeJS.ProcessEnv,
  secrets: Secrets,
  taskQueue?: string,
): Promise<Gateway | undefined> {
  if (!env.PAWL_URL) return undefined;
  const { HttpGateway } = await import('./http.ts');
  return new HttpGateway(env, secrets, taskQueue);
}

export async function openGateway(
  env: NodeJS.ProcessEnv,
  access: TemporalAccess,
  secrets: Secrets,
): Promise<DirectGateway> {
  secrets.add(env.TEMPORAL_API_KEY);
  // Loaded here, since a client of the API needs none of the store's code.
  return (await import('./direct.ts')).DirectGateway.open(env, access, secrets);
}

/** The cluster that the `TEMPORAL_*` variables name. */
export function clusterAccess(env: NodeJS.ProcessEnv, taskQueue?: string): TemporalAccess {
  const cluster = clusterFromEnv(env, readFileSync);
  let client: Promise<Client> | undefined;

  async function open(): Promise<Client> {
    const { Client, Connection } = (await import('@temporalio/client')).default;
    const { namespace, ...target } = cluster;
    const connection = await Connection.connect({ ...target, channelArgs: channelArgsFor(target.address) });
    try {
      await connection.workflowService.describeNamespace({ namespace });
      return new Client({ connection, namespace });
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  return {
    isShared: true,
    taskQueueFor: () => taskQueue || env.PAWL_TASK_QUEUE || DEFAULT_TASK_QUEUE,
    temporal: () =>
      (client ??= open().catch((error: unknown) => {
        client = undefined;
        throw cannotReach(cluster, error);
      })),
    close: async () => (await client?.catch(() => undefined))?.connection.close(),
  };
}
