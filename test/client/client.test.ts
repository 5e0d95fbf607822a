import { randomUUID } from 'node:crypto';
import * as pawl from '../../index.ts';
import { exec, fault, reply, say, startTestEnvironment } from '../../testing/index.ts';
import { ApiLab } from '../server/api.ts';
import { Lab as DirectLab } from '../support/lab.ts';
import { afterTest, LONG_COMMAND, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const job = (lab, fields) => ({ prompt: 'Go.', workspace: { path: lab.workspace }, ...fields });

async function recorded(events) {
  const all = [];
  for await (const event of events) if (event.seq) all.push(event);
  return all;
}

test('the package exports five values', () => {
  expect(Object.keys(pawl).sort()).toEqual(['RespondToModel', 'UsageError', 'connect', 'createWorker', 'defineTool']);
});

describe.each([
  ['directly', DirectLab],
  ['through the API', ApiLab],
])('connected %s', (_, Lab) => {
  const gatewayOf = (lab) => lab.remote ?? lab.gateway;

  async function withoutWorker() {
    const lab = await Lab.create();
    await lab.connect();
    return lab;
  }

  test('a failed turn is a value, and resume goes on in its thread', async () => {
    const lab = await Lab.start([fault.status(400), done]);
    const failed = await lab.client.run(job(lab));
    expect(failed).toMatchObject({ status: 'failed', error: { code: 'BadRequest' } });
    const next = await lab.client.resume(failed.turnId);
    expect(await next.result()).toMatchObject({ status: 'completed', threadId: failed.turnId, error: null });
    expect(await lab.client.get(failed.turnId).result()).toEqual(failed);
    const ids = async (filter) => (await lab.client.list(filter)).map((turn) => turn.turnId);
    expect(await ids({ threadId: failed.turnId })).toEqual([next.id, failed.turnId]);
    expect(await ids({ status: 'failed' })).toEqual([failed.turnId]);
  });

  test('events go on from any seq', async () => {
    const lab = await Lab.start([reply(exec('c1', 'true')), done]);
    const turn = await lab.client.start(job(lab));
    const all = await recorded(turn.events());
    expect([all[0].type, all.at(-1).type]).toEqual(['TurnStarted', 'TurnComplete']);
    for (const [index, { seq }] of all.entries()) {
      expect(await recorded(turn.events({ after: seq }))).toEqual(all.slice(index + 1));
    }
    expect(() => turn.events({ after: NaN })).toThrow(/after/);
  });

  test('a signal only stops following, and abort stops the tool', async () => {
    const lab = await Lab.start([reply(exec('c1', LONG_COMMAND))]);
    const turn = await lab.client.start(job(lab));
    await until('the command', () => lab.lines('ticks'));
    await expect(turn.result({ signal: AbortSignal.timeout(10) })).rejects.toMatchObject({ name: 'TimeoutError' });
    expect(await turn.status()).toMatchObject({ status: 'running', waitingOn: 'tool', host: lab.worker.hostId });
    await turn.abort();
    expect(await turn.result()).toMatchObject({ status: 'aborted', reason: 'interrupted' });
    expect(await lab.isTicking()).toBe(false);
  });

  test('list filters by every label, and pages without gaps', async () => {
    const lab = await withoutWorker();
    const ids = [];
    for (const team of 'ababa') ids.push((await lab.client.start(job(lab, { labels: { team, all: 'y' } }))).id);
    const all = await lab.client.list();
    expect(new Set(all.map((turn) => turn.turnId))).toEqual(new Set(ids));
    const first = await lab.client.list({ limit: 3 });
    expect([...first, ...(await lab.client.list({ limit: 3, before: first[2].turnId }))]).toEqual(all);
    await expect(lab.client.list({ before: 'pruned' })).rejects.toThrow('There is no turn pruned.');
    expect(await lab.client.list({ labels: { team: 'b', all: 'y' } })).toHaveLength(2);
  });

  test('priority, fairness, labels and a start delay reach Temporal', async () => {
    const lab = await withoutWorker();
    const scheduling = { priority: 2, fairnessKey: 'acme', fairnessWeight: 4, startDelay: '1h' };
    const turn = await lab.client.start(job(lab, { ...scheduling, labels: { team: 'a' } }));
    const { priority, memo, startTime, executionTime } = await lab.temporal.workflow.getHandle(turn.id).describe();
    expect(priority).toEqual({ priorityKey: 2, fairnessKey: 'acme', fairnessWeight: 4 });
    expect([memo, executionTime - startTime]).toEqual([{ team: 'a' }, 3_600_000]);
    await turn.abort();
    expect((await turn.result()).status).toBe('aborted');
  });

  test('a follower is told that no worker is there', async () => {
    const lab = await withoutWorker();
    const turn = await lab.client.start(job(lab));
    const told = [];
    const result = turn.result({ onStalled: (message) => told.push(message) });
    await until('the notice', () => told.length);
    expect(told).toEqual([expect.stringContaining(lab.taskQueue)]);
    await turn.abort();
    expect((await result).status).toBe('aborted');
  });

  test('bad input is refused with its field, and starts nothing', async () => {
    const lab = await withoutWorker();
    const bad = { prompt: ' ', workspace: { path: 'a' }, priority: 0, startDelay: 'soon', id: 'a b', modle: 'm' };
    for (const [field, value] of Object.entries(bad)) {
      const refusal = { name: 'UsageError', reason: 'invalid', message: expect.stringContaining(field) };
      await expect(lab.client.start(job(lab, { [field]: value }))).rejects.toMatchObject(refusal);
    }
    await expect(lab.client.list({ limit: 0 })).rejects.toThrow(/limit/);
    await expect(lab.client.get(randomUUID()).result()).rejects.toMatchObject({ reason: 'notFound' });
    await expect(lab.client.resume(randomUUID())).rejects.toMatchObject({ reason: 'notFound' });
    expect(await lab.client.list()).toEqual([]);
  });

  test('an id with any of its characters runs once, and is refused with another request', async () => {
    const lab = await Lab.start([done]);
    const id = `acme/../${randomUUID()}:1@a+b=c/events`;
    const first = await lab.client.run(job(lab, { id }));
    expect([first.turnId, await lab.client.run(job(lab, { id }))]).toEqual([id, first]);
    await expect(lab.client.start(job(lab, { id, prompt: 'Other.' }))).rejects.toMatchObject({ reason: 'conflict' });
    await expect(lab.client.get(id).steer('Late.')).rejects.toMatchObject({ reason: 'conflict' });
    for (const other of ['..', 'acme', encodeURIComponent(id), 'a?b#c']) {
      await expect(lab.client.get(other).status()).rejects.toMatchObject({ reason: 'notFound' });
    }
    expect(lab.requests).toHaveLength(1);
  });

  test('a turn is steered and approved, read as a record and an exact patch, and pruned', async () => {
    const lab = await Lab.start([reply(exec('c1', String.raw`printf 'caf\351\n' > latin`)), done, done]);
    const gateway = gatewayOf(lab);
    const turn = await lab.client.start(job(lab, { approval: 'always' }));
    const { approvalId } = await until('the request', async () => (await turn.status()).approvals[0]);
    await turn.steer('Be brief.');
    await turn.approve(approvalId, { by: 'a test' });
    const next = await lab.client.resume((await turn.result()).turnId);
    await next.result();

    const { prompt, events } = await gateway.record(turn.id);
    expect([prompt, events]).toEqual(['Go.', await recorded(turn.events())]);
    expect(events.filter(({ type }) => /ApprovalResolved|UserMessage/.test(type))).toMatchObject([
      { decision: 'approved', by: 'a test' },
      { text: 'Be brief.' },
    ]);
    const { bytes, ...flags } = await gateway.diff(next.id, {});
    expect(Buffer.from(bytes).toString('latin1')).toContain('+caf\xe9\n');
    expect(flags).toEqual({ truncated: false, stale: false });
    expect((await gateway.diff(next.id, { turnOnly: true })).bytes).toHaveLength(0);
    expect(await gateway.prune({ olderThan: '730d' })).toEqual({ count: 0, threadIds: [] });
    expect(await gateway.prune({ olderThan: '0s' })).toEqual({ count: 1, threadIds: [turn.id] });
    expect(await lab.client.list()).toEqual([]);
  });

  test('a checkup names the queue that has no worker', async () => {
    const checks = await gatewayOf(await withoutWorker()).checkup('nobody-polls');
    expect(checks.filter(({ remedy }) => remedy)).toMatchObject([
      {
        detail: expect.stringContaining('nobody-polls'),
        remedy: 'Start one with: pawl worker --task-queue nobody-polls',
      },
    ]);
  });
});

test('the test environment runs a turn, and its variables lead other clients to its worker', async () => {
  const environment = await startTestEnvironment({ script: done, taskQueue: 'own' });
  afterTest(() => environment.close());
  const other = await pawl.connect({ env: environment.env });
  afterTest(() => other.close());
  for (const client of [environment.client, other]) {
    expect(await client.run(job(environment))).toMatchObject({ status: 'completed', lastAgentMessage: 'Done.' });
  }
  expect(environment.model.requests).toHaveLength(2);
});

test('prune removes a finished thread, unless it is a dry run', async () => {
  const lab = await DirectLab.start([reply(say('Done.'))]);
  const { id, workflow } = await lab.run();
  await workflow.result();
  await until('the turn to age', async () => (await lab.client.prune({ olderThan: '1ms', dryRun: true })).count);
  expect(await lab.client.prune({ olderThan: '1ms' })).toEqual({ count: 1, threadIds: [id] });
  await expect(lab.client.get(id).record()).rejects.toMatchObject({ reason: 'notFound' });
  await expect(lab.client.prune({ olderThan: 'soon' })).rejects.toThrow(/olderThan/);
});
