import { z } from 'zod';
import { CodexEvents } from '../../cli/exec/events.ts';
import { callTool, exec, patch, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const editToolsOf = ({ body }) => body.tools.map(({ name }) => name).filter((name) => /_file|patch/.test(name));
const outcomes = (turn) => Object.fromEntries(turn.all('ToolCallEnd').map(({ callId, outcome }) => [callId, outcome]));

test('all four are accepted whichever is offered, and another model brings its own tools', async () => {
  const calls = [
    callTool('write', 'write_file', { file_path: 'f', content: 'one\n' }),
    callTool('edit', 'edit_file', { file_path: 'f', old_str: 'one', new_str: 'two' }),
    callTool('read', 'read_file', { file_path: 'f' }),
  ];
  const lab = await Lab.start([reply(...calls), done, reply(patch('patch', '*** Add File: g', '+x')), done]);
  const first = await lab.run({ model: 'gpt-5' });
  expect([first.end('read').output, first.last.changedFiles]).toEqual(['1\ttwo', ['f']]);
  expect(first.all('ToolCallBegin').map(({ summary, input }) => [summary, input.path])).toEqual(
    Array(3).fill(['f', 'f']),
  );
  expect(JSON.stringify(lab.requests[1].body.input)).toContain('file_path');
  const codex = new CodexEvents();
  const items = first.events
    .flatMap((event) => codex.linesOf(event))
    .filter(({ item }) => item?.type === 'file_change');
  expect(items.map(({ item }) => item.changes)).toEqual(
    ['add', 'update'].map((kind) => [{ path: lab.file('f'), kind }]),
  );

  const second = await lab.run({ resume: first.id, model: 'claude-sonnet-4-5' });
  expect(second.last.changedFiles).toEqual(['g']);
  const [gpt, , claude] = lab.requests;
  expect([gpt, claude].map(editToolsOf)).toEqual([['apply_patch'], ['read_file', 'edit_file', 'write_file']]);
  expect(gpt.body.tools.filter(({ type }) => type === 'custom').map(({ name }) => name)).toEqual(['apply_patch']);
  expect(gpt.body.instructions).not.toMatch(/_file/);
  expect(claude.body.instructions).not.toMatch(/apply_patch/);
});

test('a custom tool keeps its name, and a thread gets a new list when such a tool comes or goes', async () => {
  const lab = await Lab.start([done, reply(callTool('c1', 'write_file', { id: '7' })), done]);
  const first = await lab.run();
  await lab.worker.drain();
  const input = z.object({ id: z.int() });
  await lab.startWorker({
    customTools: [{ name: 'write_file', description: 'Mine.', input, run: ({ id }) => id + 1 }],
  });
  expect((await lab.run({ resume: first.id })).end('c1').output).toBe('8');
  expect(editToolsOf(lab.requests[1])).toEqual(['apply_patch', 'write_file']);
});

test('rules and hooks see through an alias, and a hook on apply_patch guards every edit', async () => {
  const seen = [];
  const guard = ({ tool_name, tool_input }) => {
    seen.push([tool_name, tool_input]);
    return tool_input.input?.includes('locked') ? { decision: 'block', reason: 'No.' } : undefined;
  };
  const calls = [
    callTool('push', 'exec_command', { command: ['git', 'push'], timeout_ms: 0 }),
    callTool('locked', 'write_file', { file_path: 'locked', content: 'x\n' }),
  ];
  const hookFunctions = { PreToolUse: [{ matcher: 'exec_command|apply_patch', run: guard }] };
  const lab = await Lab.start([reply(...calls), done], { approval: { deny: ['git push'] }, hookFunctions });
  const turn = await lab.run();
  expect([outcomes(turn), lab.read('locked')]).toEqual([{ push: 'rejected', locked: 'blocked' }, undefined]);
  expect(turn.end('push').output).toContain('forbids');
  expect(seen).toEqual([
    ['exec_command', { cmd: 'git push' }],
    ['apply_patch', { input: '*** Begin Patch\n*** Add File: locked\n+x\n*** End Patch' }],
  ]);
});

test.each(['gpt-5', 'claude-sonnet-4-5'])(
  'an unknown tool tells %s of no tool that it was not offered',
  async (model) => {
    const lab = await Lab.start([reply(callTool('c1', 'no_such_tool', {})), done]);
    const [, list] = (await lab.run({ model })).end('c1').output.split('The tools are: ');
    const named = list.match(/\w+_\w+/g);
    expect(named).toContain('exec_command');
    expect(lab.requests[0].body.tools.map(({ name }) => name)).toEqual(expect.arrayContaining(named));
  },
);

test('a read needs no approval, and a denied write is escalated once', async () => {
  const calls = [
    callTool('read', 'read_file', { path: 'f' }),
    callTool('write', 'write_file', { file: '../outside/g', content: 'x' }),
  ];
  const lab = await Lab.start([reply(...calls), done], { worker: { max_sandbox: 'danger-full-access' } });
  lab.write('f', 'x');
  const turn = await lab.begin({ approval: 'always' });
  for (const [index, type] of ['run', 'unsandboxed'].entries()) {
    const request = await until('a request', () => turn.all('ApprovalRequested')[index]);
    expect(request).toMatchObject({
      callId: 'write',
      grant: { type },
      summary: '../outside/g',
      input: { path: '../outside/g' },
    });
    expect(lab.read('../outside/g')).toBeUndefined();
    await lab.client.get(turn.id).approve(request.approvalId);
  }
  expect([outcomes(await turn.ended), lab.read('../outside/g')]).toEqual([
    { read: 'completed', write: 'completed' },
    'x',
  ]);
});

describe('a call that keeps failing in the same way', () => {
  const steps = (count, callsOf) => Array.from({ length: count }, (_, step) => reply(...callsOf(step)));

  test('is pointed out at three, and ends the turn at max_repeats, whatever its ids and times', async () => {
    const cmd = 'echo "$(date -Ins) pid=$$ request $(cat /proc/sys/kernel/random/uuid) took 1.$RANDOM s"; exit 1';
    const failing = steps(4, (step) => [exec(`c${step}`, cmd), callTool(`r${step}`, 'no_such_tool', { step })]);
    const lab = await Lab.start([...failing, reply(exec('again', cmd)), done], { max_repeats: 4 });
    const turn = await lab.run();
    expect(turn.last.error).toMatchObject({ code: 'SessionBudgetExceeded', budget: 'repeats' });
    expect(lab.requests.map(({ text }) => text.includes('<repeated_call>'))).toEqual([false, false, false, true]);
    expect((await lab.run({ resume: turn.id })).last.error).toBeNull();
  });

  test('counts when it is rejected, but not across a success or with another output', async () => {
    const rejected = (id) => reply(callTool(id, 'exec_command', {}));
    const progress = steps(2, (step) => [exec(`p${step}`, 'echo x >> n; echo $(wc -l < n) failed; exit 1')]);
    const script = [
      rejected('a'),
      reply(exec('ok', 'true')),
      rejected('b'),
      ...progress,
      rejected('c'),
      rejected('d'),
      done,
    ];
    const lab = await Lab.start(script, { max_repeats: 2 });
    expect([(await lab.run()).last.error?.budget, lab.requests.length]).toEqual(['repeats', 7]);
  });
});
