import { parseOperands } from '../../../cli/commands/exec.ts';
import { settingsFrom } from '../../../cli/exec/settings.ts';
import { callTool, exec, fault, reply, say } from '../../../testing/index.ts';
import { Shell } from '../../support/cli.ts';
import { ClusterShell } from '../../support/cluster-shell.ts';

test('it is read-only and prints the answer; resume --last follows a session, and a failure exits 1', async () => {
  const sessionId = (request) => Number(/session ID (\d+)/.exec(request.outputOf('c2'))[1]);
  const shell = await Shell.create([
    reply(exec('c1', 'echo x > made')),
    reply(say('Done.')),
    reply(exec('c2', 'read word; echo "got $word"', { tty: true, yield_time_ms: 250 })),
    (request) =>
      reply(callTool('c3', 'write_stdin', { session_id: sessionId(request), chars: 'it\n', yield_time_ms: 20_000 })),
    fault.status(400, { message: 'No good.' }),
  ]);
  const first = await shell.pawl(['exec', '-o', '../answer', 'Do the task.']).exit(0);
  expect([first.stdout, shell.read('../answer'), shell.read('made')]).toEqual(['Done.\n', 'Done.', undefined]);

  const second = await shell.pawl(['exec', '-o', '../answer', 'resume', '--last', '--json', 'Go on.']).exit(1);
  expect(second.events.map(({ type }) => type).join(' ')).toBe(
    'thread.started turn.started item.started item.updated item.completed error turn.failed',
  );
  expect(second.all('item.completed')[0].item).toMatchObject({
    id: second.all('item.started')[0].item.id,
    aggregated_output: expect.stringContaining('got it'),
    exit_code: 0,
    status: 'completed',
  });
  expect(second.last.error.message).toContain('No good.');
  expect(shell.requests[2].text).toMatch(/Do the task[^]*Go on/);
  expect(shell.read('../answer')).toBe('');
});

test.each([
  [['--profile', 'ci'], '--profile'],
  [['resume', '--last'], '--last: there is no thread'],
  [['-o', 'missing/answer'], '--output-last-message missing/answer'],
  [['-c', 'openai_base_url=http://127.0.0.1:1'], 'openai_base_url: only in local mode'],
])('on a cluster, %j is refused by name with exit 1', async (args, named) => {
  const shell = await ClusterShell.create();
  const run = await shell.pawl(['exec', '--json', ...args, 'Do the task.']).exit(1);
  expect([run.stdout, run.stderr]).toEqual(['', expect.stringContaining(named)]);
});

test.each([
  [{ config: ['features.x=true'] }, 'features.x'],
  [{ config: ['pawl.toml'] }, 'KEY=VALUE'],
  [{ config: ['web_search="live"'] }, 'web_search'],
  [{ config: ['model_reasoning_effort="ultra"'] }, 'model_reasoning_effort'],
  [{ config: ['sandbox_workspace_write.network_access=true'], sandbox: 'workspace-write' }, 'network_access'],
  [{ addDir: ['.'] }, '--add-dir: needs'],
  [{ addDir: ['missing'], sandbox: 'workspace-write' }, '--add-dir missing'],
])('%j is refused by name', (flags, named) => {
  expect(() => settingsFrom(flags, {})).toThrow(named);
});

test('a value may be TOML or bare text, the last one counts, and a flag wins', () => {
  const config = ['model=a', 'model = "b"', 'approval_policy=untrusted', 'sandbox_mode=danger-full-access'];
  const { options } = settingsFrom({ config, sandbox: 'read-only' }, {});
  expect(options).toEqual({ model: 'b', approval: 'always', sandbox: 'read-only' });
});

test.each([
  [['resume'], {}, 'resume needs'],
  [['review'], {}, 'review'],
  [['two', 'words'], {}, 'more than one prompt'],
  [[], { last: true }, '--last needs resume'],
])('the operands %j with %j are refused', (operands, flags, cause) => {
  expect(() => parseOperands(operands, flags)).toThrow(cause);
});
