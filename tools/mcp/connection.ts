import {
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  type CallToolResult,
  type Tool as McpTool,
} from '@modelcontextprotocol/client';
import type { McpServerConfig } from '../../protocol/config.ts';
import { describeError, errorCodeOf } from '../../protocol/errors.ts';
import { imageSchema } from '../../protocol/images.ts';
import type { Secrets } from '../../protocol/secrets.ts';
import { cutMiddle, showNul } from '../../protocol/text.ts';
import { hasLapsed, untilHeld, type Lease } from '../../sandbox/index.ts';
import { MAX_OUTPUT_BYTES, type ToolResult } from '../tool.ts';
import { BROKE_OFF, HttpTransport } from './http.ts';
import { StdioTransport } from './stdio.ts';

const INHERITED = ['PATH', 'HOME', 'USER', 'LOGNAME', 'SHELL', 'LANG', 'TMPDIR', 'TZ'];
const MAX_TOOLS = 500;
const MAX_IMAGES = 4;
const NEVER_SENT = new Set<unknown>(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT']);

/** Where a stdio server runs, and the worker's variables, of which it gets a few. */
export interface McpOptions {
  folder: string;
  env: NodeJS.ProcessEnv;
  secrets: Secrets;
  /** A stdio server is ended when this lapses. */
  lease: Lease;
}

/** The server answered `initialize` with an error, as one does that speaks only revision 2026-07-28 or later. */
class HandshakeRefused extends Error {}

const statusOf = (error: unknown) => (error as { data?: { status?: number } }).data?.status ?? 0;

const isAnswer = (error: unknown): error is ProtocolError =>
  error instanceof ProtocolError && !error.message.endsWith(BROKE_OFF);

const isClientError = (error: unknown) => statusOf(error) >= 400 && statusOf(error) < 500;

const isRefusal = (error: unknown) =>
  isAnswer(error) || (isClientError(error) && ![401, 403].includes(statusOf(error)));

/** One connection to one server. It never sends a call twice. */
export class McpConnection {
  isOpen = false;
  readonly #config: McpServerConfig;
  readonly #secrets: Secrets;
  readonly #client: Client;
  /** Only a stdio server has one. */
  readonly #lease: Lease | undefined;
  readonly #transport: StdioTransport | HttpTransport;

  /**
   * Connects, and lists the server's tools. `initialize` comes first, and `server/discover` only if that is refused,
   * because older servers may exit or fall silent on any other first request.
   */
  static async open(config: McpServerConfig, options: McpOptions, signal: AbortSignal) {
    const openWith = async (mode: 'legacy' | 'auto') => {
      const connection = new McpConnection(config, options, mode);
      return { connection, tools: await connection.#open(signal) };
    };
    return openWith('legacy').catch((refusal: unknown) => {
      if (!(refusal instanceof HandshakeRefused)) throw refusal;
      return openWith('auto').catch((error: Error) => {
        throw error.message === refusal.message ? error : new Error(`${refusal.message}; then ${error.message}`);
      });
    });
  }

  private constructor(config: McpServerConfig, { folder, env, secrets, lease }: McpOptions, mode: 'legacy' | 'auto') {
    const { command = '', args, url, bearer_token_env: tokenName, secret_env } = config;
    const missing = [...secret_env, ...(tokenName ? [tokenName] : [])].find((name) => !env[name]);
    if (missing) throw new Error(`${missing} is not set`);
    const inherited = Object.fromEntries([...INHERITED, ...secret_env].map((name) => [name, env[name]]));
    const headers: Record<string, string> = tokenName ? { authorization: `Bearer ${env[tokenName]}` } : {};
    this.#config = config;
    this.#secrets = secrets;
    this.#transport = url
      ? new HttpTransport(url, headers, env)
      : new StdioTransport([command, ...args], { cwd: folder, env: { ...inherited, ...config.env } }, lease);
    this.#lease = url ? undefined : lease;
    // To fulfil a request for input, the SDK would send the call again.
    const options = { versionNegotiation: { mode }, inputRequired: { autoFulfill: false } };
    this.#client = new Client({ name: 'pawl', version: '1' }, options);
    this.#client.onclose = () => (this.isOpen = false);
  }

  async #open(signal: AbortSignal): Promise<McpTool[]> {
    const options = { timeout: this.#config.start_timeout_ms, signal };
    // The SDK's `server/discover` ignores the signal.
    const giveUp = () => void this.close();
    signal.addEventListener('abort', giveUp);
    try {
      if (this.#lease) await untilHeld(this.#lease, signal);
      signal.throwIfAborted();
      await this.#client.connect(this.#transport, options);
      this.isOpen = true;
      const tools: McpTool[] = [];
      for (let cursor: string | undefined, pages = 0; pages === 0 || cursor; pages++) {
        const page = await this.#client.request({ method: 'tools/list', params: { cursor } }, options);
        if (tools.push(...page.tools) > MAX_TOOLS || pages > MAX_TOOLS)
          throw new Error(`it has over ${MAX_TOOLS} tools`);
        cursor = page.nextCursor;
      }
      return tools;
    } catch (error) {
      const Failure = !this.isOpen && isRefusal(error) ? HandshakeRefused : Error;
      await this.close();
      throw new Failure(this.#explain(error));
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  /** Throws only if the call's end is unknown. */
  async call({ name, inputSchema }: McpTool, input: Record<string, unknown>, stop: AbortSignal): Promise<ToolResult> {
    // With the definition, the SDK copies arguments into the headers that it names, and never retries.
    const options = { timeout: this.#config.call_timeout_ms, signal: stop, toolDefinition: { name, inputSchema } };
    try {
      return this.#resultOf(await this.#client.callTool({ name, arguments: input }, options));
    } catch (error) {
      if (stop.aborted) return { outcome: 'aborted', text: 'The server was asked to cancel it.' };
      if (error instanceof SdkError && error.code === SdkErrorCode.UnsupportedResultType) {
        return {
          outcome: 'failed',
          text: 'The call did not finish: its server asks for more input, which pawl cannot give.',
        };
      }
      if (isAnswer(error)) return { outcome: 'failed', text: this.#bounded(`The call failed: ${error.message}`) };
      if (error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout) {
        return {
          outcome: 'timedOut',
          text: 'The call timed out. It may have taken effect, or may yet: check before you repeat it.',
        };
      }
      const wasEnded = this.#lease && hasLapsed(this.#lease);
      await this.close();
      if (wasEnded) return { outcome: 'aborted', text: 'Its server was stopped.' };
      const wasNotTaken = NEVER_SENT.has(errorCodeOf((error as Error).cause)) || isClientError(error);
      if (wasNotTaken)
        return { outcome: 'rejected', text: `The MCP server did not take the call: ${this.#explain(error)}` };
      throw new Error(`the MCP server was lost: ${this.#explain(error)}`);
    }
  }

  async close(): Promise<void> {
    this.isOpen = false;
    await this.#transport.close();
  }

  #resultOf({ content, structuredContent, isError }: CallToolResult): ToolResult {
    const images = content.flatMap(
      (part) =>
        (part.type === 'image' && imageSchema.safeParse({ mediaType: part.mimeType, data: part.data }).data) || [],
    );
    const parts = content.map((part) => {
      if (part.type === 'text') return part.text;
      if (part.type === 'resource')
        return 'text' in part.resource ? part.resource.text : `[binary resource ${part.resource.uri}]`;
      return part.type === 'resource_link' ? `[resource ${part.uri}]` : `[${part.type}]`;
    });
    const shown = images.slice(0, MAX_IMAGES);
    const leftOut = content.filter(({ type }) => type === 'image').length - shown.length;
    if (leftOut) parts.push(`[${leftOut} of the images left out: too many, too large or of an unknown type]`);
    const text =
      parts.join('\n').trim() || (structuredContent ? JSON.stringify(structuredContent) : 'The tool gave no output.');
    return {
      outcome: isError ? 'failed' : 'completed',
      text: this.#bounded(isError ? `The call failed: ${text}` : text),
      images: shown,
    };
  }

  #bounded(text: string): string {
    return cutMiddle(showNul(this.#secrets.redact(text)), MAX_OUTPUT_BYTES);
  }

  #explain(error: unknown): string {
    const stderr = this.#transport instanceof StdioTransport ? this.#transport.stderr : '';
    return cutMiddle(this.#secrets.redact(`${describeError(error)} ${stderr}`.trim()), 1000);
  }
}
