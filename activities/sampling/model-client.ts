import { EnvHttpProxyAgent } from 'undici';
import type { ModelItem } from '../../protocol/items.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import { classify, type ApiError, type Exchange } from './api-error.ts';
import { streamOverHttp } from './http.ts';
import type { Provider, Providers } from './providers.ts';
import { TransportFailure, unreadable, type TransportError } from './transport-error.ts';
import { responses } from './wires/responses.ts';
import type { Completion, Prompt, Wire } from './wires/wire.ts';

const wires: Record<Provider['api'], Wire> = { responses };

const MAX_ITEMS = 1000;

export interface Ask {
  provider: Provider;
  prompt: Prompt;
  signal: AbortSignal;
  onText: (text: string) => void;
}

/** What one request brought: its whole items, and how it ended. */
export type Reply = { items: ModelItem[] } & (
  | { type: 'completed'; completion: Completion }
  | { type: 'failed'; error: ApiError }
  | { type: 'interrupted' }
);

/** Names who can read an item's native fields. */
export const originOf = (provider: Provider, model: string) => `${provider.api} ${provider.name} ${model}`;

/** Makes single requests to providers. Whether to make another is not its business. */
export class ModelClient {
  readonly #providers: Providers;
  readonly #secrets: Secrets;
  readonly #dispatcher: EnvHttpProxyAgent;

  constructor(providers: Providers, secrets: Secrets, env: NodeJS.ProcessEnv) {
    this.#providers = providers;
    this.#secrets = secrets;
    const variable = (name: string) => env[name] ?? env[name.toUpperCase()] ?? '';
    this.#dispatcher = new EnvHttpProxyAgent({
      httpProxy: variable('http_proxy'),
      httpsProxy: variable('https_proxy'),
      noProxy: variable('no_proxy'),
    });
  }

  async ask({ provider, prompt, signal, onText }: Ask): Promise<Reply> {
    const wire = wires[provider.api];
    const url = new URL(provider.base_url);
    url.pathname = url.pathname.replace(/\/+$/, '') + wire.path;
    const exchange: Exchange = { url: url.origin + url.pathname };
    const reader = wire.reader(originOf(provider, prompt.model));
    const frames = streamOverHttp({
      url: url.href,
      headers: { 'user-agent': 'pawl', ...wire.headers(this.#providers.keyOf(provider)) },
      body: wire.body(prompt),
      idleTimeoutMs: provider.idle_timeout_ms,
      dispatcher: this.#dispatcher,
      signal,
      onHeaders: (headers) => (exchange.headers = headers),
    });
    try {
      for await (const frame of frames) {
        const text = reader.read(frame);
        if (text) onText(text);
        if (reader.items.length > MAX_ITEMS) {
          reader.items.length = 0;
          throw unreadable(`it has over ${MAX_ITEMS} items`);
        }
        if (reader.completion) return { type: 'completed', items: reader.items, completion: reader.completion };
      }
      throw unreadable('the stream ended before its terminal event');
    } catch (error) {
      if (signal.aborted) return { type: 'interrupted', items: reader.items };
      if (!(error instanceof TransportFailure)) throw error;
      // Providers quote keys in their errors. Redact before anything is cut, or half of one could remain.
      const redacted = JSON.parse(this.#secrets.stringify([error.error, exchange])) as [TransportError, Exchange];
      return { type: 'failed', items: reader.items, error: classify(...redacted) };
    }
  }

  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }
}
