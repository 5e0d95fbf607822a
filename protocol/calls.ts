import type { ToolCall } from './items.ts';
import { oneLine } from './text.ts';

type Call = Pick<ToolCall, 'tool' | 'payload' | 'arguments'>;

const SUMMARY_BYTES = 120;

/** Above any real schema. JSON.stringify overflows the stack on far deeper values than this. */
const MAX_JSON_DEPTH = 128;

export function isTooDeep(value: unknown, depth = MAX_JSON_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((field) => isTooDeep(field, depth - 1));
}

/** The object that `text` spells, or undefined. */
export function parseJsonObject(text: string): Record<string, unknown> | undefined {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return undefined;
  }
  const isObject = typeof value === 'object' && value !== null && !Array.isArray(value);
  return isObject && !isTooDeep(value) ? (value as Record<string, unknown>) : undefined;
}

/** A call's arguments as an object, or undefined where they are not one. Models send none at all as ''. */
export function inputOf(call: Call): Record<string, unknown> | undefined {
  return call.payload === 'freeform' ? { input: call.arguments } : parseJsonObject(call.arguments.trim() || '{}');
}

/** What a call acts on, in one line: its command, or the files of its patch. */
export function summaryOf(call: Call): string {
  const { cmd, input, message } = inputOf(call) ?? {};
  if (call.tool === 'spawn_agent' && typeof message === 'string') return oneLine(message, SUMMARY_BYTES);
  if (typeof cmd === 'string') return oneLine(cmd, SUMMARY_BYTES);
  if (call.tool !== 'apply_patch' || typeof input !== 'string') return oneLine(call.arguments, SUMMARY_BYTES);
  const files = Array.from(input.matchAll(/^\*\*\* (?:Add|Delete|Update) File: (.+)$/gm), ([, file]) => file);
  return oneLine(files.join(', '), SUMMARY_BYTES);
}
