import { EnvHttpProxyAgent } from 'undici';
import type { Transport, Usage } from '../protocol/events.ts';
import type { ModelItem } from '../protocol/items.ts';
import { proxyOptions } from '../protocol/network.ts';
import type { Secrets } from '../protocol/secrets.ts';
import { isTransient } from './cloud/index.ts';
import type { Credential } from './credentials.ts';
import {
  classify,
  rateLimitsIn,
  TransportFailure,
  type ApiError,
  type Exchange,
  type ResponseHeaders,
} from './errors.ts';
import { streamOverHttp } from './http.ts';
import type { Provider, Providers } from './providers.ts';
import { withPlainSchemas } from './schemas.ts';
import { TurnSockets } from './socket-pool.ts';
import { wires } from './wires/index.ts';
import { Reading, type Completion, type Prompt } from './wires/wire.ts';

interface Ask {
  provider: Provider;
  prompt: Prompt;
  transport: Transport;
  /** Requests of one turn share a WebSocket. */
  turnId: string;
  signal: AbortSignal;
  onText: (text: string) => void;
}

/** What one request brought: its whole items, the usage that was reported, and how it ended. */
export type Reply = { items: ModelItem[]; usage?: Usage; rateLimits?: Record<string, string> } & (
  | { type: 'completed'; completion: Completion }
  | { type: 'failed'; error: ApiError }
  | { type: 'interrupted' }
);

/** Names who can read an item's native fields. */
export const originOf = (provider: Provider, model: string) => `${provider.api} ${provider.name} ${model}`;

/**
 * Makes single requests to providers. It sends one again only for a stale key or a stale socket, once for each;
 * whether to retry a failure is not its business.
 */
export class ModelClient {
  readonly providers: Providers;
  readonly #secrets: Secrets;
  readonly #dispatcher: EnvHttpProxyAgent;
  readonly #sockets = new TurnSockets();

  constructor(providers: Providers, secrets: Secrets, env: NodeJS.ProcessEnv) {
    this.providers = providers;
    this.#secrets = secrets;
    this.#dispatcher = new EnvHttpProxyAgent(proxyOptions(env));
  }

  /** Throws `EnvVar` or `RefreshTokenFailed` when there is no key to ask with. */
  async ask(ask: Ask): Promise<Reply> {
    const { prompt, restore } = withPlainSchemas(ask.prompt);
    const reply = await this.#askWithKey({ ...ask, prompt });
    return { ...reply, items: reply.items.map(restore) };
  }

  async #askWithKey(ask: Ask): Promise<Reply> {
    const { provider, signal } = ask;
    const { credentials } = this.providers;
    try {
      const credential = await credentials.of(provider, signal);
      const reply = await this.#request(ask, credential);
      if (!credential.expire || !mayBeStale(credential, reply)) return reply;
      credential.expire();
      const renewed = await credentials.of(provider, signal);
      const isSame = renewed.cloud && renewed.cloud.fingerprint === credential.cloud?.fingerprint;
      return isSame ? reply : await this.#request(ask, renewed);
    } catch (error) {
      if (signal.aborted) return { type: 'interrupted', items: [] };
      if (isTransient(error)) return { type: 'failed', items: [], error: { ...error.error, codes: [], details: {} } };
      throw error;
    }
  }

  /** Closes the turn's WebSocket, if this worker has one. */
  release(turnId: string): void {
    this.#sockets.release(turnId);
  }

  close(): Promise<void> {
    this.#sockets.close();
    return this.#dispatcher.destroy();
  }

  async #request({ provider, prompt, transport, turnId, signal, onText }: Ask, credential: Credential): Promise<Reply> {
    const wire = wires[provider.api];
    const { cloud } = credential;
    const url = urlOf(provider, credential, prompt.model);
    const target = {
      url: url.href,
      headers: headersOf(provider, credential),
      idleTimeoutMs: provider.idle_timeout_ms,
      dispatcher: this.#dispatcher,
      signal,
    };
    const reading = new Reading(() => wire.reader(originOf(provider, prompt.model)), onText);
    const onHeaders = (headers: ResponseHeaders) => (reading.headers = headers);
    const overHttp = async () => {
      const request = { ...target, body: wire.body(prompt), onHeaders };
      return reading.read(streamOverHttp({ ...request, ...(await cloud?.adapt(request)) }));
    };
    try {
      const completion = await (transport === 'websocket'
        ? this.#sockets.ask(turnId, target, prompt, reading)
        : overHttp());
      const rateLimits = rateLimitsIn(this.#redacted(reading.headers ?? {}));
      return { type: 'completed', items: reading.items, completion, rateLimits };
    } catch (thrown) {
      if (signal.aborted) return { type: 'interrupted', items: reading.items, usage: reading.usage };
      if (!(thrown instanceof TransportFailure)) throw thrown;
      const seen = this.#redacted(thrown.error);
      const exchange: Exchange = this.#redacted({ url: url.origin + url.pathname, headers: reading.headers });
      const classified = classify(seen, exchange);
      const error = cloud?.explain(classified, exchange.headers) ?? classified;
      if (seen.type === 'status' && seen.refusesUpgrade) error.codes.push('upgrade_refused');
      const rateLimits = rateLimitsIn(seen.type === 'status' ? seen.headers : exchange.headers);
      return { type: 'failed', items: reading.items, usage: reading.usage, error, rateLimits };
    }
  }

  /** Providers quote keys in their errors. Redact before anything is cut, or half of one could remain. */
  #redacted<Value extends object>(value: Value): Value {
    return JSON.parse(this.#secrets.stringify(value)) as Value;
  }
}

/** AWS answers expired credentials with a 403. */
function mayBeStale({ cloud }: Credential, reply: Reply): boolean {
  if (reply.type !== 'failed' || reply.items.length) return false;
  return cloud ? reply.error.kind === 'Unauthorized' : reply.error.details.httpStatus === 401;
}

function urlOf({ api, base_url, query = {} }: Provider, { cloud }: Credential, model: string): URL {
  const url = new URL(base_url ?? cloud?.baseUrl ?? '');
  url.pathname = url.pathname.replace(/\/+$/, '') + (cloud?.path(model) ?? wires[api].path);
  url.hash = '';
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return url;
}

/** A later header replaces an earlier one of the same name, in any letter case. */
function headersOf({ api, api_key_header, headers }: Provider, credential: Credential): Record<string, string> {
  const { key } = credential;
  const layers = [
    { 'user-agent': 'pawl' },
    wires[api].headers(api_key_header ? undefined : key),
    api_key_header && key ? { [api_key_header]: key } : {},
    headers ?? {},
    credential.headers,
  ];
  return Object.fromEntries(
    layers.flatMap((layer) => Object.entries(layer)).map(([name, value]) => [name.toLowerCase(), value]),
  );
}
