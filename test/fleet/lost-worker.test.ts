import { storeLocation } from '../../store/location.ts';
import { callTool, exec, fault, reply } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { keepHistory } from '../support/histories.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';
import { done, fleet, longCall, marked } from './fleet.ts';

async function workerProcess(lab) {
  const shell = await Shell.create();
  const env = { ...lab.env, PAWL_STORE: storeLocation(lab.env), TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS };
  return { child: shell.pawl(['worker', '--task-queue', lab.taskQueue], env).child };
}

/** A worker process is in a long command, and a second worker stands by. */
async function midCommand(script = [longCall, done]) {
  const lab = await fleet(script, { lease_ms: 2000 });
  const { child } = await workerProcess(lab);
  const turn = await lab.begin();
  await until(
    'output',
    () => lab.lines('ticks') && turn.events.some(({ type }) => /OutputDelta|AgentSpawned/.test(type)),
  );
  await lab.startWorker({ host: 'b' });
  return { lab, turn, child };
}

async function expectLost(lab, turn, { stale = true } = {}) {
  await turn.ended;
  expect(turn.end('c1')).toMatchObject({ outcome: 'lost', executed: true });
  expect(turn.last.error).toMatchObject({ code: 'Fatal', lost: { callId: 'c1', output: 'started-up\n' } });
  expect(turn.all('TurnDiff')).toMatchObject([{ stale }]);
  expect([await lab.isTicking(), lab.lines('marks'), lab.requests.length]).toEqual([false, 1, 1]);
}

test('a killed worker loses its call, which is not run again', async () => {
  const { lab, turn, child } = await midCommand();
  child.kill('SIGKILL');
  await expectLost(lab, turn);
  await expect(turn.workflow.result()).rejects.toMatchObject({ cause: { type: 'Fatal' } });
  expect(await activityFailures(turn)).toEqual(['WorkerLost']);
  await keepHistory('settled-a-lost-call', turn.workflow);
});

/** How Temporal learned of each activity that did not complete. */
async function activityFailures(turn) {
  const { events } = await turn.workflow.fetchHistory();
  const ends = events.flatMap(
    (event) => event.activityTaskFailedEventAttributes ?? event.activityTaskTimedOutEventAttributes ?? [],
  );
  return ends.map(({ failure }) => failure.applicationFailureInfo?.type ?? 'timeout');
}

test('a worker that comes back reports the call of the one before it, ahead of any timeout', async () => {
  const lab = await fleet([longCall, done], { lease_ms: 2000 });
  const { child } = await workerProcess(lab);
  const turn = await lab.begin();
  await until('output', () => lab.lines('ticks') && turn.events.some(({ type }) => type === 'ToolOutputDelta'));
  child.kill('SIGKILL');
  await lab.startWorker();
  await expectLost(lab, turn, { stale: false });
  expect(await activityFailures(turn)).toEqual(['WorkerLost']);
});

test.each([
  ['before', 'PreToolUse', 'end\n'],
  ['after', 'PostToolUse', 'added\nend\n'],
])('an edit whose worker is killed just %s it is lost, and is not made again', async (_, event, content) => {
  // This edit would fit a second time.
  const edit = callTool('c1', 'edit_file', { path: 'f', old_string: 'end', new_string: 'added\nend' });
  const lab = await fleet([reply(edit), done]);
  const command = `echo x >> ${lab.file('marks')}; sleep 60`;
  lab.configure({ worker: { lease_ms: 2000 }, hooks: { [event]: [{ command }] } });
  lab.write('f', 'end\n');
  const { child } = await workerProcess(lab);
  const turn = await lab.begin();
  await marked(lab);
  await lab.startWorker({ host: 'b' });
  child.kill('SIGKILL');
  expect([(await turn.ended).end('c1').outcome, turn.last.error.code]).toEqual(['lost', 'Fatal']);
  expect([lab.read('f'), lab.lines('marks'), lab.requests.length]).toEqual([content, 1, 1]);
});

test("a sub-agent's lost call is Fatal without a wait for the host", async () => {
  const { lab, turn, child } = await midCommand([reply(callTool('a1', 'spawn_agent', { message: 'Work.' })), longCall]);
  child.kill('SIGKILL');
  expect((await turn.ended).end('a1').outcome).toBe('lost');
  expect([turn.last.error.code, turn.last.error.lost.callId, lab.lines('marks')]).toEqual(['Fatal', 'c1', 1]);
  await keepHistory('lost-a-sub-agent', turn.workflow);
});

test('a call that is lost beside a sub-agent is Fatal without a wait for the host', async () => {
  const both = reply(exec('c1', LONG_COMMAND), callTool('a1', 'spawn_agent', { message: 'Work.' }));
  const { lab, turn, child } = await midCommand([both, fault.silence(), reply(exec('k1', 'true'))]);
  await until("the sub-agent's request", () => lab.requests[1]);
  child.kill('SIGKILL');
  expect([(await turn.ended).end('c1').outcome, turn.end('a1').outcome]).toEqual(['lost', 'aborted']);
  expect([turn.last.error.lost.callId, lab.lines('marks')]).toEqual(['c1', 1]);
  await keepHistory('lost-a-call-beside-a-sub-agent', turn.workflow);
});

test('a frozen worker loses its call, and cannot change the verdict when it thaws', async () => {
  const { lab, turn, child } = await midCommand();
  child.kill('SIGSTOP');
  await expectLost(lab, turn);
  child.kill('SIGCONT');
  const next = await lab.run({ resume: turn.id });
  expect([next.last.error, lab.lines('marks')]).toEqual([null, 1]);
  const outputs = (await lab.items(turn.id)).filter(({ type }) => type === 'output');
  expect(outputs).toMatchObject([{ success: false, text: expect.stringContaining('unknown') }]);
});

test('a worker that is killed during a request spends one attempt, which another worker reports', async () => {
  const lab = await fleet([fault.silence()], { lease_ms: 2000 });
  lab.configure({ provider: { max_retries: 0 }, worker: { lease_ms: 2000 } });
  const { child } = await workerProcess(lab);
  const turn = await lab.begin();
  await until('the request', () => lab.requests[0]);
  await lab.startWorker({ host: 'b' });
  child.kill('SIGKILL');
  expect([(await turn.ended).last.error.code, lab.requests.length]).toEqual(['WorkerUnavailable', 1]);
  expect(await activityFailures(turn)).toEqual(['WorkerLost']);
});
