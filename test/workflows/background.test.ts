import { closeTurn } from '../../ledger/lifecycle/closing.ts';
import { storeLocation } from '../../store/location.ts';
import { callTool, exec, fault, reply, say } from '../../testing/index.ts';
import { processesNamed } from '../sandbox/fixtures.ts';
import { ClusterShell } from '../support/cluster-shell.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const nap = () => `sleep ${1000 + Math.random()}`;
const isNapping = (cmd) => processesNamed(cmd.replace(' ', '\0')).length > 0;
const warningsOf = (turn) => turn.all('Warning').map(({ message }) => message);

test("a sub-agent's background process outlasts it, serves the check, and is gone before the envelope", async () => {
  const cmd = nap();
  const lab = await Lab.start([
    reply(callTool('c1', 'spawn_agent', { prompt: 'Start it.' })),
    reply(exec('c2', `${cmd} & echo $! > /tmp/pid`)),
    done,
    done,
  ]);
  const turn = await lab.run({ check: 'kill -0 $(cat /tmp/pid)' });
  expect([turn.last.error, warningsOf(turn), isNapping(cmd)]).toEqual([null, [], false]);
});

test.each([
  [
    'during',
    'until [ -e /tmp/go ]; do sleep 0.01; done; touch late',
    'touch /tmp/go; until [ -e late ]; do sleep 0.01; done',
  ],
  ['after', `trap '> late; exit' TERM; ${nap()} & touch /tmp/set; wait`, 'until [ -e /tmp/set ]; do sleep 0.01; done'],
])('a change %s a passing check is in the diff, with a warning', async (when, writer, check) => {
  const lab = await Lab.start([reply(exec('c1', `(${writer}) &`)), done]);
  const turn = await lab.run({ check });
  expect(turn.last).toMatchObject({ error: null, changedFiles: ['late'] });
  expect(warningsOf(turn)).toEqual([expect.stringContaining(`Files changed ${when} the check`)]);
});

test.each([
  ['a restart', 5000, (lab) => lab.worker.drain().then(() => lab.startWorker())],
  ['a long wait', 2000, (lab) => lab.gateway.ledger.db.updateTable('turns').set({ since: 0 }).execute()],
])('%s for an approval ends the processes, and the model is told', async (_, lease_ms, interrupt) => {
  const cmd = nap();
  const lab = await Lab.start([reply(exec('c1', `${cmd} &`)), reply(exec('c2', 'touch made')), done], {
    worker: { lease_ms },
  });
  const turn = await lab.begin({ approval: 'always' });
  const request = (index) => until('a request', () => turn.all('ApprovalRequested')[index]);
  await lab.client.get(turn.id).approve((await request(0)).approvalId);
  const { approvalId } = await request(1);
  await interrupt(lab);
  await until('the end of the process', () => !isNapping(cmd));
  await lab.client.get(turn.id).approve(approvalId);
  expect((await turn.ended).end('c2')).toMatchObject({
    outcome: 'completed',
    output: expect.stringContaining('started anew'),
  });
});

test("a frozen worker's background work is gone before TurnAborted", async () => {
  const cmd = nap();
  const lab = await Lab.create([reply(exec('c1', `trap '' TERM; setsid ${cmd} &`)), fault.stall()]);
  lab.configure({ worker: { lease_ms: 3000 } });
  await lab.connect();
  const shell = await ClusterShell.create();
  const env = { ...lab.env, PAWL_STORE: storeLocation(lab.env) };
  const { child } = shell.pawl(['worker', '--task-queue', lab.taskQueue], env);
  const turn = await lab.begin();
  await until('the process', () => lab.requests[1] && isNapping(cmd));
  const { ledger } = lab.gateway;
  // Under the turn's lock, so that the worker does not freeze with SQLite's.
  await ledger.update(turn.id, () => child.kill('SIGSTOP'));
  const { type } = await closeTurn(ledger, turn.id, { type: 'aborted', reason: 'interrupted' });
  expect([type, isNapping(cmd)]).toEqual(['TurnAborted', false]);
});
