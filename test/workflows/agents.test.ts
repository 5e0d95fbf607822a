import { stopTurn } from '../../ledger/lifecycle/closing.ts';
import { callTool, exec, reply, say, withUsage } from '../../testing/index.ts';
import { callFreeform, pause } from '../../testing/replies.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const spawn = (id, message, thread_id) => callTool(id, 'spawn_agent', { message, thread_id });

test('a sub-agent works in the same workspace with the same rights, is charged to its parent, and can be continued', async () => {
  const goOn = (request) =>
    reply(spawn('c2', 'Again.', /thread_id: (\S+)/.exec(request.outputOf('c1'))[1]), spawn('c3', 'Hi.', 'nobody'));
  const work = () => reply(exec('k1', `echo x > made; touch ${lab.outside}/escaped`));
  const steps = [
    reply(spawn('c1', 'Make it.')),
    work,
    reply(say('first answer')),
    goOn,
    reply(say('second answer')),
    done,
  ];
  const script = steps.map(
    (step) => async (request) =>
      withUsage(typeof step === 'function' ? step(request) : step, { inputTokens: 10, outputTokens: 1 }),
  );
  const lab = await Lab.start(script, { worker: { max_active_turns: 1 } });
  const turn = await lab.run();
  expect(lab.requests[1].text).not.toContain('Do the task.');
  expect(lab.requests[4].text).toMatch(/first answer[^]*Again\./);
  expect(['c1', 'c2', 'c3'].map((id) => turn.end(id).output)).toEqual(
    ['first answer', 'second answer', 'ThreadNotFound'].map((text) => expect.stringContaining(text)),
  );
  expect(turn.last).toMatchObject({ error: null, changedFiles: ['made'], usage: { inputTokens: 60 } });
  expect([lab.read('../outside/escaped'), (await lab.client.list()).length]).toEqual([undefined, 1]);
  await keepHistory('with-agents', turn.workflow);
  await keepHistory('sub-agent', lab.temporal.workflow.getHandle(turn.all('AgentSpawned')[0].agentTurnId));
});

test("sub-agents nest two deep, and spend their root's steps", async () => {
  const lab = await Lab.start((request) => reply(spawn(`c${request.index}`, 'Delegate.')));
  const turn = await lab.run({ maxSteps: 5 });
  expect(lab.requests[3].outputOf('c2')).toContain('AgentLimitReached');
  expect([turn.last.error.budget, lab.requests.length]).toEqual(['steps', 5]);
});

test.each([
  ['An abort', (turn) => turn.workflow.signal('abort')],
  ['A terminate', (turn) => turn.workflow.terminate()],
  ['An abort whose signal is lost', (turn, lab) => stopTurn(lab.gateway.ledger, turn.id, 'interrupted')],
])('%s reaches the sub-agents', async (_, stop) => {
  const lab = await Lab.start([reply(spawn('c1', 'Work.')), reply(exec('k1', LONG_COMMAND))]);
  const turn = await lab.begin();
  await until('the command', () => lab.lines('ticks'));
  await stop(turn, lab);
  expect([(await turn.ended).last.type, await lab.isTicking(), lab.requests.length]).toEqual(['TurnAborted', false, 2]);
  expect(turn.end('c1')).toMatchObject({ outcome: 'aborted', executed: true });
  expect((await lab.gateway.find(turn.all('AgentSpawned')[0].agentTurnId)).status).toBe('aborted');
});

test("a sub-agent's Fatal is its parent's", async () => {
  const lab = await Lab.start([reply(spawn('c1', 'Work.')), reply(callFreeform('k1', 'exec_command', 'ls'))]);
  expect([(await lab.run()).last.error.code, lab.requests.length]).toEqual(['Fatal', 2]);
});

test("a sub-agent's approval is answered through its root turn", async () => {
  const lab = await Lab.start([reply(spawn('c1', 'Work.')), reply(exec('k1', 'echo x >> marks')), done, done]);
  const turn = await lab.begin({ approval: 'always' });
  const { approvalId, callId } = await until('a request', () => turn.all('ApprovalRequested')[0]);
  await lab.client.get(turn.id).approve(approvalId);
  expect([callId, (await turn.ended).last.error, lab.lines('marks')]).toEqual(['k1', null, 1]);
});

test("a sub-agent's request is still what its root waits on after another call has ended", async () => {
  const other = exec('c2', 'until test -e go; do sleep 0.05; done');
  const lab = await Lab.start([reply(spawn('c1', 'Work.'), other), reply(exec('k1', 'true')), done, done]);
  const turn = await lab.begin({ approval: 'always' });
  const requestOf = (id) => until('a request', () => turn.all('ApprovalRequested').find(({ callId }) => callId === id));
  await lab.client.get(turn.id).approve((await requestOf('c2')).approvalId);
  const { approvalId } = await requestOf('k1');
  lab.write('go', '');
  await until('its end', () => turn.all('ToolCallEnd')[0]);
  expect((await lab.gateway.find(turn.id)).waitingOn).toBe('approval');
  await lab.client.get(turn.id).approve(approvalId);
  expect((await turn.ended).last.error).toBeNull();
});

test("the guardian's refusals count across sub-agents, and end the root turn", async () => {
  const refused = (id) => [reply(exec(id, 'true')), reply(say('{"outcome":"deny"}'))];
  const lab = await Lab.start([...refused('c1'), reply(spawn('c2', 'Work.')), ...refused('k1'), ...refused('k2')]);
  const turn = await lab.run({ approval: 'always', reviewer: 'guardian' });
  expect([turn.last.error.kind, lab.requests.length]).toEqual(['GuardianDenied', 7]);
});

test('sub-agents that run side by side do not overshoot the steps', async () => {
  const agents = [1, 2, 3, 4].map((n) => spawn(`c${n}`, `Task ${n}.`));
  const lab = await Lab.start((request) =>
    request.index ? reply(pause(300), exec(`k${request.index}`, 'true')) : reply(...agents),
  );
  const turn = await lab.run({ maxSteps: 3 });
  expect([turn.last.error.budget, lab.requests.length]).toEqual(['steps', 3]);
});
