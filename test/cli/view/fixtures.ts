import xterm from '@xterm/headless';
import { createView } from '../../../cli/view/index.ts';
import { noUsage } from '../../../protocol/events.ts';

export const START = Date.parse('2030-01-01T00:00:00Z');

export const stamped = (body, ms = 0) => ({
  threadId: 't',
  turnId: 'fix-1',
  at: new Date(START + ms).toISOString(),
  ...body,
});

export const started = { type: 'TurnStarted', model: 'm1', sandbox: 'read-only', workspace: { path: '/repo' } };
export const message = (text) => ({ type: 'AgentMessage', text });
export const delta = (text) => ({ type: 'AgentMessageDelta', text });
export const begin = (callId, summary) => ({ type: 'ToolCallBegin', callId, tool: 'exec_command', input: {}, summary });

export const end = (callId, exitCode, printed, fields = {}) => ({
  type: 'ToolCallEnd',
  callId,
  tool: 'exec_command',
  outcome: exitCode === 0 ? 'completed' : 'failed',
  success: exitCode === 0,
  executed: true,
  exitCode,
  durationMs: 1200,
  output: `Wall time: 1.2 seconds\nProcess exited with code ${exitCode}\nOutput:\n${printed}`,
  ...fields,
});

export const retry = (delayMs, cause = 'reset') => ({
  type: 'StreamError',
  attempt: 1,
  maxRetries: 5,
  delayMs,
  error: { message: cause },
});

export const complete = (fields = {}) => ({
  type: 'TurnComplete',
  lastAgentMessage: null,
  usage: noUsage,
  changedFiles: [],
  error: null,
  ...fields,
});

export function sink(fields = {}) {
  const stream = { text: '', write: (chunk) => void (stream.text += chunk), ...fields };
  return stream;
}

/** Shows a whole turn, and returns what each stream got. */
export function show(bodies, { json = false, env = {}, stdout = sink(), stderr = sink() } = {}) {
  const view = createView({ json, stdout, stderr, env });
  for (const body of bodies) view.event(stamped(body));
  view.close();
  return { stdout: stdout.text, stderr: stderr.text };
}

/** A view with both streams on one emulated terminal. */
export function onTerminal(columns = 60, rows = 12) {
  const terminal = new xterm.Terminal({ cols: columns, rows, convertEol: true, allowProposedApi: true });
  const stream = sink({ isTTY: true, columns, rows });
  const view = createView({ json: false, stdout: stream, stderr: stream, env: {} });
  const flush = async () => {
    await new Promise((resolve) => terminal.write(stream.text, resolve));
    stream.text = '';
  };
  return {
    view,
    send: (...bodies) => bodies.forEach((body) => view.event(stamped(body))),
    async resize(width) {
      await flush();
      terminal.resize((stream.columns = width), rows);
    },
    /** The screen and its scrollback. */
    async text() {
      await flush();
      const { active } = terminal.buffer;
      const lines = Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString(true));
      return lines.join('\n').trimEnd();
    },
  };
}
