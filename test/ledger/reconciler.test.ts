import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import { countTakenSlots } from '../../ledger/hosts.ts';
import { admit } from '../../ledger/lifecycle/admission.ts';
import { Reconciler } from '../../ledger/reconciler.ts';
import { exec, fault, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const jobIn = (lab) => ({ prompt: 'Go.', workspace: { path: lab.workspace } });
const reconcilerOf = (lab, host, temporal = lab.temporal) =>
  new Reconciler(lab.gateway.ledger, async () => temporal, host);
const statusOf = async (lab, id) => (await lab.gateway.ledger.turn(id))?.lifecycle.status;

async function withoutWorker(script = [done]) {
  const lab = await Lab.create(script);
  await lab.connect();
  return lab;
}

/** Makes every turn a minute older, and then sweeps as a worker does. */
async function sweepLater(lab, reconciler = reconcilerOf(lab)) {
  await sql`update turns set since = since - 60000, created_at = created_at - 60000`.execute(lab.gateway.ledger.db);
  await reconciler.sweep('host');
}

async function deleteWorkflow(lab, workflowId) {
  await lab.temporal.workflow.getHandle(workflowId).terminate();
  await lab.temporal.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
  });
  await until('the deletion', async () => (await reconcilerOf(lab).stateOf(workflowId)) === 'missing', 80_000);
}

/** A client whose every request about a workflow fails, as in an outage. */
const unreachable = ({ temporal }) => {
  const fail = () => Promise.reject(new Error('Temporal is away.'));
  const workflow = { start: fail, getHandle: () => ({ describe: fail, signal: fail }) };
  return Object.create(temporal, { workflow: { value: workflow } });
};

/** A client of a cluster that has never heard of these turns. */
const elsewhere = ({ temporal }) => {
  const describeNamespace = async () => ({ namespaceInfo: { id: 'another' } });
  const workflow = { getHandle: () => temporal.workflow.getHandle(randomUUID()) };
  return Object.create(temporal, { workflow: { value: workflow }, workflowService: { value: { describeNamespace } } });
};

describe('a start', () => {
  test('that its client did not live to make is made by a sweep, once, with its scheduling', async () => {
    const lab = await Lab.start([done]);
    const admission = { id: randomUUID(), taskQueue: lab.taskQueue, request: jobIn(lab), scheduling: { priority: 1 } };
    await reconcilerOf(lab).admit(admission);
    await Promise.all([sweepLater(lab), sweepLater(lab)]);
    const turn = await lab.follow(admission.id).ended;
    expect([turn.last.error, lab.requests.length]).toEqual([null, 1]);
    expect((await turn.workflow.describe()).priority.priorityKey).toBe(1);
  });

  test('that failed in an outage is made when the request is repeated', async () => {
    const lab = await Lab.start([done]);
    const admission = { id: randomUUID(), taskQueue: lab.taskQueue, request: jobIn(lab), scheduling: {} };
    await expect(reconcilerOf(lab, undefined, unreachable(lab)).start(admission)).rejects.toThrow('is stored');
    expect((await lab.client.run({ id: admission.id, ...jobIn(lab) })).status).toBe('completed');
  });

  test('that Temporal refuses leaves no turn, and frees its id and its thread', async () => {
    const lab = await Lab.start([done, done]);
    const [id, next] = [randomUUID(), randomUUID()];
    for (const bad of [{ fairnessKey: '語'.repeat(30) }, { taskQueue: '/_sys/x' }]) {
      await expect(lab.client.start({ id, ...jobIn(lab), ...bad })).rejects.toMatchObject({ reason: 'invalid' });
    }
    expect(await lab.client.list()).toEqual([]);
    await lab.client.run({ id, ...jobIn(lab) });
    await expect(lab.client.resume(id, { id: next, taskQueue: '/_sys/x' })).rejects.toMatchObject({
      reason: 'invalid',
    });
    expect((await (await lab.client.resume(id, { id: next })).result()).status).toBe('completed');
  });

  test('that Temporal refuses only after its client has gone ends the turn', async () => {
    const lab = await withoutWorker();
    const admission = { id: randomUUID(), taskQueue: '/_sys/x', request: jobIn(lab), scheduling: {} };
    await reconcilerOf(lab).admit(admission);
    await sweepLater(lab);
    expect((await lab.client.get(admission.id).status()).error).toMatchObject({ code: 'BadRequest' });
  });

  test('under the id of an unrelated workflow is refused, and that workflow hears nothing', async () => {
    const lab = await withoutWorker();
    const id = randomUUID();
    const billing = await lab.temporal.workflow.start('billing', { workflowId: id, taskQueue: 'other' });
    await expect(lab.client.start({ id, ...jobIn(lab) })).rejects.toMatchObject({ reason: 'conflict' });
    await expect(lab.client.get(id).abort()).rejects.toMatchObject({ reason: 'notFound' });

    // The first release admitted such a turn.
    await admit(lab.gateway.ledger, { id, taskQueue: lab.taskQueue, request: jobIn(lab) });
    await lab.client.get(id).abort();
    const { events } = await billing.fetchHistory();
    expect([await statusOf(lab, id), events.filter((event) => event.workflowExecutionSignaledEventAttributes)]).toEqual(
      ['aborted', []],
    );
  });
});

describe('a turn whose workflow is gone', () => {
  test('is closed and gives up its slot, and a queued one is not started again', async () => {
    const lab = await Lab.start([fault.silence()], { worker: { max_active_turns: 1 } });
    const [running, queued] = [
      await lab.client.start(jobIn(lab)),
      await until('a request', () => lab.requests.length && lab.client.start(jobIn(lab))),
    ];
    await lab.worker.drain({ graceMs: 0 });
    await Promise.all([running, queued].map(({ id }) => deleteWorkflow(lab, id)));

    await sweepLater(lab, reconcilerOf(lab, { id: 'stranger', taskQueue: lab.taskQueue }, elsewhere(lab)));
    expect([await statusOf(lab, running.id), await statusOf(lab, queued.id)]).toEqual(['running', 'running']);
    await sweepLater(lab);
    for (const turn of [running, queued])
      expect(await turn.result()).toMatchObject({ status: 'aborted', reason: 'terminated' });
    expect(await countTakenSlots(lab.gateway.ledger, lab.worker.hostId)).toBe(0);
  });

  test("that the first release stored is closed only by its own queue's workers", async () => {
    const lab = await withoutWorker();
    const id = randomUUID();
    await admit(lab.gateway.ledger, { id, taskQueue: lab.taskQueue, request: jobIn(lab) });
    const ownWorker = reconcilerOf(lab, { id: 'host', taskQueue: lab.taskQueue });
    await ownWorker.reconcile(id);
    await sweepLater(lab, reconcilerOf(lab, { id: 'host', taskQueue: 'other' }));
    expect(await statusOf(lab, id)).toBe('running');
    await sweepLater(lab, ownWorker);
    expect(await statusOf(lab, id)).toBe('aborted');
  });
});

describe('while Temporal is away', () => {
  async function waitingForApproval() {
    const lab = await Lab.start([reply(exec('c1', 'echo x >> marks')), done]);
    const turn = await lab.begin({ approval: 'always' });
    const { approvalId } = await until('a request', () => turn.all('ApprovalRequested')[0]);
    await until('the timer', async () => (await turn.workflow.query('status')).waitingOn === 'approval');
    return { lab, turn, approvalId, cutOff: reconcilerOf(lab, undefined, unreachable(lab)) };
  }

  test('an approval stands, may be repeated but not reversed, and is delivered afterwards', async () => {
    const { lab, turn, approvalId, cutOff } = await waitingForApproval();
    await cutOff.decide(turn.id, { approvalId, decision: 'approve' });
    await cutOff.decide(turn.id, { approvalId, decision: 'approve' });
    await expect(cutOff.decide(turn.id, { approvalId, decision: 'deny' })).rejects.toMatchObject({
      reason: 'notFound',
    });
    await sweepLater(lab);
    expect([(await turn.ended).last.error, lab.lines('marks'), turn.all('ApprovalResolved').length]).toEqual([
      null,
      1,
      1,
    ]);
  });

  test('an abort stands, and is delivered afterwards', async () => {
    const { lab, turn, cutOff } = await waitingForApproval();
    await expect(cutOff.abort(turn.id, 'interrupted')).rejects.toThrow('away');
    await sweepLater(lab);
    expect([(await turn.workflow.result()).type, lab.lines('marks')]).toEqual(['TurnAborted', 0]);
  });
});

test("an abort ends a delayed turn's workflow too", async () => {
  const lab = await Lab.start([done]);
  const turn = await lab.client.start({ ...jobIn(lab), startDelay: '1h' });
  await turn.abort();
  expect([(await lab.temporal.workflow.getHandle(turn.id).result()).type, lab.requests.length]).toEqual([
    'TurnAborted',
    0,
  ]);
});

test('a bug in bookkeeping is Fatal, and is not tried again', async () => {
  const lab = await withoutWorker();
  const turn = await lab.client.start(jobIn(lab));
  await lab.gateway.ledger.db.updateTable('requests').set({ body: 'null' }).execute();
  await lab.startWorker();
  const workflow = lab.temporal.workflow.getHandle(turn.id);
  await expect(workflow.result()).rejects.toMatchObject({
    cause: { type: 'Fatal', message: expect.stringContaining('TypeError') },
  });

  await lab.gateway.ledger.db
    .updateTable('requests')
    .set({ body: JSON.stringify(jobIn(lab)) })
    .execute();
  expect((await turn.result()).error).toMatchObject({ code: 'Fatal' });
});
