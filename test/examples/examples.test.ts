import { randomUUID } from 'node:crypto';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { exec, fault, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';

async function runExample(lab, file, ...args) {
  const env = { ...lab.env, TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS, PAWL_TASK_QUEUE: lab.taskQueue };
  const script = fileURLToPath(new URL(`../../examples/${file}`, import.meta.url));
  const options = { env, extendEnv: false, reject: false, timeout: 60_000 };
  const { exitCode, stdout, stderr } = await execa(process.execPath, [script, ...args], options);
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
  const name = randomUUID();
  const args = [name, 'Add a file.', ...[lab.workspace, lab.outside].map((folder) => pathToFileURL(folder).href)];
  const first = await runExample(lab, 'batch.js', ...args);
  expect(first).toEqual({
    exitCode: 1,
    lines: [
      { id: `${name}-1`, status: 'completed', changedFiles: ['new'] },
      { id: `${name}-2`, status: 'failed', error: 'WorkspaceInvalid', changedFiles: [] },
    ],
  });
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
