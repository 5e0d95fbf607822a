import { inputOf, type ToolCall } from './items.ts';
import { oneLine } from './text.ts';

const SUMMARY_BYTES = 120;
const FILE_TOOLS = new Set(['read_file', 'edit_file', 'write_file']);

/** What a call acts on, in one line: its command, its task, or its files. */
export function summaryOf(call: Pick<ToolCall, 'tool' | 'payload' | 'arguments'>): string {
  const { cmd, input, message, path } = inputOf(call) ?? {};
  // A stray `cmd` must not hide from a reviewer which files an edit changes.
  if (FILE_TOOLS.has(call.tool) && typeof path === 'string') return oneLine(path, SUMMARY_BYTES);
  if (call.tool === 'apply_patch' && typeof input === 'string') {
    const files = Array.from(input.matchAll(/^\*\*\* (?:Add|Delete|Update) File: (.+)$/gm), ([, file]) => file);
    return oneLine(files.join(', '), SUMMARY_BYTES);
  }
  if (call.tool === 'spawn_agent' && typeof message === 'string') return oneLine(message, SUMMARY_BYTES);
  return oneLine(typeof cmd === 'string' ? cmd : call.arguments, SUMMARY_BYTES);
}
