import { describeError, UsageError } from './errors.ts';
import { isLoopbackAddress } from './network.ts';

/** How to reach a Temporal cluster, in the shape that both of the SDK's connections take. */
export interface Cluster {
  address: string;
  namespace: string;
  apiKey?: string;
  metadata?: Record<string, string>;
  tls?:
    | boolean
    | {
        serverNameOverride?: string;
        serverRootCACertificate?: Uint8Array;
        clientCertPair?: { crt: Uint8Array; key: Uint8Array };
      };
}

type Env = Record<string, string | undefined>;

const META_PREFIX = 'TEMPORAL_GRPC_META_';

/**
 * Reads Temporal's standard variables. The default address is that of `pawl dev`.
 * `@temporalio/envconfig` (1.24) is no substitute: it takes `TEMPORAL_TLS=TRUE` or a typo for "no TLS", an empty
 * variable for a value, and half a client certificate for none.
 */
export function clusterFromEnv(env: Env, readFile: (path: string) => Uint8Array): Cluster {
  const pem = (name: string) => {
    const [path, data] = [env[`${name}_PATH`], env[`${name}_DATA`]];
    if (path && data) throw new UsageError(`Set ${name}_PATH or ${name}_DATA, not both.`);
    try {
      return path ? readFile(path) : data ? new TextEncoder().encode(data) : undefined;
    } catch (error) {
      throw new UsageError(`${name}_PATH: ${describeError(error)}`);
    }
  };
  const [crt, key] = [pem('TEMPORAL_TLS_CLIENT_CERT'), pem('TEMPORAL_TLS_CLIENT_KEY')];
  if (!crt !== !key)
    throw new UsageError('A client certificate needs both TEMPORAL_TLS_CLIENT_CERT_* and TEMPORAL_TLS_CLIENT_KEY_*.');
  if (flag(env, 'TEMPORAL_TLS_DISABLE_HOST_VERIFICATION')) {
    throw new UsageError(
      "TEMPORAL_TLS_DISABLE_HOST_VERIFICATION: Temporal's SDK cannot do that. Set TEMPORAL_TLS_SERVER_NAME.",
    );
  }
  const tls = {
    serverNameOverride: env.TEMPORAL_TLS_SERVER_NAME || undefined,
    serverRootCACertificate: pem('TEMPORAL_TLS_SERVER_CA_CERT'),
    clientCertPair: crt && key && { crt, key },
  };
  const apiKey = env.TEMPORAL_API_KEY || undefined;
  const usesTls = flag(env, 'TEMPORAL_TLS') ?? (apiKey !== undefined || Object.values(tls).some(Boolean));
  const metadata = Object.entries(env)
    .filter(([name]) => name.startsWith(META_PREFIX))
    .map(([name, value = '']) => [name.slice(META_PREFIX.length).toLowerCase().replaceAll('_', '-'), value] as const);
  return {
    address: env.TEMPORAL_ADDRESS || '127.0.0.1:7233',
    namespace: env.TEMPORAL_NAMESPACE || 'default',
    apiKey,
    metadata: Object.fromEntries(metadata),
    tls: usesTls && tls,
  };
}

function flag(env: Env, name: string): boolean | undefined {
  const value = env[name]?.trim().toLowerCase();
  if (!value) return undefined;
  if (!['true', '1', 'false', '0'].includes(value)) throw new UsageError(`${name}: must be true or false.`);
  return value === 'true' || value === '1';
}

/** For a client's connection. gRPC would send even loopback through `grpc_proxy`, `https_proxy` or `http_proxy`. */
export const channelArgsFor = (address: string) => ({ 'grpc.enable_http_proxy': isLoopbackAddress(address) ? 0 : 1 });

/** For a service, which has no local mode to fall back on. */
export function requireAddress(env: Env): void {
  if (env.TEMPORAL_ADDRESS) return;
  throw new UsageError('TEMPORAL_ADDRESS is not set. Set it to your cluster, or run a local one with: pawl dev');
}

export const cannotReach = ({ address }: Cluster, error: unknown) =>
  new UsageError(
    `Cannot reach Temporal at ${address}: ${describeError(error)}. Check TEMPORAL_ADDRESS and the other TEMPORAL_* variables.`,
  );
