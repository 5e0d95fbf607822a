import { randomUUID } from 'node:crypto';
import { createWorker } from '../../index.ts';
import { exec, reply } from '../../testing/index.ts';
import { freePort } from '../../workers/local/dev-server.ts';
import { ClusterShell, printed } from '../support/cluster-shell.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const PAWL = JSON.stringify(new URL('../../dist/index.js', import.meta.url).href);
const embed = (shell, code) =>
  shell.spawn(process.execPath, [shell.write(`${shell.outside}/main.mjs`, `import * as pawl from ${PAWL};\n${code}`)]);

test('a worker refuses to start on a set-up that could not work, and names the cause', async () => {
  const lab = await Lab.create();
  const refusals = [
    { cause: /TEST_API_KEY/, variables: { TEST_API_KEY: '' } },
    { cause: /PAWL_LOG_LEVEL/, variables: { PAWL_LOG_LEVEL: 'loud' } },
    { cause: /absent/, variables: { TEMPORAL_NAMESPACE: 'absent' } },
    { cause: /TEMPORAL_ADDRESS/, variables: { TEMPORAL_ADDRESS: `127.0.0.1:${await freePort()}` } },
    { cause: /store/i, variables: { PAWL_STORE: lab.write('notes', 'This is no database. '.repeat(50)) } },
    { cause: /bwrap|sandbox/i, variables: { PATH: `${lab.file('bin')}:${lab.env.PATH}` } },
    { cause: /modle/, options: { config: { modle: 'm' } } },
    { cause: /concurrency/, options: { concurrency: 0 } },
  ];
  lab.write('bin/bwrap', '#!/bin/sh\nexit 1\n', 0o755);
  for (const { cause, variables, options } of refusals) {
    const env = { ...lab.env, TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS, ...variables };
    const refusal = { name: 'UsageError', message: expect.stringMatching(cause) };
    await expect(createWorker({ env, taskQueue: lab.taskQueue, ...options })).rejects.toMatchObject(refusal);
  }
});

test('a program ends by itself after drain and close', async () => {
  const shell = await ClusterShell.create([reply(exec('c1', 'echo x >> marks')), reply()]);
  const program = embed(
    shell,
    `const [worker, client] = [await pawl.createWorker(), await pawl.connect()];
     await client.run({ prompt: 'Go.', workspace: { path: process.cwd() } });
     await Promise.all([worker.drain({ graceMs: 600_000 }), client.close()]);`,
  );
  await program.exit(0);
  expect(shell.lines('marks')).toBe(1);
});

test("under Temporal's own signal handling, a running tool still gets its grace", async () => {
  const command = 'touch begun; until [ -e go ]; do sleep 0.05; done; sleep 1; echo x >> marks';
  const shell = await ClusterShell.create([reply(exec('c1', command))]);
  const program = embed(shell, 'await (await pawl.createWorker()).stopped;');
  await shell.run('--detach', '--id', randomUUID()).exit(0);
  await until('the command', () => shell.read('begun') === '');
  program.child.kill('SIGTERM');
  await printed(program, '"draining"');
  shell.write('go', '');
  await program.exit(0);
  expect(shell.lines('marks')).toBe(1);
});
