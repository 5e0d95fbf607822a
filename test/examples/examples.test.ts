import { randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { callTool, exec, fault, reply, say } from '../../testing/index.ts';
import { ClusterShell, printed } from '../support/cluster-shell.ts';
import { Lab } from '../support/lab.ts';

const example = (file) => fileURLToPath(new URL(`../../examples/${file}`, import.meta.url));

async function runExample(lab, file, ...args) {
  const env = { ...lab.env, TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS, PAWL_TASK_QUEUE: lab.taskQueue };
  const options = { env, extendEnv: false, reject: false, timeout: 60_000 };
  const { exitCode, stdout, stderr } = await execa(process.execPath, [example(file), ...args], options);
  if (!stdout) throw new Error(stderr);
  return {
    exitCode,
    lines: stdout
      .split('\n')
      .sort()
      .map((line) => JSON.parse(line)),
  };
}

const write = reply(exec('c1', 'echo x > new'));

test('the batch reports each job, and repeats none when it is run again', async () => {
  const lab = await Lab.start([write, reply(say('Done.'))]);
  lab.commit();
  const [good, bad] = [lab.workspace, lab.outside].map((folder) => pathToFileURL(folder).href);
  const args = [randomUUID(), 'Add a file.', good, bad];
  const first = await runExample(lab, 'batch.js', ...args);
  expect(first).toEqual({
    exitCode: 1,
    lines: expect.arrayContaining([
      { name: good, status: 'completed', changedFiles: ['new'] },
      { name: bad, status: 'failed', error: 'WorkspaceInvalid', changedFiles: [] },
    ]),
  });
  expect(first.lines).toHaveLength(2);
  expect(await runExample(lab, 'batch.js', ...args)).toEqual(first);
  expect(lab.requests).toHaveLength(2);
});

test('the parent runs two children in one thread, and gets a failed one as a value', async () => {
  const lab = await Lab.start([write, reply(say('Done.')), reply(say('No risks.')), fault.status(401)]);
  expect(await runExample(lab, 'parent/run.js', lab.workspace, 'Add a file.')).toEqual({
    exitCode: 0,
    lines: [{ changedFiles: ['new'], review: 'No risks.' }],
  });
  const [review, change] = await lab.client.list();
  expect(review).toMatchObject({ threadId: change.turnId, options: { sandbox: 'read-only' } });
  expect(await runExample(lab, 'parent/run.js', lab.workspace, 'Again.')).toEqual({
    exitCode: 1,
    lines: [{ changedFiles: [], error: 'Unauthorized' }],
  });
});

test('a release is announced only when that is approved, and only once', async () => {
  const announce = (id, version) => reply(callTool(id, 'announce_release', { version, notes: 'Faster.' }));
  const calls = [announce('c1', '2.0.0'), announce('c2', '1.1.0'), announce('c3', '1.1.0')];
  const shell = await ClusterShell.create([...calls, reply(say('Announced.'))]);
  const worker = shell.pawl(['worker', '--tools', example('release/tools.js')], { RELEASE_OUTBOX: shell.outside });
  await printed(worker, 'worker ready');
  const run = shell.spawn(process.execPath, [example('release/run.js'), shell.workspace]);
  run.child.stdin.end('Nothing broke.\ny\ny\n');
  expect((await run.exit(0)).stdout).toBe('Announced.\n');
  expect(readdirSync(shell.outside)).toEqual(['1.1.0.md']);
  expect(shell.requests[3].text).toMatch(/Nothing broke[^]*1.1.0 is announced[^]*already announced/);
});
