import { admit } from '../../ledger/index.ts';
import { callTool, exec, fault, reply, say } from '../../testing/index.ts';
import { defaultBranchOf } from '../../workspace/branches/history.ts';
import { until } from '../support/scratch.ts';
import { ApiLab, TOKEN } from './api.ts';

const done = reply(say('Done.'));

async function labWith(script, options) {
  const lab = await ApiLab.create(script);
  await lab.connect(options);
  const token = (name, roles, more) => lab.remote.tokens.create({ name, roles, ...more });
  const send = (by, path, body) =>
    lab.http(path, { headers: { authorization: `Bearer ${by}` }, body: body && JSON.stringify(body) });
  const status = async (...request) => {
    const { statusCode, body } = await send(...request);
    await body.dump();
    return statusCode;
  };
  const read = async (...request) => (await send(...request)).body.json();
  return Object.assign(lab, { token, send, status, read });
}

const bodies = {
  steerTurn: { text: 'Hello.' },
  decideApproval: { approvalId: 'a1', decision: 'deny' },
};

test('every route declares a role, refuses the others, and knows nothing of another team', async () => {
  const lab = await labWith([]);
  const red = await lab.token('red', ['submitter'], { team: 'red' });
  await lab.status(red, '/v1/turns', lab.job({ id: 'secret-turn' }));
  await lab.status(red, '/v1/batches', { id: 'secret-batch', tasks: [lab.job()] });
  const blue = await lab.token('blue', ['admin'], { team: 'blue' });
  const holders = {};
  for (const role of ['viewer', 'submitter', 'approver']) holders[role] = await lab.token(role, [role]);

  const { paths } = await lab.read(TOKEN, '/openapi.json');
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map((entry) => [path, ...entry]),
  );
  for (const [template, method, route] of routes.filter(([path]) => path !== '/healthz')) {
    const { 'x-pawl-role': role, 'x-pawl-scope': scope, operationId } = route;
    expect([operationId, role, scope]).toEqual([
      operationId,
      expect.stringMatching(/^(viewer|submitter|approver|admin)$/),
      expect.stringMatching(/^(team|everyone)$/),
    ]);
    const path = template.replace('{id}', template.includes('batches') ? 'secret-batch' : 'secret-turn');
    const body = method === 'post' ? (bodies[operationId] ?? {}) : undefined;
    for (const [held, token] of Object.entries(holders).filter(([name]) => name !== role && role !== 'viewer'))
      expect([operationId, held, await lab.status(token, path, body)]).toEqual([operationId, held, 403]);

    const answer = await lab.send(blue, path, body);
    const text = await answer.body.text();
    const expected = scope === 'everyone' ? 403 : path !== template ? 404 : method === 'get' ? 200 : 400;
    expect([operationId, answer.statusCode]).toEqual([operationId, expected]);
    expect(expected === 200 ? text : '').not.toMatch(/secret|"red"/);
  }
  expect((await lab.read(blue, '/v1/fleet')).queue).toEqual([]);
  await lab.gateway.batches.abort('secret-batch');
  await lab.gateway.abort('secret-turn');
});

test("a team can neither join, resume nor block another's id, and is its own fairness key", async () => {
  const lab = await labWith(() => done);
  await lab.startWorker();
  const [red, blue] = await Promise.all(['red', 'blue'].map((team) => lab.token(team, ['submitter'], { team })));
  const start = (by) => lab.read(by, '/v1/turns', lab.job({ id: 'job' }));
  const first = await Promise.all([start(red), start(blue)]);
  const again = await Promise.all([start(red), start(blue)]);
  const ids = first.map(({ turnId }) => turnId);
  expect([new Set(ids).size, again.map(({ turnId }) => turnId), first.map(({ team }) => team)]).toEqual([
    2,
    ids,
    ['red', 'blue'],
  ]);
  await Promise.all(ids.map((id) => lab.follow(id).ended));
  expect([lab.requests.length, (await lab.read(blue, '/v1/turns/job')).turnId]).toEqual([2, ids[1]]);

  await lab.read(red, '/v1/turns', lab.job({ id: 'only-red' }));
  await lab.follow('only-red').ended;
  expect(await lab.status(blue, '/v1/turns', { resume: 'only-red' })).toBe(404);
  expect(await lab.status(blue, '/v1/batches', { tasks: [{ resume: 'only-red' }] })).toBe(404);
  expect(await lab.status(blue, '/v1/turns?before=only-red')).toBe(404);
  expect(await lab.read(blue, '/v1/turns?threadId=only-red')).toEqual([]);
  const resumed = await lab.read(TOKEN, '/v1/turns', { resume: 'only-red' });
  const { events } = await (await lab.follow(resumed.turnId).ended).workflow.fetchHistory();
  expect([resumed.team, events[0].workflowExecutionStartedEventAttributes.priority.fairnessKey]).toEqual([
    'red',
    'red',
  ]);

  const batch = await lab.read(blue, '/v1/batches', { id: 'only-red', tasks: [lab.job()] });
  const { items } = await lab.client.getBatch(batch.batchId).result();
  expect(await lab.read(blue, `/v1/turns/${items[0].turnId}`)).toMatchObject({
    status: 'completed',
    team: 'blue',
    by: 'blue',
  });
  expect((await lab.read(blue, '/v1/turns/only-red~1')).turnId).toBe(items[0].turnId);
  expect(await lab.status(red, '/v1/turns/only-red~1')).toBe(404);
  expect((await lab.read(red, '/v1/fleet')).spend).toMatchObject([{ team: 'red', model: 'scripted', turns: 3 }]);
});

test("no turn takes a batch's id, which would give the batch to the turn's team", async () => {
  const lab = await labWith([]);
  await lab.read(TOKEN, '/v1/batches', { id: 'taken', tasks: [lab.job()] });
  const admission = { id: 'taken', taskQueue: lab.taskQueue, request: lab.job(), asker: { team: 'red' } };
  await expect(admit(lab.gateway.ledger, admission)).rejects.toThrow(/belongs to a batch/);
  await lab.gateway.batches.abort('taken');
});

test("no id that another team chooses has a team's default branch", () => {
  const branches = ['job~team-blue', 'job-team-blue', 'job@team-blue', 'job~team-blue~1'].map(defaultBranchOf);
  expect([branches[0], new Set(branches).size]).toEqual(['pawl/job@team-blue', 4]);
});

test('nobody but an admin approves in their own turn, also through a sub-agent, and the events say who acted', async () => {
  const spawn = reply(callTool('s', 'spawn_agent', { message: 'Help.' }));
  const ask = reply(
    callTool('c1', 'exec_command', { cmd: 'true', sandbox_permissions: 'require_escalated', justification: 'Please.' }),
  );
  const lab = await labWith([spawn, ask, done, fault.stall()]);
  lab.configure({ worker: { max_sandbox: 'danger-full-access' } });
  await lab.startWorker();
  const both = await lab.token('both', ['submitter', 'approver']);
  const [lead, other] = [await lab.token('lead', ['approver']), await lab.token('other', ['submitter'])];
  await lab.read(both, '/v1/turns', lab.job({ id: 'job', approval: 'on-request' }));
  const turn = lab.follow('job');
  const { approvalId } = await until('the request', () => turn.all('ApprovalRequested')[0]);
  const approve = (by, id) =>
    lab.status(by, `/v1/turns/${encodeURIComponent(id)}/decide`, { approvalId, decision: 'approve', by: 'someone' });
  expect((await lab.read(lead, '/v1/turns?waitingOn=approval')).map(({ turnId }) => turnId)).toEqual(['job']);
  await lab.read(other, '/v1/turns/job/steer', { text: 'Hurry.' });
  const agent = turn.all('AgentSpawned')[0].agentTurnId;
  expect([await approve(both, 'job'), await approve(both, agent), await approve(lead, 'job')]).toEqual([403, 403, 200]);
  await until('the last request', () => lab.requests[3]);
  await lab.read(other, '/v1/turns/job/abort', {});
  await turn.ended;
  const types = ['TurnStarted', 'ApprovalResolved', 'UserMessage', 'TurnAborted'];
  expect(types.map((type) => turn.all(type)[0].by)).toEqual(['both', 'lead', 'other', 'other']);
});

test('a token that is revoked or expires loses its open stream', async () => {
  const lab = await labWith([reply(exec('c1', 'true'))]);
  await lab.read(TOKEN, '/v1/turns', lab.job({ id: 'job' }));
  const tokens = [await lab.token('gone', ['viewer']), await lab.token('brief', ['viewer'], { expires: '1h' })];
  const streams = await Promise.all(tokens.map((token) => lab.send(token, '/v1/turns/job/events')));
  await lab.remote.tokens.revoke('gone');
  await lab.gateway.ledger.db.updateTable('tokens').set({ expires_at: 1 }).execute();
  for (const { body } of streams) expect(await body.text()).not.toContain('event: end');
  for (const token of tokens) expect(await lab.status(token, '/v1/me')).toBe(401);
  expect(JSON.stringify(await lab.gateway.ledger.db.selectFrom('tokens').selectAll().execute())).not.toContain(
    tokens[1].slice(5),
  );
  await expect(lab.token('brief', ['viewer'])).rejects.toThrow(/already/);
  await lab.gateway.abort('job');
});

test('each token has its own rate, and each request is logged by name and counted', async () => {
  const lab = await labWith([], { limits: { requestsPerMinute: 2 } });
  const [busy, calm] = [await lab.token('busy', ['viewer']), await lab.token('calm', ['viewer'])];
  const statuses = [];
  for (const token of [busy, busy, busy, calm, TOKEN, 'pawl_wrong']) statuses.push(await lab.status(token, '/v1/me'));
  expect(statuses).toEqual([200, 200, 429, 200, 200, 401]);
  const logged = lab.logged.filter(({ path }) => path === '/v1/me');
  expect(logged.map(({ token, status }) => `${token} ${status}`)).toEqual([
    'busy 200',
    'busy 200',
    'busy 429',
    'calm 200',
    'PAWL_API_TOKEN 200',
    'null 401',
  ]);
  const refused = await lab.send(busy, '/v1/fleet');
  await refused.body.dump();
  expect(refused.headers['retry-after']).toBe('30');
  expect(JSON.stringify(lab.logged)).not.toContain(busy);
  expect(await (await lab.send('', '/metrics')).body.text()).toContain(
    'pawl_api_requests_total{method="GET",route="/v1/me",status="429"} 1',
  );
});
