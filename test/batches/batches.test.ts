import { randomUUID } from 'node:crypto';
import { advanceBatch } from '../../ledger/batches/progress.ts';
import { admitBatch, deliverBatch } from '../../ledger/index.ts';
import { reset } from '../fleet/fleet.ts';
import { ApiLab } from '../server/api.ts';
import { Shell } from '../support/cli.ts';
import { keepHistory } from '../support/histories.ts';
import { batchLab, statuses, warnings } from './batches.ts';

describe('from a plain Temporal client', () => {
  test('the result is the summary, and bad input fails at once', async () => {
    const lab = await batchLab();
    const workflow = await lab.plain(lab.request('ok fail'));
    expect(await workflow.result()).toMatchObject({ status: 'failed', counts: { completed: 1, failed: 1 } });
    await keepHistory('batch', workflow);
    for (const input of [null, 'text', {}, { tasks: [] }, { repos: ['nowhere'], prompt: 'Go.' }, { storedBatch: 'x' }])
      await expect((await lab.plain(input)).result()).rejects.toMatchObject({ cause: expect.anything() });
    expect([lab.requests.length, (await lab.gateway.batches.list(10)).length]).toEqual([2, 1]);
  });

  test.each([
    ['signal', 'COMPLETED'],
    ['cancel', 'CANCELLED'],
    ['terminate', 'TERMINATED'],
  ])('%s aborts what runs and skips the rest', async (method, end) => {
    const lab = await batchLab();
    const workflow = await lab.plain(lab.request('hold ok', { concurrency: 1 }));
    await lab.asked(1);
    await workflow[method](...(method === 'signal' ? ['abort'] : []));
    await workflow.result().catch(() => {});
    if (method === 'signal') await keepHistory('batch-aborted', workflow);
    const batch = lab.client.getBatch(workflow.workflowId);
    expect(await statuses(batch)).toBe('aborted skipped');
    expect([(await batch.report()).status, (await workflow.describe()).status.name, lab.requests.length]).toEqual([
      'aborted',
      end,
      1,
    ]);
    lab.isMended = true;
    await batch.retry();
    expect([await statuses(batch), lab.requests.length]).toEqual(['completed completed', 3]);
  });
});

describe('no item runs twice', () => {
  test('after a reset', async () => {
    const lab = await batchLab();
    const workflow = await lab.plain(lab.request('ok hold ok', { concurrency: 1 }));
    await lab.asked(2);
    await reset(lab, { id: workflow.workflowId, workflow });
    lab.isMended = true;
    expect(await statuses(lab.client.getBatch(workflow.workflowId))).toBe('completed completed completed');
    expect(lab.requests).toHaveLength(3);
  });

  test.each(['before', 'after'])("when a worker died just %s a turn's start", async (when) => {
    const lab = await batchLab([]);
    const [{ ledger }, id, request] = [lab.gateway, randomUUID(), lab.request('ok ok')];
    await admitBatch(ledger, { id, request, taskQueue: lab.taskQueue });
    const { active } = await advanceBatch(ledger, id, new Map());
    if (when === 'after') await lab.gateway.start(active[0].turnId, active[0].input);
    await lab.startWorker();
    expect(await statuses(await lab.client.startBatch({ id, ...request }))).toBe('completed completed');
    expect(lab.requests).toHaveLength(2);
  });

  test('when its id is used again; another request is refused', async () => {
    const [lab, id] = [await batchLab(), randomUUID()];
    await Promise.all([lab.batch('ok', { id }), lab.batch('ok', { id })]).then(([batch]) => batch.result());
    expect([await statuses(await lab.batch('ok', { id })), lab.requests.length]).toEqual(['completed', 1]);
    await expect(lab.batch('ok ok', { id })).rejects.toThrow('belongs to another batch');
  });
});

test.each([
  ['fail ok ok', { canary: 1 }, 'failed skipped skipped', /canary task 1/],
  ['fail fail ok', { maxFailures: 2, concurrency: 1 }, 'failed failed skipped', /2 item.* failed/],
  [
    'ok ok ok',
    { totalCost: 2, maxCost: 1.5, concurrency: 1 },
    'completed completed skipped',
    /up to \$1\.50[^]*cost is \$2/,
  ],
])('with two workers, %s under %j trips, and a retry with new limits goes on', async (words, guards, end, warning) => {
  const lab = await batchLab(['a', 'b']);
  const batch = await lab.batch(words, guards);
  expect([await statuses(batch), await warnings(batch)]).toEqual([end, expect.stringMatching(warning)]);
  expect(lab.requests).toHaveLength(end.match(/failed|completed/g).length);
  lab.isMended = true;
  await batch.retry({ totalCost: 10, concurrency: 1 });
  expect(await batch.result()).toMatchObject({ status: 'completed', costUsd: 3 });
  expect(await warnings(batch)).toContain(guards.maxCost ? 'up to $1.50' : 'up to $10');
});

test("the warning about the total counts a task's own limit", async () => {
  const lab = await batchLab();
  const request = lab.request('ok', { totalCost: 2, maxCost: 1, concurrency: 1 });
  request.tasks[0].maxCost = 7;
  expect(await warnings(await lab.client.startBatch(request))).toContain('up to $7');
});

describe('a retry', () => {
  test('leaves Fatal items without the flag, and what a person has finished', async () => {
    const lab = await batchLab();
    const batch = await lab.batch('fatal fail fail');
    await batch.result();
    lab.isMended = true;
    await lab.run({ resume: `${batch.id}~2` });
    await batch.retry();
    expect([await statuses(batch), lab.requests.length]).toEqual(['failed completed completed', 5]);
    expect(await warnings(batch)).toContain('--fatal');
    await batch.retry({ fatal: true });
    expect([await statuses(batch), lab.requests.length]).toEqual(['completed completed completed', 6]);
  });

  test('waits for an item that a person is resuming', async () => {
    const lab = await batchLab();
    const batch = await lab.batch('fail');
    await batch.result();
    const turn = await lab.begin({ resume: `${batch.id}~1`, prompt: '@hold' });
    await batch.retry();
    const events = batch.events();
    await events.next();
    expect((await events.next()).value).toMatchObject({ type: 'BatchItemStarted', turnId: turn.id });
    lab.isMended = true;
    expect([(await batch.result()).status, lab.requests.length]).toEqual(['completed', 2]);
  });

  test('does not wait for a canary that an aborted delivery skipped', async () => {
    const lab = await batchLab();
    const batch = await lab.batch('ok fail', { canary: 1 });
    await batch.result();
    await deliverBatch(lab.gateway.ledger, batch.id, { items: ['task 1'] }, {});
    await batch.abort();
    await batch.result();
    lab.isMended = true;
    await batch.retry();
    expect(await statuses(batch)).toBe('completed completed');
  });
});

test('a delivery that is refused before it starts is in the report, until the item goes on', async () => {
  const lab = await batchLab();
  const batch = await lab.batch('ok');
  await batch.result();
  const turn = await lab.begin({ resume: `${batch.id}~1`, prompt: '@hold' });
  await batch.deliver({ items: ['task 1'] });
  const refused = { code: 'BadRequest', message: expect.stringContaining('is still running') };
  expect((await batch.result()).items).toMatchObject([{ turnId: turn.id, deliveryError: refused }]);
  lab.isMended = true;
  await turn.ended;
  expect((await batch.report()).items).toMatchObject([{ status: 'completed', deliveryError: refused }]);
  await lab.run({ resume: turn.id, prompt: 'More.' });
  expect((await batch.report()).items[0].deliveryError).toBeUndefined();
});

test('turns have a fairness key and wait an hour; prune takes only a batch that has ended', async () => {
  const lab = await batchLab();
  const [ended, running] = [await lab.batch('ok'), await lab.batch('ok hold', { concurrency: 1 })];
  await ended.result();
  await lab.asked(3);
  const keyOf = async (id) => (await lab.temporal.workflow.getHandle(id).describe()).priority.fairnessKey;
  const keys = await Promise.all([`${ended.id}~1`, `${running.id}~1`, `${running.id}~2`].map(keyOf));
  expect([keys[0] === keys[1], keys[1] === keys[2]]).toEqual([false, true]);
  expect(JSON.stringify((await lab.gateway.ledger.turn(`${ended.id}~1`)).lifecycle.settings)).toMatch(
    /"waitForProvider\w*":(3600000|"1h")/,
  );

  expect((await lab.gateway.prune({ olderThan: '1ms' })).threadIds).toEqual([`${ended.id}~1`]);
  await expect(ended.report()).rejects.toThrow('There is no batch');
  lab.isMended = true;
  expect(await statuses(running)).toBe('completed completed');
});

test('the commands work through PAWL_URL, with a list on stdin', async () => {
  const [lab, shell, id] = [await batchLab(['a'], ApiLab), await Shell.create(), randomUUID()];
  const pawl = (code, args, input = '') => {
    const command = shell.pawl(['batch', ...args], lab.remoteEnv);
    command.child.stdin.end(input);
    return command.exit(code);
  };
  const names = ['=1+1', ' \u200B@SUM(A1)', 'a;-2,"x"'];
  const tasks = lab.request('ok fail ok').tasks.map((task, index) => ({ ...task, name: names[index] }));
  const gone = { prompt: 'Go.', workspace: { path: lab.file('gone') } };
  expect(await lab.remote.batches.dryRun({ tasks: [...tasks, gone] })).toMatchObject([{ name: 'task 4' }]);
  expect([lab.requests, await lab.remote.batches.list(10)]).toEqual([[], []]);

  const run = await pawl(
    1,
    ['run', '--json', '--id', id, '--tasks', '-'],
    tasks.map((task) => JSON.stringify(task)).join('\r\n'),
  );
  expect([run.all('BatchItemEnded').length, run.last.type]).toEqual([3, 'BatchComplete']);
  const rows = (await pawl(0, ['show', id, '--csv'])).stdout.trim().split('\n').slice(1);
  expect(rows.map((row) => row.split(`,${id}`)[0])).toEqual(["'=1+1", "'@SUM(A1)", '"a;-2,""x"""']);
  lab.isMended = true;
  await pawl(0, ['retry', id, '--max-cost', '5']);
  expect((await pawl(0, ['ls'])).stdout).toContain('3 completed');
  expect(await lab.remote.batches.refresh(id)).toEqual([]);

  const post = (route, body) => lab.outcome(`/v1/batches${route}`, { body: JSON.stringify(body) });
  const outcomes = [
    post('', { id, tasks: [gone] }),
    post('', { tasks: [{}] }),
    post('/none/abort', {}),
    post(`/${id}/deliver`, { items: ['x'] }),
    lab.outcome('/v1/batches/none/events'),
  ];
  expect((await Promise.all(outcomes)).map((outcome) => parseInt(outcome))).toEqual([409, 400, 404, 404, 404]);
  const tooMany = await pawl(2, ['run', '--repos', '-', 'Go.'], 'file:///nowhere\n'.repeat(10_001));
  expect([tooMany.stderr, lab.requests.length]).toEqual([expect.stringContaining('stdin has 10001 items'), 4]);
});
