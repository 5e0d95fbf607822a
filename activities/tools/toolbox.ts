import { z } from 'zod';
import { failure } from '../../protocol/errors.ts';
import type { ToolSpec } from '../../protocol/items.ts';
import type { Tool } from './tool.ts';

/** The tools that a worker offers, by name. */
export class Toolbox {
  readonly #tools = new Map<string, Tool>();

  constructor(tools: Tool[]) {
    for (const tool of tools) {
      if (this.#tools.has(tool.name)) throw failure('ToolCollision', `Two tools are named ${tool.name}. Rename one.`);
      this.#tools.set(tool.name, tool);
    }
  }

  get names(): string[] {
    return [...this.#tools.keys()];
  }

  get(name: string): Tool | undefined {
    return this.#tools.get(name);
  }

  specs(): ToolSpec[] {
    return Array.from(this.#tools.values(), ({ name, description, input, overlaps }) => {
      const { $schema: _, ...parameters } = z.toJSONSchema(input, { io: 'input' });
      return { name, description, parameters, overlaps };
    });
  }
}
