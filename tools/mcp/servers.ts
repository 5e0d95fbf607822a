import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Tool as McpTool } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Config, McpServerConfig } from '../../protocol/config.ts';
import { describeError } from '../../protocol/errors.ts';
import { showNul } from '../../protocol/text.ts';
import type { Tool } from '../tool.ts';
import type { McpConnection, McpOptions } from './connection.ts';

interface StartedServer {
  tools: Tool[];
  warnings: string[];
  close?: () => Promise<void>;
}

const anyArguments = z.record(z.string(), z.unknown());

/** A name that every provider takes. One that has to change gets a hash, so that it is stable and meets no other. */
export function toolNameOf(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  if (/^[\w-]{1,64}$/.test(name) && !/__|_$/.test(server)) return name;
  const hash = createHash('sha256')
    .update(JSON.stringify([server, tool]))
    .digest('hex')
    .slice(0, 10);
  return `${name.replace(/[^\w-]/g, '_').slice(0, 53)}_${hash}`;
}

/** Each turn has its own servers, so that turns share no state, and a crash costs only one of them. */
export class McpServers {
  readonly #servers: Config['mcp_servers'];
  readonly #options: McpOptions;
  readonly #byTurn = new Map<string, { starting: Promise<StartedServer[]>; ended: AbortController }>();

  constructor({ servers, ...options }: McpOptions & { servers: Config['mcp_servers'] }) {
    this.#servers = servers;
    this.#options = options;
    const names = Object.values(servers).flatMap(({ secret_env, bearer_token_env = '' }) => [
      ...secret_env,
      bearer_token_env,
    ]);
    for (const name of names) options.secrets.add(options.env[name]);
  }

  /** Starts the turn's servers on first use. One that does not start is a warning. `stop` gives a start up. */
  async toolsFor(turnId: string, stop: AbortSignal): Promise<Pick<StartedServer, 'tools' | 'warnings'>> {
    if (stop.aborted) return { tools: [], warnings: [] };
    const turn = this.#byTurn.get(turnId) ?? this.#startAll();
    this.#byTurn.set(turnId, turn);
    const giveUp = () => turn.ended.abort();
    stop.addEventListener('abort', giveUp);
    const started = await turn.starting.finally(() => stop.removeEventListener('abort', giveUp));
    if (turn.ended.signal.aborted) await this.endTurn(turnId);
    return { tools: started.flatMap(({ tools }) => tools), warnings: started.flatMap(({ warnings }) => warnings) };
  }

  async endTurn(turnId: string): Promise<void> {
    const turn = this.#byTurn.get(turnId);
    if (!turn) return;
    turn.ended.abort();
    await Promise.all((await turn.starting).map(async ({ close }) => close?.()));
    if (this.#byTurn.get(turnId) === turn) this.#byTurn.delete(turnId);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byTurn.keys()].map((turnId) => this.endTurn(turnId)));
  }

  #startAll() {
    const ended = new AbortController();
    setMaxListeners(0, ended.signal);
    const starts = Object.entries(this.#servers).map((server) => this.#start(...server, ended.signal));
    return { starting: Promise.all(starts), ended };
  }

  async #start(server: string, config: McpServerConfig, ended: AbortSignal): Promise<StartedServer> {
    const { McpConnection: Connection } = await import('./connection.ts');
    let connection: McpConnection;
    let reopening: Promise<unknown> | undefined;
    const open = async (signal: AbortSignal) => {
      const opened = await Connection.open(config, this.#options, signal);
      connection = opened.connection;
      return opened.tools;
    };
    const call = async (tool: McpTool, input: unknown, signal: AbortSignal) => {
      try {
        // It died between calls, so nothing is repeated by starting it again.
        if (!connection.isOpen)
          reopening ??= open(AbortSignal.any([ended, signal])).finally(() => (reopening = undefined));
        await reopening;
      } catch (error) {
        return {
          outcome: 'rejected',
          text: `The call was not run: its MCP server does not start: ${describeError(error)}`,
        } as const;
      }
      return connection.call(tool, input as Record<string, unknown>, signal);
    };
    const close = async () => {
      await reopening?.catch(() => {});
      await connection.close();
    };
    try {
      const listed = new Map((await open(ended)).map((tool) => [tool.name, tool]));
      const tools = [...listed.values()].map((tool): Tool => {
        const { name, description = '', inputSchema } = tool;
        const readOnly = config.read_only_tools.includes(name);
        const run: Tool['run'] = (input, { signal }) => call(tool, input, signal);
        return {
          name: toolNameOf(server, name),
          description: showNul(description),
          input: anyArguments,
          // Some providers refuse an object schema without `properties`.
          parameters: { ...inputSchema, properties: inputSchema.properties ?? {} },
          readOnly,
          overlaps: readOnly,
          run,
        };
      });
      return { tools: tools.sort((a, b) => (a.name < b.name ? -1 : 1)), warnings: [], close };
    } catch (error) {
      return {
        tools: [],
        warnings: [
          `The MCP server ${server} did not start, so the turn goes on without its tools: ${describeError(error)}`,
        ],
      };
    }
  }
}
