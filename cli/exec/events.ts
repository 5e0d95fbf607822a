import path from 'node:path';
import { isClone, type Envelope, type EventOf, type TurnEvent } from '../../protocol/events.ts';
import { COMMAND_HEADER, pawlCommand } from '../../protocol/text.ts';

type Numbered<Kind extends Item = Item> = Kind & { id: string };

type ExecLine =
  | { type: 'thread.started'; thread_id: string }
  | { type: 'turn.started' }
  | { type: `item.${'started' | 'updated' | 'completed'}`; item: Numbered }
  | { type: 'turn.completed'; usage: Record<`${string}_tokens`, number> }
  | { type: 'turn.failed'; error: { message: string } }
  | { type: 'error'; message: string };

/** Turns the events of one turn into the lines of `codex exec --json`. */
export class CodexEvents {
  #count = 0;
  #folder = '';
  #plan: Numbered | undefined;
  /** Items that have started and not completed, by their id. */
  readonly #open = new Map<string, Numbered<CallItem>>();
  /** The item that each call, and each session of a command, reports to. */
  readonly #itemOfCall = new Map<string, string | undefined>();
  readonly #itemOfSession = new Map<string, string>();

  linesOf(event: TurnEvent): ExecLine[] {
    switch (event.type) {
      case 'TurnStarted':
        if (!isClone(event.workspace)) this.#folder = event.workspace.path;
        return [{ type: 'thread.started', thread_id: event.threadId }, { type: 'turn.started' }];
      case 'AgentMessage':
        return this.#whole({ type: 'agent_message', text: event.text });
      case 'Reasoning':
        return this.#whole({ type: 'reasoning', text: event.text });
      case 'Warning':
      case 'StreamError':
        return this.#whole({ type: 'error', message: event.message });
      case 'ApprovalRequested': {
        const message = `Waiting for approval of ${event.summary}. To allow it: ${pawlCommand('approve', event.turnId, event.approvalId)}`;
        return event.reviewer === 'user' ? this.#whole({ type: 'error', message }) : [];
      }
      case 'PlanUpdated':
        return this.#planned(event);
      case 'ToolCallBegin':
        return this.#begun(event);
      case 'ToolCallEnd':
        return this.#ended(event);
      case 'TurnComplete':
      case 'TurnAborted':
        return [...this.#leftOpen(), ...lastLines(event)];
      default:
        return [];
    }
  }

  #numbered<Kind extends Item>(item: Kind): Numbered<Kind> {
    return { id: `item_${this.#count++}`, ...item };
  }

  #whole(item: Item): ExecLine[] {
    return [{ type: 'item.completed', item: this.#numbered(item) }];
  }

  #planned({ plan }: EventOf<'PlanUpdated'>): ExecLine[] {
    const items = plan.map(({ step, status }) => ({ text: step, completed: status === 'completed' }));
    const earlier = this.#plan;
    const list: Item = { type: 'todo_list', items };
    this.#plan = earlier ? { id: earlier.id, ...list } : this.#numbered(list);
    return [{ type: earlier ? 'item.updated' : 'item.started', item: this.#plan }];
  }

  #begun(call: EventOf<'ToolCallBegin'>): ExecLine[] {
    if (call.tool === 'write_stdin') {
      this.#itemOfCall.set(call.callId, this.#itemOfSession.get(argumentOf(call, 'session_id')));
    }
    const begun = begunItem(call, this.#folder);
    if (!begun) return [];
    const item = this.#numbered(begun);
    this.#open.set(item.id, item);
    this.#itemOfCall.set(call.callId, item.id);
    // A file change has no status for being under way.
    return item.type === 'file_change' ? [] : [{ type: 'item.started', item }];
  }

  #ended(end: EventOf<'ToolCallEnd'>): ExecLine[] {
    const begun = this.#open.get(this.#itemOfCall.get(end.callId) ?? '');
    // Input that was refused says nothing about the command that it was meant for.
    if (!begun || (end.tool === 'write_stdin' && !end.executed)) return [];
    const item = endedItem(begun, end);
    const session = item.type === 'command_execution' && sessionOf(end);
    if (session) {
      this.#itemOfSession.set(session, item.id);
      this.#open.set(item.id, item);
    } else this.#open.delete(item.id);
    return [{ type: session ? 'item.updated' : 'item.completed', item }];
  }

  /** The end of the turn stops the commands that still run, and settles the plan. */
  #leftOpen(): ExecLine[] {
    const stopped = Array.from(this.#open.values(), (item): Numbered => ({ ...item, status: 'failed' }));
    return [...stopped, ...(this.#plan ? [this.#plan] : [])].map((item) => ({ type: 'item.completed', item }));
  }
}

function failureOf(envelope: Envelope): string | undefined {
  if (envelope.type === 'TurnAborted') return `The turn was aborted (${envelope.reason}).`;
  return envelope.error ? `${envelope.error.code}: ${envelope.error.message}` : undefined;
}

function lastLines(envelope: Envelope): ExecLine[] {
  const message = failureOf(envelope);
  if (message) {
    return [
      { type: 'error', message },
      { type: 'turn.failed', error: { message } },
    ];
  }
  const { inputTokens, cachedInputTokens, cacheWriteTokens = 0, outputTokens, reasoningTokens } = envelope.usage;
  const usage = {
    input_tokens: inputTokens,
    cached_input_tokens: cachedInputTokens,
    cache_write_input_tokens: cacheWriteTokens,
    output_tokens: outputTokens,
    reasoning_output_tokens: reasoningTokens,
  };
  return [{ type: 'turn.completed', usage }];
}

type Status = 'in_progress' | 'completed' | 'failed';

interface FileChange {
  path: string;
  kind: 'add' | 'delete' | 'update';
}

type CallItem = { status: Status } & (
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

type Item =
  | CallItem
  | { type: 'agent_message' | 'reasoning'; text: string }
  | { type: 'todo_list'; items: { text: string; completed: boolean }[] }
  | { type: 'error'; message: string };

const PATCH_HEADER = /^\*\*\* (?:(Add|Delete|Update) File|Move to):(.+)$/gm;

/** An argument of a call as text. A model may have sent anything. */
function argumentOf({ input }: EventOf<'ToolCallBegin'>, name: string): string {
  const value: unknown = typeof input === 'object' && input !== null ? Reflect.get(input, name) : undefined;
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

/** The session in which a command goes on after its call has ended. */
const sessionOf = ({ output }: EventOf<'ToolCallEnd'>): string | undefined =>
  COMMAND_HEADER.exec(output)?.[0].match(/^Process running with session ID (\d+)/m)?.[1];

const inFolder = (folder: string, file: string) => (path.isAbsolute(file) ? file : path.join(folder, file));

function changesOf(patch: string, folder: string): FileChange[] {
  const changes: FileChange[] = [];
  for (const [, verb, name = ''] of patch.matchAll(PATCH_HEADER)) {
    // A move has no kind of its own: the file just named goes, and this one comes.
    const moved = verb ? undefined : changes.at(-1);
    if (moved) moved.kind = 'delete';
    const file = name.trim();
    const kind = verb === 'Update' ? 'update' : verb === 'Delete' ? 'delete' : 'add';
    changes.push({ path: inFolder(folder, file), kind });
  }
  return changes;
}

/** Undefined for a tool that Codex has no item for. */
function begunItem(call: EventOf<'ToolCallBegin'>, folder: string): CallItem | undefined {
  const status = 'in_progress';
  if (call.tool === 'exec_command') {
    const command = argumentOf(call, 'cmd');
    return { type: 'command_execution', command, aggregated_output: '', exit_code: null, status };
  }
  if (call.tool === 'apply_patch') {
    return { type: 'file_change', changes: changesOf(argumentOf(call, 'input'), folder), status };
  }
  const file = argumentOf(call, 'path');
  if (file && (call.tool === 'edit_file' || call.tool === 'write_file')) {
    return { type: 'file_change', changes: [{ path: inFolder(folder, file), kind: 'update' }], status };
  }
  const [, server, tool = ''] = /^mcp__(.+?)(?:__(.*))?$/.exec(call.tool) ?? [];
  if (!server) return undefined;
  return { type: 'mcp_tool_call', server, tool, arguments: call.input, result: null, error: null, status };
}

function endedItem<Begun extends CallItem>(item: Begun, end: EventOf<'ToolCallEnd'>): Begun {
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
    case 'file_change': {
      // Only its output tells whether write_file made the file.
      const isNew = end.tool === 'write_file' && /^Success\..*\nA /m.test(output);
      return { ...item, changes: item.changes.map((change) => (isNew ? { ...change, kind: 'add' } : change)), status };
    }
    case 'mcp_tool_call':
      return success
        ? { ...item, result: { content: [{ type: 'text', text: output }], structured_content: null }, status }
        : { ...item, error: { message: output }, status };
  }
}
