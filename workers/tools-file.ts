import path from 'node:path';
import { pathToFileURL } from 'node:url';
import type { CustomTool } from '../protocol/custom-tools.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import type { HookFunctions } from '../protocol/hooks.ts';

/** The tools that a module exports, singly or in lists, and its export `hooks`. */
export async function loadToolsFile(file: string): Promise<{ tools: CustomTool[]; hooks?: HookFunctions }> {
  const { hooks, ...rest } = (await import(pathToFileURL(path.resolve(file)).href).catch((error: unknown) => {
    throw new UsageError(`--tools ${file}: ${describeError(error)}`);
  })) as { hooks?: HookFunctions };
  const isTool = (value: unknown): value is CustomTool => typeof value === 'object' && value !== null && 'run' in value;
  const tools = [...new Set(Object.values(rest).flat().filter(isTool))];
  if (!tools.length && !hooks)
    throw new UsageError(`--tools ${file}: it exports no tool from defineTool, and no hooks.`);
  return { tools, hooks };
}
