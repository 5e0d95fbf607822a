import { z } from 'zod';
import { defineTool } from '../../index.ts';
import { stopTurn } from '../../ledger/lifecycle/closing.ts';
import { callTool, exec, patch, reply, say } from '../../testing/index.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';

const done = reply(say('Done.'));

test('a setup runs first and once, and a failed check goes back to the model', async () => {
  const lab = await Lab.start([done, reply(exec('c1', 'cp prepared fixed')), done, done]);
  const turn = await lab.run({ setup: 'echo x >> prepared', check: 'test -e fixed || { echo not-$((1+1)); exit 1; }' });
  expect(turn.all('ToolCallEnd').map(({ tool, outcome }) => `${tool} ${outcome}`)).toEqual([
    'setup completed',
    'check failed',
    'exec_command completed',
    'check completed',
  ]);
  expect([turn.last.error, lab.requests[1].items.at(-1).text]).toEqual([null, expect.stringContaining('not-2')]);
  const next = await lab.run({ resume: turn.id });
  expect([next.all('ToolCallEnd').map(({ tool }) => tool), lab.lines('prepared')]).toEqual([['check'], 1]);
  await keepHistory('checked', turn.workflow);
});

test('a failed setup spends no token, and runs in the sandbox', async () => {
  const lab = await Lab.start(done);
  const turn = await lab.run({ setup: `touch ${lab.outside}/made` });
  expect([turn.last.error.kind, lab.requests.length, lab.read('../outside/made')]).toEqual([
    'SetupFailed',
    0,
    undefined,
  ]);
});

test('a setup that failed is repeated on resume, also where it once succeeded', async () => {
  const lab = await Lab.start(done);
  const setup = 'echo x >> tries; test $(wc -l < tries) != 2';
  const { id } = await lab.run({ setup });
  expect((await lab.run({ resume: id, setup })).last.error.kind).toBe('SetupFailed');
  expect([(await lab.run({ resume: id })).last.error, lab.lines('tries')]).toEqual([null, 3]);
});

test('a check that an abort stopped has not passed, also before the workflow hears of the abort', async () => {
  const lab = await Lab.start(done);
  const turn = await lab.begin({ check: LONG_COMMAND });
  await until('the check', () => lab.lines('ticks'));
  await stopTurn(lab.gateway.ledger, turn.id, 'interrupted');
  expect([(await turn.ended).last.type, await lab.isTicking()]).toEqual(['TurnAborted', false]);
});

test('a check that the rules refuse asks for no repair', async () => {
  const lab = await Lab.start(done, { approval: { deny: ['git push'] } });
  expect([(await lab.run({ check: 'git push' })).last.error.code, lab.requests.length]).toEqual(['CheckFailed', 1]);
});

test('a setup runs again after a restore', async () => {
  const lab = await Lab.start([done, reply(exec('c1', 'cat ignored')), done], { worker: { restore_after: '100ms' } });
  lab.write('.gitignore', 'ignored\n');
  lab.commit();
  const first = await lab.run({
    workspace: { git: { url: `file://${lab.workspace}` } },
    setup: 'echo built > ignored',
  });
  await lab.worker.drain();
  await lab.startWorker({ host: 'b' });
  expect((await lab.run({ resume: first.id })).end('c1').output).toContain('built');
});

test.each([
  ['a check', {}, { check: 'false' }],
  ['a Stop hook', { hooks: { Stop: [{ command: 'echo not-yet >&2; exit 2' }] } }, {}],
])('%s that keeps objecting fails the turn after three repairs', async (_, config, request) => {
  const lab = await Lab.start(done, config);
  expect([(await lab.run(request)).last.error.code, lab.requests.length]).toEqual(['CheckFailed', 4]);
});

test('a check that the time budget cuts short is no pass', async () => {
  const lab = await Lab.start(done);
  expect((await lab.run({ check: 'sleep 60', timeout: '1500ms' })).last.error.code).toBe('SessionBudgetExceeded');
});

test('after a PostToolUse block the file is still changed, the output is a failure, and nothing claims a rollback', async () => {
  const hooks = { PostToolUse: [{ matcher: 'apply_patch', command: 'echo style-violation >&2; exit 2' }] };
  const lab = await Lab.start([reply(patch('c1', '*** Add File: made', '+x')), done], { hooks });
  const turn = await lab.run();
  expect([lab.read('made'), turn.last.changedFiles]).toEqual(['x\n', ['made']]);
  expect(turn.end('c1')).toMatchObject({ outcome: 'blocked', success: false, executed: true });
  expect(lab.requests[1].outputOf('c1')).toMatch(/effects stand.*style-violation/);
  expect(lab.requests[1].text).not.toMatch(/Success|roll.?back|rolled|revert|undo/i);
});

test("a read-only tool's loss is not Fatal, and a name is taken once", async () => {
  const look = defineTool({
    name: 'look',
    description: 'Looks.',
    input: z.object({}),
    readOnly: true,
    run: () => Promise.reject(new Error('broke')),
  });
  const lab = await Lab.start([reply(callTool('c1', 'look', {})), done], { customTools: [look] });
  const turn = await lab.run({ approval: 'always' });
  expect([turn.end('c1').outcome, turn.last.error]).toEqual(['failed', null]);
  await expect(lab.startWorker({ host: 'b', customTools: [look, look] })).rejects.toThrow(/ToolCollision/);
});

test('a session ends with its turn, which says so', async () => {
  const lab = await Lab.start([
    reply(exec('c1', 'while :; do echo >> ticks; sleep 0.05; done', { yield_time_ms: 300 })),
    done,
  ]);
  const turn = await lab.run();
  expect([turn.all('Warning').map(({ message }) => message), await lab.isTicking()]).toEqual([
    [expect.stringContaining('still running')],
    false,
  ]);
});
