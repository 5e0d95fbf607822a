import { randomUUID } from 'node:crypto';
import { execa } from 'execa';
import { exec, reply, say } from '../../testing/index.ts';
import { findProgram } from '../../workers/programs.ts';
import { Lab } from '../support/lab.ts';
import { afterTest, LONG_COMMAND, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const request = (lab, prompt = 'Go.') => ({ prompt, workspace: { path: lab.workspace } });
const startPlainly = (lab, workflowId, input) =>
  lab.temporal.workflow.start('turn', { workflowId, taskQueue: lab.taskQueue, args: [input] });
const failureOf = (workflow) => workflow.result().catch((error) => error.cause);

test('an id runs one request once, whichever client sends it', async () => {
  const lab = await Lab.start([done]);
  const id = randomUUID();
  const result = await lab.client.run({ id, ...request(lab) });
  await lab.temporal.workflow.getHandle(id).result();
  expect(await lab.client.run({ id, ...request(lab) })).toEqual(result);
  await expect(lab.client.start({ id, ...request(lab, 'Other.') })).rejects.toMatchObject({ reason: 'conflict' });
  const same = await startPlainly(lab, id, request(lab));
  expect(result).toMatchObject(await same.result());
  expect(await failureOf(await startPlainly(lab, id, request(lab, 'Other.')))).toMatchObject({ type: 'BadRequest' });
  expect([await lab.client.get(id).result(), lab.requests.length]).toEqual([result, 1]);
});

test('an id that a plain client took is kept before any worker has seen it', async () => {
  const lab = await Lab.create([done]);
  await lab.connect();
  const id = randomUUID();
  await startPlainly(lab, id, request(lab));
  await expect(lab.client.start({ id, ...request(lab, 'Other.') })).rejects.toMatchObject({ reason: 'conflict' });
  await lab.startWorker();
  expect((await lab.client.run({ id, ...request(lab) })).status).toBe('completed');
  expect(lab.requests.map(({ items }) => items.at(-1).text)).toEqual(['Go.']);
});

test('invalid input fails the workflow, and names the field', async () => {
  const lab = await Lab.start();
  for (const [field, value] of Object.entries({ prompt: 7, workspace: undefined, sandbox: 'none', modle: 'm' })) {
    const failure = await failureOf(await startPlainly(lab, randomUUID(), { ...request(lab), [field]: value }));
    expect(failure).toMatchObject({ type: 'BadRequest', nonRetryable: true, message: expect.stringContaining(field) });
  }
  expect(lab.requests).toEqual([]);
});

test('the temporal CLI starts, queries and aborts a turn', async () => {
  const lab = await Lab.start([reply(exec('c1', LONG_COMMAND))]);
  const [id, program] = [randomUUID(), await findProgram('temporal')];
  const common = ['--address', process.env.TEST_TEMPORAL_ADDRESS, '--workflow-id', id, '--output', 'json'];
  const workflow = async (...args) =>
    (await execa(program, ['workflow', ...args, ...common], { env: lab.env, extendEnv: false })).stdout;
  await workflow('start', '--type', 'turn', '--task-queue', lab.taskQueue, '--input', JSON.stringify(request(lab)));
  await until('the command', () => lab.lines('ticks'));
  expect(JSON.parse(await workflow('query', '--name', 'status')).queryResult).toMatchObject([{ waitingOn: 'tool' }]);
  await workflow('signal', '--name', 'abort');
  expect(JSON.parse(await workflow('result')).result).toMatchObject({ type: 'TurnAborted', turnId: id });
});

test('a Schedule starts turns', async () => {
  const lab = await Lab.start([done]);
  const schedule = await lab.temporal.schedule.create({
    scheduleId: randomUUID(),
    spec: {},
    state: { triggerImmediately: true },
    action: { type: 'startWorkflow', workflowType: 'turn', taskQueue: lab.taskQueue, args: [request(lab)] },
  });
  afterTest(() => schedule.delete());
  const { turnId } = await until('the turn', async () => (await lab.client.list())[0]);
  expect(turnId).toContain(schedule.scheduleId);
  expect((await lab.client.get(turnId).result()).status).toBe('completed');
});

test('a lookup that Temporal does not answer names Temporal', async () => {
  const lab = await Lab.create();
  await lab.connect();
  await lab.temporal.connection.close();
  await expect(lab.gateway.find('unknown')).rejects.toThrow('Temporal did not answer');
});
