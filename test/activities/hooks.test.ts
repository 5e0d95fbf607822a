import { exec, patch, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { KEY, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const mark = (id) => exec(id, `echo ${id} >> marks; echo real-output`);
const rewrite = (updatedInput) => ({ hookSpecificOutput: { updatedInput } });
const print = (answer) => `echo '${JSON.stringify(answer)}'`;
const never = () => new Promise(() => {});
const crash = () => {
  throw new Error('out of order');
};

/** One hook that behaves differently for each call id. A string is a command. */
function hookByCall(event, behaviours) {
  const entries = Object.entries(behaviours);
  const cases = entries.map(([id, command]) => `*'"tool_use_id":"${id}"'*) ${String(command)};;`);
  return typeof entries[0][1] === 'string'
    ? { hooks: { [event]: [{ command: `case "$(cat)" in ${cases.join(' ')} esac` }] } }
    : { hookFunctions: { [event]: [{ run: (input) => behaviours[input.tool_use_id]?.(input) }] } };
}

const denial = { hookSpecificOutput: { permissionDecision: 'deny', permissionDecisionReason: 'not that' } };
const misplaced = { permissionDecision: 'deny' };

test.each([
  [
    'command',
    {
      blocks: 'echo not today >&2; exit 2',
      denies: print(denial),
      crashes: 'echo out of order >&2; exit 1',
      garbles: 'echo {oops',
      misplaces: print(misplaced),
      spoils: print(rewrite({ cmd: 5 })),
      passes: 'echo just chatter',
    },
  ],
  [
    'function',
    {
      blocks: () => ({ decision: 'block', reason: 'not today' }),
      denies: async () => denial,
      crashes: crash,
      garbles: () => false,
      misplaces: () => misplaced,
      spoils: () => rewrite({ cmd: 5 }),
      passes: (input) => void (input.tool_input.cmd = 'false'),
    },
  ],
])('a PreToolUse %s lets a call run only by a clean answer', async (_, behaviours) => {
  const lab = await Lab.start(
    [reply(...Object.keys(behaviours).map(mark)), done],
    hookByCall('PreToolUse', behaviours),
  );
  const turn = await lab.run();
  const reasons = {
    blocks: 'not today',
    denies: 'not that',
    crashes: 'out of order',
    garbles: 'the hook failed',
    misplaces: 'hookSpecificOutput',
  };
  for (const [id, reason] of Object.entries(reasons)) {
    expect(turn.end(id)).toMatchObject({ outcome: 'blocked', executed: false });
    expect(lab.requests[1].outputOf(id)).toContain(reason);
  }
  expect(turn.end('spoils')).toMatchObject({ outcome: 'rejected', output: expect.stringContaining('a hook rewrote') });
  expect([lab.read('marks'), turn.last.error]).toEqual(['passes\n', null]);
});

test('a hook that times out blocks, and is stopped', async () => {
  let signal;
  const lab = await Lab.start([reply(mark('c1'), patch('c2', '*** Add File: marks', '+x')), done], {
    hooks: {
      PreToolUse: [
        { matcher: '^exec', timeout_ms: 200, command: 'while :; do echo >> workspace/ticks; sleep 0.05; done' },
      ],
    },
    hookFunctions: {
      PreToolUse: [{ matcher: 'patch', timeout_ms: 50, run: (_, options) => (({ signal } = options), never()) }],
    },
  });
  const blocked = { outcome: 'blocked', output: expect.stringContaining('timed out') };
  expect((await lab.run()).all('ToolCallEnd')).toMatchObject([blocked, blocked]);
  expect([lab.read('marks'), signal.aborted, await lab.isTicking()]).toEqual([undefined, true, false]);
});

test('an abort stops a running hook, and its call never starts', async () => {
  const command = 'while :; do echo >> workspace/ticks; sleep 0.05; done';
  const lab = await Lab.start([reply(mark('c1'))], { hooks: { PreToolUse: [{ command }] } });
  const turn = await lab.begin();
  await until('the hook', () => lab.lines('ticks'));
  await turn.workflow.signal('abort');
  expect((await turn.ended).end('c1')).toMatchObject({ outcome: 'aborted', executed: false });
  expect([turn.last.type, lab.read('marks'), await lab.isTicking()]).toEqual(['TurnAborted', undefined, false]);
});

test('a result whose hook was stopped is withheld, and the hook is not blamed', async () => {
  const command = 'while :; do echo >> workspace/ticks; sleep 0.05; done';
  const lab = await Lab.start([reply(mark('c1'))], { hooks: { PostToolUse: [{ command }] } });
  const turn = await lab.begin();
  await until('the hook', () => lab.lines('ticks'));
  await turn.workflow.signal('abort');
  expect((await turn.ended).end('c1')).toMatchObject({ executed: true, output: expect.stringContaining('stopped') });
  expect(turn.end('c1').output).not.toMatch(/real-output|unacceptable/);
});

test('a command hook gets the call in the folder of the configuration, has no key, and need not read', async () => {
  const lines = Array.from({ length: 5000 }, () => `+${'x'.repeat(100)}`);
  const lab = await Lab.start(
    [reply(patch('big', '*** Add File: big', ...lines), mark('c1'), exec('c2', 'false')), done],
    {
      hooks: {
        PreToolUse: [{ command: 'exec <&-; sleep 0.05' }],
        PostToolUse: [{ matcher: 'exec', command: 'cat >> outside/input; env > outside/env' }],
      },
    },
  );
  const turn = await lab.run();
  expect(lab.lines('big')).toBe(5000);
  expect(JSON.parse(lab.read('../outside/input'))).toEqual({
    hook_event_name: 'PostToolUse',
    session_id: turn.id,
    turn_id: turn.id,
    cwd: lab.workspace,
    tool_name: 'exec_command',
    tool_use_id: 'c1',
    tool_input: JSON.parse(mark('c1').text),
    tool_response: { output: expect.stringContaining('real-output'), exit_code: 0 },
  });
  expect(lab.read('../outside/env')).toContain('PATH=');
  expect(lab.read('../outside/env')).not.toContain(KEY);
});

test('a rewritten call is approved as rewritten, and no hook runs twice', async () => {
  const seen = [];
  const note = (answer) => (input) => (seen.push([input.hook_event_name, input.tool_input.cmd]), answer);
  const cmd = 'echo new >> marks';
  const lab = await Lab.start([reply(mark('c1')), done], {
    hooks: { PreToolUse: [{ command: `echo >> outside/hooked; ${print(rewrite({ cmd }))}` }] },
    hookFunctions: {
      PreToolUse: [{ run: note({ hookSpecificOutput: { permissionDecision: 'ask', additionalContext: 'before' } }) }],
      PostToolUse: [{ run: note({ hookSpecificOutput: { additionalContext: 'after' } }) }],
    },
  });
  const turn = await lab.begin({ approval: 'on-request' });
  const { approvalId, input } = await until('a request', () => turn.all('ApprovalRequested')[0]);
  expect(input).toEqual({ cmd });
  await lab.client.get(turn.id).approve(approvalId);
  await turn.ended;
  expect(seen).toEqual([
    ['PreToolUse', cmd],
    ['PostToolUse', cmd],
  ]);
  expect([lab.read('marks'), lab.lines('../outside/hooked')]).toEqual(['new\n', 1]);
  expect(lab.requests[1].outputOf('c1')).toMatch(/rewritten[^]*before[^]*after/);
});

test.each([
  ['command', { c1: 'echo unacceptable-result >&2; exit 2' }],
  ['function', { c1: () => ({ decision: 'block', reason: 'unacceptable-result' }) }],
])('after a PostToolUse %s blocks, the change stands and the output is a failure', async (_, behaviours) => {
  const lab = await Lab.start([reply(mark('c1')), done], hookByCall('PostToolUse', behaviours));
  const turn = await lab.run();
  expect(turn.end('c1')).toMatchObject({ outcome: 'blocked', success: false, executed: true });
  expect([lab.read('marks'), turn.last.changedFiles, turn.last.error]).toEqual(['c1\n', ['marks'], null]);
  const output = lab.requests[1].outputOf('c1');
  expect(output).toMatch(/effects stand.*unacceptable-result/);
  expect(output).not.toContain('real-output');
  expect(output + JSON.stringify(turn.events)).not.toMatch(/roll(ed)? ?back|revert|undone|not run/i);
});

test('a Stop hook sends the model back, and fails the turn if it never relents', async () => {
  const seen = [];
  const run = (input) => (seen.push(input), seen.length === 2 ? undefined : { decision: 'block', reason: 'add tests' });
  const lab = await Lab.start(done, { hookFunctions: { Stop: [{ run }] } });
  expect((await lab.run()).last.error).toBeNull();
  expect(lab.requests[1].text).toContain('add tests');
  expect(seen).toMatchObject([
    { stop_hook_active: false, last_assistant_message: 'Done.' },
    { stop_hook_active: true },
  ]);
  expect([(await lab.run()).last.error.code, lab.requests.length]).toEqual(['CheckFailed', 6]);
});

test.each([
  [{ preToolUse: [{ run: never }] }, /preToolUse/],
  [{ PreToolUse: [{ matcher: '*', run: never }] }, /matcher.*regular expression/],
  [{ Stop: [{}] }, /run.*function/],
])('hooks that could never run are refused at start: %j', async (hookFunctions, message) => {
  await expect(Lab.start([], { hookFunctions })).rejects.toThrow(message);
});
