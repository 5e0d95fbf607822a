import { setTimeout as sleep } from 'node:timers/promises';
import {
  isJSONRPCRequest,
  ProtocolErrorCode,
  StreamableHTTPClientTransport,
  type FetchLike,
} from '@modelcontextprotocol/client';
import { EnvHttpProxyAgent, fetch, type RequestInit } from 'undici';
import { proxyOptions } from '../../protocol/network.ts';

export const BROKE_OFF = 'its response ended without an answer';
const TERMINATE_MS = 1000;

/** The SDK's HTTP transport, but a request fails when its response breaks off, and a session is ended on closing. */
export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #dispatcher: EnvHttpProxyAgent;
  #closing: Promise<void> | undefined;

  constructor(url: string, headers: Record<string, string>, env: NodeJS.ProcessEnv) {
    const dispatcher = new EnvHttpProxyAgent({
      ...proxyOptions(env),
      // A call has a timeout of its own, which may be longer than undici's five minutes.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    const send: FetchLike = (target, init) => fetch(target, { ...(init as RequestInit), dispatcher });
    super(new URL(url), { requestInit: { headers }, fetch: send });
    this.#dispatcher = dispatcher;
  }

  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    if (!isJSONRPCRequest(message)) return super.send(message, options);
    const error = { code: ProtocolErrorCode.InternalError, message: BROKE_OFF };
    // The client ignores this if the request has had its answer. Otherwise it would wait as if the server were slow.
    const onRequestStreamEnd = () => this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    return super.send(message, { ...options, onRequestStreamEnd });
  }

  override close(): Promise<void> {
    return (this.#closing ??= this.#terminate());
  }

  async #terminate(): Promise<void> {
    await Promise.race([this.terminateSession().catch(() => {}), sleep(TERMINATE_MS, undefined, { ref: false })]);
    await super.close();
    await this.#dispatcher.destroy();
  }
}
