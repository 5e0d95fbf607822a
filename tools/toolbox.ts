import { z } from 'zod';
import { UsageError } from '../protocol/errors.ts';
import type { ToolSpec } from '../protocol/items.ts';
import type { McpServers } from './mcp/servers.ts';
import type { Tool } from './tool.ts';

/** The tools that a worker offers: its own, and those of its MCP servers. */
export class Toolbox {
  readonly #own: Tool[];
  readonly #mcp: McpServers;

  constructor(own: Tool[], mcp: McpServers) {
    this.#own = own;
    this.#mcp = mcp;
  }

  async of(turnId: string, stop: AbortSignal): Promise<{ tools: Tool[]; warnings: string[] }> {
    const { tools, warnings } = await this.#mcp.toolsFor(turnId, stop);
    return { tools: [...this.#own, ...tools], warnings };
  }

  checkNames(): void {
    const names = this.#own.map(({ name }) => name);
    const twice = names.find((name, index) => names.indexOf(name) < index);
    if (twice) throw new UsageError(`ToolCollision: two tools are named ${twice}. Rename one.`);
    const reserved = names.find((name) => name.startsWith('mcp__'));
    if (reserved)
      throw new UsageError(`ToolCollision: names like ${reserved} are kept for the tools of MCP servers. Rename it.`);
  }
}

export function specOf({ name, description, input, parameters, overlaps, readOnly }: Tool): ToolSpec {
  const { $schema: _, ...derived } = parameters ? {} : z.toJSONSchema(input, { io: 'input' });
  return { name, description, parameters: parameters ?? derived, overlaps, readOnly };
}
