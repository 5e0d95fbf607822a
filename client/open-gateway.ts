import type { Secrets } from '../protocol/secrets.ts';
import { storeLocation } from '../store/index.ts';
import { DirectGateway, type TemporalAccess } from './direct.ts';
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

export function openGateway(env: NodeJS.ProcessEnv, access: TemporalAccess, secrets: Secrets): Promise<Gateway> {
  secrets.add(env.TEMPORAL_API_KEY);
  return DirectGateway.open(storeLocation(env), access, secrets);
}
