import { fileURLToPath } from 'node:url';
import { Codex } from '@openai/codex-sdk';
import { callTool, exec, patch, reply, say, think } from '../../../testing/index.ts';
import { PAWL, Shell } from '../../support/cli.ts';
import { LONG_COMMAND, until } from '../../support/scratch.ts';

const API_KEY = 'sk-codex-7d41b09e55aa';

const codexFor = (shell) =>
  new Codex({ codexPathOverride: PAWL, env: shell.env, baseUrl: shell.model.url, apiKey: API_KEY });

test('the SDK runs a turn, and resumes it with an output schema', async () => {
  const plan = (id, status) => callTool(id, 'update_plan', { plan: [{ step: 'Look', status }] });
  const shell = await Shell.create([
    reply(
      think('Hm.'),
      plan('p1', 'in_progress'),
      exec('c1', 'echo x > ../outside/added; echo "key=$CODEX_API_KEY"; exit 3'),
      patch('c2', '*** Add File: a.txt', '+a', '*** Update File: old.txt', '*** Move to: new.txt'),
      callTool('m1', 'mcp__notes__record', { text: 'hi' }),
      callTool('m2', 'mcp__notes__fail', {}),
      plan('p2', 'completed'),
    ),
    reply(say('Done.')),
    reply(say('{"ok":true}')),
  ]);
  const server = fileURLToPath(new URL('../../activities/mcp/server.js', import.meta.url));
  shell.configure({ mcp_servers: { notes: { command: process.execPath, args: [server, 'stdio', 'journal'] } } });
  shell.write('old.txt', 'old\n');
  const options = {
    workingDirectory: shell.workspace,
    sandboxMode: 'workspace-write',
    additionalDirectories: [shell.outside],
    skipGitRepoCheck: true,
    model: 'chosen',
    modelReasoningEffort: 'high',
    approvalPolicy: 'never',
    networkAccessEnabled: false,
    webSearchEnabled: false,
  };
  const thread = codexFor(shell).startThread(options);
  const turn = await thread.run('Do the task.');
  expect(turn.items).toMatchObject([
    { type: 'reasoning', text: 'Hm.' },
    { type: 'command_execution', aggregated_output: 'key=\n', exit_code: 3, status: 'failed' },
    {
      type: 'file_change',
      status: 'completed',
      changes: [
        { path: shell.file('a.txt'), kind: 'add' },
        { path: shell.file('old.txt'), kind: 'delete' },
        { path: shell.file('new.txt'), kind: 'add' },
      ],
    },
    {
      type: 'mcp_tool_call',
      server: 'notes',
      tool: 'record',
      arguments: { text: 'hi' },
      result: { content: [{ type: 'text', text: '["record",{"text":"hi"}]' }] },
    },
    { type: 'mcp_tool_call', status: 'failed', error: { message: expect.stringContaining('no such note') } },
    { type: 'agent_message', text: 'Done.' },
    { type: 'todo_list', items: [{ text: 'Look', completed: true }] },
  ]);
  expect(turn.usage.input_tokens).toBeGreaterThan(0);
  expect(shell.read('../outside/added')).toBe('x\n');
  expect(shell.requests[0].headers.authorization).toBe(`Bearer ${API_KEY}`);
  expect(shell.requests[0].body).toMatchObject({ model: 'chosen', reasoning: { effort: 'high' } });

  const outputSchema = {
    type: 'object',
    properties: { ok: { type: 'boolean' } },
    required: ['ok'],
    additionalProperties: false,
  };
  const resumed = codexFor(shell).resumeThread(thread.id, options);
  const second = await resumed.run('Did it work?', { outputSchema });
  expect([resumed.id, second.finalResponse]).toEqual([thread.id, '{"ok":true}']);
  expect(shell.requests[2].text).toMatch(/Do the task[^]*Did it work/);
  expect(shell.requests[2].body.text.format.schema).toEqual(outputSchema);
});

test("the SDK's abort ends the turn, with nothing left running", async () => {
  const shell = await Shell.create([reply(exec('c1', LONG_COMMAND))]);
  const thread = codexFor(shell).startThread({ workingDirectory: shell.workspace, sandboxMode: 'workspace-write' });
  const stop = new AbortController();
  const running = thread.run('Do the task.', { signal: stop.signal });
  await until('the command', () => shell.lines('ticks'));
  stop.abort();
  await expect(running).rejects.toThrow(/aborted/);
  await until('the end of every process', () => !shell.processes().length);
  expect(await shell.isTicking()).toBe(false);
  const status = await shell.pawl(['status', thread.id, '--json']).exited;
  expect(JSON.parse(status.stdout).status).toBe('aborted');
});
