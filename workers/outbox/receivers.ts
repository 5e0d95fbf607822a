// Reads and checks where webhooks and traces go. It loads nothing that sends them.

import { UsageError } from '../../protocol/errors.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import type { WebhookConfig } from '../../protocol/webhooks.ts';

/** The least that Standard Webhooks allows. */
const SHORTEST_KEY_BYTES = 24;
const protocols = ['http/protobuf', 'http/json', 'grpc'] as const;

export interface Webhook {
  url: string;
  key: Buffer;
  events: readonly string[];
}

export interface Collector {
  url: string;
  protocol: (typeof protocols)[number];
  headers: Record<string, string>;
}

export interface Receivers {
  webhooks: Webhook[];
  collector: Collector | undefined;
}

export function readReceivers(webhooks: WebhookConfig[], env: NodeJS.ProcessEnv, secrets: Secrets): Receivers {
  return {
    webhooks: webhooks.map(({ url, secret_env, events }) => ({ url, events, key: keyIn(env, secret_env, secrets) })),
    collector: readCollector(env, secrets),
  };
}

function keyIn(env: NodeJS.ProcessEnv, variable: string, secrets: Secrets): Buffer {
  const secret = env[variable]?.trim();
  if (!secret) throw new UsageError(`${variable} is not set. It must hold the secret that signs a webhook.`);
  const [, encoded = ''] = /^whsec_([A-Za-z\d+/]+={0,2})$/.exec(secret) ?? [];
  for (const value of [secret, encoded]) secrets.add(value);
  const key = Buffer.from(encoded, 'base64');
  if (key.length >= SHORTEST_KEY_BYTES) return key;
  throw new UsageError(
    `${variable} must be whsec_ and at least ${SHORTEST_KEY_BYTES} bytes in base64. Make one with: echo "whsec_$(openssl rand -base64 32)"`,
  );
}

function readCollector(env: NodeJS.ProcessEnv, secrets: Secrets): Collector | undefined {
  const [own, shared] = [env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim(), env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim()];
  const endpoint = own || shared;
  const exporters = (env.OTEL_TRACES_EXPORTER || 'otlp').split(',').map((name) => name.trim());
  if (!endpoint || env.OTEL_SDK_DISABLED?.toLowerCase() === 'true' || !exporters.includes('otlp')) return undefined;

  const named = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || env.OTEL_EXPORTER_OTLP_PROTOCOL || 'http/protobuf';
  const protocol = protocols.find((known) => known === named.trim());
  if (!protocol) throw new UsageError(`OTEL_EXPORTER_OTLP_PROTOCOL must be one of ${protocols.join(', ')}.`);
  const url = own || protocol === 'grpc' ? endpoint : `${endpoint.replace(/\/$/, '')}/v1/traces`;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new UsageError(`OTEL_EXPORTER_OTLP_${own ? 'TRACES_' : ''}ENDPOINT must be an http or https URL.`);

  const headers = { ...pairsIn(env.OTEL_EXPORTER_OTLP_HEADERS), ...pairsIn(env.OTEL_EXPORTER_OTLP_TRACES_HEADERS) };
  // A token can also turn up without the scheme before it.
  for (const value of Object.values(headers)) for (const part of [value, value.split(' ').at(-1)]) secrets.add(part);
  return { url, protocol, headers };
}

/** `a=1,b=2`, percent-encoded. A plus sign is itself, as in base64. */
function pairsIn(list = ''): Record<string, string> {
  const pairs = new URLSearchParams(list.replace(/[+&]/g, encodeURIComponent).replaceAll(',', '&'));
  return Object.fromEntries([...pairs].map(([name, value]) => [name.trim(), value.trim()]).filter(([name]) => name));
}
