import { inputOf, summaryOf, type ToolCall, type ToolSpec } from '../../protocol/items.ts';
import { oneLine } from '../../protocol/text.ts';
import type { CallPreview } from '../../protocol/workflow.ts';
import { patchInCommand } from '../../tools/index.ts';

export function previewOf(call: ToolCall, tools: ToolSpec[]): CallPreview {
  const { cmd } = inputOf(call) ?? {};
  const isPatch = call.tool === 'exec_command' && typeof cmd === 'string' && patchInCommand(cmd);
  const overlaps = !isPatch && call.payload === 'function' && tools.find(({ name }) => name === call.tool)?.overlaps;
  return { summary: `${oneLine(call.tool, 64)}: ${summaryOf(call)}`, ...(!overlaps && { alone: true }) };
}
