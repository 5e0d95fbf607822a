// Anthropic and OpenAI refuse a whole request over one tool whose schema has a union at its root or an odd property name.

import { parseJsonObject, type ModelItem, type PromptItem, type ToolSpec } from '../protocol/items.ts';
import { isObject, listOf } from '../protocol/json.ts';
import { portableName } from './wires/history.ts';
import type { Prompt } from './wires/wire.ts';

type Schema = Record<string, unknown>;

const PROPERTY_NAME = /^[\w.-]{1,64}$/;

/** The prompt as the provider can take it, and the way back for the calls of its response. */
export function withPlainSchemas(prompt: Prompt): { prompt: Prompt; restore: (item: ModelItem) => ModelItem } {
  const { omits = [] } = prompt;
  const aliasesByTool = new Map<string, Map<string, string>>();
  const plain = (tool: ToolSpec): ToolSpec => {
    const aliases = new Map<string, string>();
    const parameters = withAliases(flattened(tool.parameters), aliases) as Schema;
    if (aliases.size) aliasesByTool.set(tool.name, aliases);
    return { ...tool, parameters };
  };
  const offered = prompt.tools.filter(({ name }) => !omits.includes(`tool ${name}`));
  const tools = omits.includes('complex schemas') ? offered.map(plain) : offered;

  const respelled = <Item extends PromptItem>(item: Item, isBack: boolean): Item => {
    const aliases = item.type === 'call' && aliasesByTool.get(item.tool);
    const input = aliases && parseJsonObject(item.arguments);
    if (!input) return item;
    const names = isBack ? new Map(Array.from(aliases, ([name, alias]) => [alias, name])) : aliases;
    return { ...item, arguments: JSON.stringify(renamed(input, names)) };
  };
  const items = aliasesByTool.size ? prompt.items.map((item) => respelled(item, false)) : prompt.items;
  return { prompt: { ...prompt, tools, items }, restore: (item) => respelled(item, true) };
}

/** One object with the properties of all branches. The tool itself still checks what this no longer says. */
function flattened(schema: Schema, root = schema, depth = 0): Schema {
  const { anyOf, oneOf, allOf, $ref, not, ...rest } = schema;
  if (![anyOf, oneOf, allOf, $ref, not].some(Boolean)) return schema;
  const branches = (list: unknown[]) =>
    depth > 8 ? [] : list.filter(isObject).map((branch) => flattened(branch, root, depth + 1));
  const always = [rest, ...branches([...listOf(allOf), resolve(root, $ref)])];
  const either = branches([...listOf(anyOf), ...listOf(oneOf)]);

  const choices = new Map<string, unknown[]>();
  for (const { properties } of [...always, ...either]) {
    for (const [name, property] of Object.entries(isObject(properties) ? properties : {})) {
      const known = choices.get(name) ?? [];
      if (!known.some((other) => JSON.stringify(other) === JSON.stringify(property))) known.push(property);
      choices.set(name, known);
    }
  }
  const needs = either.map(({ required }) => listOf(required));
  const inAll = needs[0]?.filter((name) => needs.every((names) => names.includes(name))) ?? [];
  const required = [...new Set([...always.flatMap((branch) => listOf(branch.required)), ...inAll])];
  const alternatives = needs.every((names) => names.length > inAll.length) && needs.map((names) => names.join(' and '));
  const hint = alternatives && alternatives.length > 1 && `Give ${alternatives.join(', or ')}.`;
  const description = [rest.description, hint].filter((text) => typeof text === 'string').join(' ');
  return {
    ...rest,
    type: 'object',
    properties: Object.fromEntries(
      Array.from(choices, ([name, known]) => [name, known.length > 1 ? { anyOf: known } : known[0]]),
    ),
    ...(required.length > 0 && { required }),
    ...(description && { description }),
  };
}

function resolve(root: Schema, reference: unknown): unknown {
  if (typeof reference !== 'string' || !reference.startsWith('#/')) return undefined;
  const steps = reference.slice(2).split('/');
  return steps.reduce<unknown>((node, step) => (isObject(node) ? node[step] : undefined), root);
}

/** Renames odd properties at any depth, and notes each new name in `aliases`. */
function withAliases(node: unknown, aliases: Map<string, string>): unknown {
  if (Array.isArray(node)) return node.map((child) => withAliases(child, aliases));
  if (!isObject(node)) return node;
  const aliasOf = (name: unknown) => {
    if (typeof name !== 'string' || PROPERTY_NAME.test(name)) return name;
    aliases.set(name, portableName(name, 64));
    return aliases.get(name);
  };
  const rewrite = (keyword: string, value: unknown) => {
    if (keyword === 'required' && Array.isArray(value)) return value.map(aliasOf);
    if (keyword !== 'properties' || !isObject(value)) return withAliases(value, aliases);
    return Object.fromEntries(
      Object.entries(value).map(([name, child]) => [aliasOf(name), withAliases(child, aliases)]),
    );
  };
  return Object.fromEntries(Object.entries(node).map(([keyword, value]) => [keyword, rewrite(keyword, value)]));
}

function renamed(value: unknown, names: Map<string, string>): unknown {
  if (Array.isArray(value)) return value.map((child) => renamed(child, names));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [names.get(key) ?? key, renamed(child, names)]),
  );
}
