import path from 'node:path';
import type { EventOf } from '../../protocol/events.ts';
import { COMMAND_HEADER } from '../../protocol/text.ts';

type Status = 'in_progress' | 'completed' | 'failed';

interface FileChange {
  path: string;
  kind: 'add' | 'delete' | 'update';
}

export type CallItem = { status: Status } & (
  | { type: 'command_execution'; command: string; aggregated_output: string; exit_code: number | null }
  | { type: 'file_change'; changes: FileChange[] }
  | {
      type: 'mcp_tool_call';
      server: string;
      tool: string;
      arguments: unknown;
      result: { content: { type: 'text'; text: string }[]; structured_content: null } | null;
      error: { message: string } | null;
    }
);

export type Item =
  | CallItem
  | { type: 'agent_message' | 'reasoning'; text: string }
  | { type: 'todo_list'; items: { text: string; completed: boolean }[] }
  | { type: 'error'; message: string };

const PATCH_HEADER = /^\*\*\* (?:(Add|Delete|Update) File|Move to):(.+)$/gm;

/** An argument of a call as text. A model may have sent anything. */
export function argumentOf({ input }: EventOf<'ToolCallBegin'>, name: string): string {
  const value: unknown = typeof input === 'object' && input !== null ? Reflect.get(input, name) : undefined;
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

/** The session in which a command goes on after its call has ended. */
export const sessionOf = ({ output }: EventOf<'ToolCallEnd'>): string | undefined =>
  COMMAND_HEADER.exec(output)?.[0].match(/^Process running with session ID (\d+)/m)?.[1];

function changesOf(patch: string, folder: string): FileChange[] {
  const changes: FileChange[] = [];
  for (const [, verb, name = ''] of patch.matchAll(PATCH_HEADER)) {
    // A move has no kind of its own: the file just named goes, and this one comes.
    const moved = verb ? undefined : changes.at(-1);
    if (moved) moved.kind = 'delete';
    const file = name.trim();
    const kind = verb === 'Update' ? 'update' : verb === 'Delete' ? 'delete' : 'add';
    changes.push({ path: path.isAbsolute(file) ? file : path.join(folder, file), kind });
  }
  return changes;
}

/** Undefined for a tool that Codex has no item for. */
export function begunItem(call: EventOf<'ToolCallBegin'>, folder: string): CallItem | undefined {
  const status = 'in_progress';
  if (call.tool === 'exec_command') {
    const command = argumentOf(call, 'cmd');
    return { type: 'command_execution', command, aggregated_output: '', exit_code: null, status };
  }
  if (call.tool === 'apply_patch') {
    return { type: 'file_change', changes: changesOf(argumentOf(call, 'input'), folder), status };
  }
  const [, server, tool = ''] = /^mcp__(.+?)(?:__(.*))?$/.exec(call.tool) ?? [];
  if (!server) return undefined;
  return { type: 'mcp_tool_call', server, tool, arguments: call.input, result: null, error: null, status };
}

export function endedItem<Begun extends CallItem>(item: Begun, end: EventOf<'ToolCallEnd'>): Begun {
  const { success, output, exitCode = null } = end;
  const status = success ? 'completed' : 'failed';
  switch (item.type) {
    case 'command_execution':
      return {
        ...item,
        aggregated_output: item.aggregated_output + output.replace(COMMAND_HEADER, ''),
        exit_code: exitCode,
        status: sessionOf(end) ? 'in_progress' : exitCode ? 'failed' : status,
      };
    case 'file_change':
      return { ...item, status };
    case 'mcp_tool_call':
      return success
        ? { ...item, result: { content: [{ type: 'text', text: output }], structured_content: null }, status }
        : { ...item, error: { message: output }, status };
  }
}
