import { Client, Connection } from '@temporalio/client';
import { connect, createWorker } from '../../index.ts';
import { announceHost, Ledger } from '../../ledger/index.ts';
import { hostQueueOf } from '../../protocol/workflow.ts';
import { storeLocation } from '../../store/index.ts';
import { exec, fault, reply, say } from '../../testing/index.ts';
import { keepHistory } from '../support/histories.ts';
import { impatientTemporal } from '../support/impatient-temporal.ts';
import { afterTest, Scratch, until } from '../support/scratch.ts';

/** A server that asks for continue-as-new after every step. */
async function impatientCluster(scratch) {
  const env = { ...scratch.env, TEMPORAL_ADDRESS: await impatientTemporal(scratch, 10), PAWL_LOG_LEVEL: 'silent' };
  const worker = await createWorker({ env });
  const client = await connect({ env });
  const connection = await Connection.connect({ address: env.TEMPORAL_ADDRESS });
  afterTest(() => Promise.all([worker.drain({ graceMs: 0 }), client.close(), connection.close()]));
  return { env, worker, client, temporal: new Client({ connection }) };
}

test('a long turn continues as new with its retry budget, and an abort is never lost between runs', async () => {
  const mark = (id) => exec(id, 'echo x >> marks');
  const scratch = await Scratch.create([
    reply(mark('c1')),
    fault.cut(mark('c2')),
    fault.cut(mark('c3')),
    reply(say('Too late.')),
  ]);
  scratch.configure({ provider: { max_retries: 1 } });
  const { client, temporal } = await impatientCluster(scratch);
  const workspace = { path: scratch.workspace };

  const result = await client.run({ id: 'long', prompt: 'Go.', workspace });
  expect([result.error.code, scratch.requests.length, scratch.lines('marks')]).toEqual([
    'ResponseStreamConnectionFailed',
    3,
    3,
  ]);
  await temporal.workflow
    .getHandle('long')
    .result()
    .catch(() => {});
  const last = await temporal.workflow.getHandle('long').fetchHistory();
  const earlierRun = last.events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  expect(earlierRun).not.toBe('');
  await keepHistory('continued-as-new', temporal.workflow.getHandle('long', earlierRun));
  await keepHistory('continued-run', temporal.workflow.getHandle('long'));

  scratch.model.script = (request) => reply(exec(`d${request.index}`, 'true'));
  for (const requests of [2, 3, 4]) {
    const turn = await client.start({ prompt: 'Go on for ever.', workspace });
    const before = scratch.requests.length;
    await until('some steps', () => scratch.requests.length >= before + requests);
    await temporal.workflow.getHandle(turn.id).signal('abort');
    expect((await turn.result()).status).toBe('aborted');
  }
});

test('a turn whose host takes no task continues as new in mid-step, and its call runs once', async () => {
  const scratch = await Scratch.create([reply(exec('c1', 'echo x >> marks')), reply(say('Done.'))]);
  const { env, worker, client, temporal } = await impatientCluster(scratch);
  const turn = await client.start({ prompt: 'Go.', workspace: { path: scratch.workspace }, approval: 'always' });
  const { approvalId } = await until('an approval', async () => (await turn.status()).approvals[0]);

  // The host seems to be there, and does not poll.
  const other = await createWorker({ env: { ...env, PAWL_STORE: storeLocation(env), PAWL_HOME: `${scratch.root}/b` } });
  const ledger = await Ledger.open(env);
  afterTest(() => Promise.all([other.drain({ graceMs: 0 }), ledger.close()]));
  await worker.drain({ graceMs: 0 });
  await announceHost(ledger, { queue: hostQueueOf(worker.hostId), name: 'deaf', taskQueue: 'pawl' }, 600_000);
  const workflow = temporal.workflow.getHandle(turn.id);
  const { runId } = await workflow.describe();
  await turn.approve(approvalId);
  await until('a new run', async () => (await workflow.describe()).runId !== runId);

  const again = await createWorker({ env });
  afterTest(() => again.drain({ graceMs: 0 }));
  expect([(await turn.result()).status, scratch.lines('marks'), scratch.requests.length]).toEqual(['completed', 1, 2]);
  await keepHistory('continued-while-acquiring', temporal.workflow.getHandle(turn.id, runId));
});
