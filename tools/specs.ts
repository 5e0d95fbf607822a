// What a model is told of the tools, and what that says of its calls.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { CallTraits } from '../protocol/calls.ts';
import { inputOf, type ToolCall, type ToolSpec } from '../protocol/items.ts';
import { normalizeArguments, plainSchemaOf } from './arguments.ts';
import { EDIT_FILE, WRITE_FILE } from './files/edit-file.ts';
import { READ_FILE } from './files/read-file.ts';
import { applyPatch } from './patch/apply-patch.ts';
import { patchInCommand } from './patch/heredoc.ts';
import type { Tool } from './tool.ts';

type Described = Omit<Tool, 'run' | 'intentOf' | 'asPatch'>;

/** They take the place of `apply_patch` for a model that was trained on replacing strings. */
export const REPLACE_TOOLS: Described[] = [READ_FILE, EDIT_FILE, WRITE_FILE];

const derived = new WeakMap<z.ZodType, Record<string, unknown>>();

/** The JSON Schema of all that a tool takes. */
export function schemaOf({ input, parameters }: Described): Record<string, unknown> {
  const known = parameters ?? derived.get(input);
  if (known) return known;
  const { $schema: _, ...schema } = z.toJSONSchema(input, { io: 'input' });
  derived.set(input, schema);
  return schema;
}

export function specOf(tool: Described): ToolSpec {
  const { name, description, overlaps, readOnly } = tool;
  const accepts = schemaOf(tool);
  const parameters = plainSchemaOf(accepts);
  const isSimplified = tool.parameters !== undefined && !isDeepStrictEqual(parameters, accepts);
  const freeform = tool.freeformField === undefined ? undefined : true;
  return { name, description, parameters, overlaps, readOnly, freeform, ...(isSimplified && { accepts }) };
}

/** What the tools that were offered say of a call. The edit tools are accepted also where they were not. */
export function traitsOf(call: ToolCall, offered: ToolSpec[]): CallTraits {
  const isCalled = ({ name }: { name: string }) => name === call.tool;
  const unoffered = [applyPatch, ...REPLACE_TOOLS].find(isCalled);
  const spec = offered.find(isCalled) ?? (unoffered && specOf(unoffered));
  const given = call.payload === 'function' ? inputOf(call) : undefined;
  const input = given && spec ? normalizeArguments(given, spec.accepts ?? spec.parameters) : given;
  // A patch runs alone, also when it comes as a command.
  const isPatch = call.tool === 'exec_command' && typeof input?.cmd === 'string' && patchInCommand(input.cmd);
  return {
    readOnly: spec?.readOnly,
    overlaps: !isPatch && call.payload === 'function' && spec?.overlaps,
    arguments: isDeepStrictEqual(input, given) ? call.arguments : JSON.stringify(input),
  };
}
