import { fileURLToPath } from 'node:url';
import { Ledger } from '../../../ledger/ledger.ts';
import { closeTurn } from '../../../ledger/lifecycle/closing.ts';
import { liveProcess } from '../../../sandbox/processes.ts';
import { storeLocation } from '../../../store/location.ts';
import { callTool, fault, reply } from '../../../testing/index.ts';
import { ClusterShell, printed } from '../../support/cluster-shell.ts';
import { Lab } from '../../support/lab.ts';
import { afterTest, LONG_COMMAND, until } from '../../support/scratch.ts';

test('a stdio server does not outlive a killed worker', async () => {
  const shell = await ClusterShell.create([reply(callTool('c1', 'mcp__notes__hang', {}))]);
  const args = [fileURLToPath(new URL('server.js', import.meta.url)), 'stdio', 'journal'];
  shell.configure({ mcp_servers: { notes: { command: process.execPath, args } } });
  const worker = await printed(shell.pawl(['worker']), 'worker ready');
  await shell.run('--detach').exit(0);
  await until('the call', () => shell.lines('../journal'));
  const pid = Number(shell.read('../journal.pid'));
  expect(liveProcess(pid)).toBeTruthy();
  worker.child.kill('SIGKILL');
  await until('the end of the server', () => !liveProcess(pid));
});

test("a frozen worker's server and session are gone before TurnAborted", async () => {
  const session = callTool('c1', 'exec_command', { cmd: LONG_COMMAND, yield_time_ms: 100 });
  const lab = await Lab.create([reply(session), fault.stall()]);
  const server = [process.execPath, fileURLToPath(new URL('server.js', import.meta.url)), 'stdio', 'journal'];
  const args = ['-c', 'setsid sleep 600 >/dev/null & echo $! >> journal.pid; exec "$@"', 'sh', ...server];
  lab.configure({ worker: { lease_ms: 4000 }, mcp_servers: { notes: { command: 'sh', args } } });
  await lab.connect();
  const shell = await ClusterShell.create();
  const { child } = shell.pawl(['worker', '--task-queue', lab.taskQueue], {
    ...lab.env,
    PAWL_STORE: storeLocation(lab.env),
  });
  const turn = await lab.begin();
  await until('the session', () => lab.requests[1] && lab.lines('ticks'));
  const pids = lab.read('../journal.pid').trim().split('\n').map(Number);
  expect(pids.filter(liveProcess)).toHaveLength(2);

  const ledger = await Ledger.open(lab.env);
  afterTest(() => ledger.close());
  // Under the turn's lock, so that the worker does not freeze with SQLite's.
  await ledger.update(turn.id, () => child.kill('SIGSTOP'));
  const { type } = await closeTurn(ledger, turn.id, { type: 'aborted', reason: 'interrupted' });
  expect([type, pids.filter(liveProcess), await lab.isTicking()]).toEqual(['TurnAborted', [], false]);
  await turn.ended;
});
