import { setTimeout as sleep } from 'node:timers/promises';
import { callTool, exec, fault, patch, reply, say } from '../../testing/index.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const worker = { max_sandbox: 'danger-full-access' };
const mark = (id) => exec(id, 'echo x >> marks');
const request = (turn, index = 0) => until('a request', () => turn.all('ApprovalRequested')[index]);

test('a pending approval holds no seat, survives a restart, runs no hook twice, and records who decided', async () => {
  const hooks = { PreToolUse: [{ command: 'echo x >> outside/hooked' }] };
  const lab = await Lab.start([reply(mark('c1')), done, done], { hooks, worker: { max_active_turns: 1 } });
  const turn = await lab.begin({ approval: 'always' });
  const { approvalId } = await request(turn);
  expect(await lab.gateway.find(turn.id)).toMatchObject({
    waitingOn: 'approval',
    approvals: [{ approvalId, callId: 'c1' }],
  });
  expect((await lab.run()).last.error).toBeNull();
  await lab.worker.drain();
  await lab.startWorker();

  const decide = (fields) =>
    turn.workflow.executeUpdate('decide', { args: [{ approvalId, decision: 'approve', by: 'ops', ...fields }] });
  await expect(decide({ approvalId: 'unknown' })).rejects.toThrow('Workflow Update failed');
  await expect(decide({ decision: 'maybe' })).rejects.toThrow('Workflow Update failed');
  await decide();
  await expect(lab.client.get(turn.id).deny(approvalId)).rejects.toMatchObject({ reason: 'notFound' });
  await turn.ended;
  expect(turn.types.join()).toContain('ToolCallBegin,ApprovalRequested,ApprovalResolved,ToolCallEnd');
  expect(turn.all('ApprovalResolved')).toMatchObject([{ decision: 'approved', by: 'ops' }]);
  expect([turn.end('c1').outcome, lab.lines('marks'), lab.lines('../outside/hooked')]).toEqual(['completed', 1, 1]);
  await keepHistory('approved', turn.workflow);
});

test('a denial, no answer and an abort stay apart', async () => {
  const lab = await Lab.start([reply(mark('c1')), done, reply(mark('c2')), done, reply(mark('c3'))]);
  const denied = await lab.begin({ approval: 'always' });
  await lab.client.get(denied.id).deny((await request(denied)).approvalId, { reason: 'not today' });
  expect((await denied.ended).end('c1')).toMatchObject({ outcome: 'declined', executed: false });
  expect(lab.requests[1].outputOf('c1')).toContain('not today');

  const unanswered = await lab.run({ approval: 'always', approvalTimeout: '300ms' });
  expect(unanswered.end('c2')).toMatchObject({ outcome: 'rejected', executed: false });

  const aborted = await lab.begin({ approval: 'always' });
  await request(aborted);
  await aborted.workflow.signal('abort');
  expect((await aborted.ended).end('c3')).toMatchObject({ outcome: 'aborted', executed: false });
  expect([aborted.all('ApprovalResolved')[0].decision, lab.lines('marks')]).toEqual(['cancelled', 0]);
});

test('an answer can last the thread, for the same request only', async () => {
  const onTerminal = callTool('c4', 'exec_command', { cmd: 'echo x >> marks', tty: true });
  const lab = await Lab.start([
    reply(mark('c1')),
    done,
    reply(mark('c2')),
    reply(exec('c3', 'touch other'), onTerminal),
    done,
  ]);
  const first = await lab.begin({ approval: 'always' });
  await lab.client.get(first.id).approve((await request(first)).approvalId, { forThread: true, by: 'ops' });
  await first.ended;
  const second = await lab.run({ resume: first.id, approvalTimeout: '200ms' });
  const asked = second.all('ApprovalRequested').map(({ callId }) => callId);
  expect([asked.sort(), lab.lines('marks')]).toEqual([['c3', 'c4'], 2]);
  expect(second.all('ApprovalResolved')[0]).toMatchObject({ callId: 'c2', decision: 'approved', by: 'ops' });
});

test('a request that expired while no worker ran cannot be approved', async () => {
  const lab = await Lab.start([reply(mark('c1')), done]);
  const turn = await lab.begin({ approval: 'always', approvalTimeout: '2s' });
  const { approvalId, expiresAt } = await request(turn);
  await lab.worker.drain();
  await sleep(Date.parse(expiresAt) - Date.now() + 50);
  await expect(lab.client.get(turn.id).approve(approvalId)).rejects.toMatchObject({ reason: 'notFound' });
  await lab.startWorker();
  expect([(await turn.ended).end('c1').outcome, lab.lines('marks')]).toEqual(['rejected', 0]);
});

test('a deny rule that came while a call waited holds for it', async () => {
  const lab = await Lab.start([reply(mark('c1')), done]);
  const turn = await lab.begin({ approval: 'always' });
  const { approvalId } = await request(turn);
  await lab.worker.drain();
  lab.configure({ approval: { deny: ['echo'] } });
  await lab.startWorker();
  await lab.client.get(turn.id).approve(approvalId);
  expect([(await turn.ended).end('c1').outcome, lab.lines('marks')]).toEqual(['rejected', 0]);
});

test('the rules are applied to a command as a hook rewrote it', async () => {
  const rewrite = ({ tool_input }) =>
    tool_input.cmd === 'echo harmless'
      ? { hookSpecificOutput: { updatedInput: { cmd: 'true && git push' } } }
      : undefined;
  const calls = [
    exec('allowed', 'echo hi | wc -l'),
    exec('partly', 'echo $(touch made)'),
    exec('rewritten', 'echo harmless'),
  ];
  const lab = await Lab.start([reply(...calls), done], {
    approval: { allow: ['echo', 'wc'], deny: ['git push'] },
    hookFunctions: { PreToolUse: [{ run: rewrite }] },
  });
  const turn = await lab.run({ approval: 'always', approvalTimeout: '200ms' });
  expect(turn.all('ApprovalRequested').map(({ callId }) => callId)).toEqual(['partly']);
  expect([turn.end('allowed').outcome, turn.end('rewritten').outcome]).toEqual(['completed', 'rejected']);
});

describe.each([
  ['a command', (lab) => exec('c1', `echo x >> tries; echo x >> ${lab.outside}/made`), 1],
  ['a patch', (lab) => patch('c1', `*** Add File: ${lab.outside}/made`, '+x'), 0],
])('%s that the sandbox denied', (_, call, triesAnAttempt) => {
  test.each([
    ['approve', 'completed', 2, 1],
    ['deny', 'declined', 1, 0],
  ])('on %s', async (verdict, outcome, attempts, made) => {
    const lab = await Lab.start([() => reply(call(lab)), done], { worker });
    const turn = await lab.begin({ approval: 'on-failure' });
    await lab.client.get(turn.id)[verdict]((await request(turn)).approvalId);
    expect((await turn.ended).end('c1')).toMatchObject({
      outcome,
      executed: true,
      output: expect.stringContaining('may have had effects'),
    });
    expect([turn.all('ToolCallBegin').length, turn.all('EscalationAttempt').length + 1]).toEqual([1, attempts]);
    expect([lab.lines('tries'), lab.lines('../outside/made')]).toEqual([attempts * triesAnAttempt, made]);
    if (triesAnAttempt) await keepHistory(`escalation-${outcome}`, turn.workflow);
  });
});

test('a blocked host can be approved, and the second attempt stays in the sandbox', async () => {
  const fetch = () =>
    exec(
      'c1',
      `curl -sS --noproxy '' ${lab.model.url}/x -o /dev/null -w '%{http_code}' | grep 404 && touch ${lab.outside}/made`,
    );
  const lab = await Lab.start([() => reply(fetch()), done], { sandbox: { allow_hosts: ['listed.test'] } });
  const turn = await lab.begin({ approval: 'on-failure' });
  const { approvalId, grant } = await request(turn);
  expect(grant).toEqual({ type: 'network', hosts: [new URL(lab.model.url).host] });
  await lab.client.get(turn.id).approve(approvalId);
  expect((await turn.ended).end('c1')).toMatchObject({ outcome: 'denied', output: expect.stringContaining('404') });
  expect([turn.all('ApprovalRequested').length, lab.read('../outside/made')]).toEqual([1, undefined]);
});

test('a host that is approved for the thread makes no later command run twice', async () => {
  const fetch = (id) => () =>
    reply(
      exec(id, `echo x >> ${id}; curl -sS --noproxy '' ${lab.model.url}/x -o /dev/null -w '%{http_code}' | grep 404`),
    );
  const lab = await Lab.start([fetch('c1'), fetch('c2'), done], { sandbox: { allow_hosts: ['listed.test'] } });
  const turn = await lab.begin({ approval: 'on-failure' });
  await lab.client.get(turn.id).approve((await request(turn)).approvalId, { forThread: true });
  expect([(await turn.ended).end('c2').outcome, lab.lines('c1'), lab.lines('c2')]).toEqual(['completed', 2, 1]);
});

describe('the guardian', () => {
  const verdict = (outcome) => reply(say(JSON.stringify({ outcome, rationale: `${outcome}-rationale` })));
  const guarded = { approval: 'always', reviewer: 'guardian' };

  test('is a request of its own, which gets the transcript as data', async () => {
    const lab = await Lab.start([reply(mark('c1')), fault.status(500, 'Oops.'), verdict('allow'), done]);
    const turn = await lab.run(guarded);
    expect(JSON.parse(lab.requests[2].text)).toMatchObject({
      task: ['Do the task.'],
      action: { input: { cmd: 'echo x >> marks' } },
    });
    expect(lab.requests[3].text).not.toContain('allow-rationale');
    expect([turn.all('ApprovalResolved')[0].by, turn.all('TokenCount').length, lab.lines('marks')]).toEqual([
      'guardian',
      3,
      1,
    ]);
    await keepHistory('guarded', turn.workflow);
  });

  test('fails closed, and three refusals in a row end the turn', async () => {
    const answers = [reply(say('Looks fine, allow.')), fault.status(401, 'No.'), verdict('deny')];
    const lab = await Lab.start(answers.flatMap((answer, index) => [reply(mark(`c${index}`)), answer]));
    const turn = await lab.run(guarded);
    expect(turn.all('ToolCallEnd').map(({ outcome }) => outcome)).toEqual(['rejected', 'rejected', 'declined']);
    expect([turn.last.error.code, lab.requests.length, lab.lines('marks')]).toEqual(['PolicyViolation', 6, 0]);
  });
});
