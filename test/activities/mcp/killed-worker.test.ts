import { fileURLToPath } from 'node:url';
import { liveProcess } from '../../../sandbox/processes.ts';
import { callTool, reply } from '../../../testing/index.ts';
import { ClusterShell, printed } from '../../support/cluster-shell.ts';
import { until } from '../../support/scratch.ts';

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
