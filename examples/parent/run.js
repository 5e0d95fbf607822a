// Runs the parent workflow on a worker of its own. pawl's workers run the children.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import { NativeConnection, Worker } from '@temporalio/worker';

const [folder, prompt] = process.argv.slice(2);
if (!prompt) {
  console.error('Usage: node run.js FOLDER PROMPT');
  process.exit(2);
}

const { TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: namespace, PAWL_TASK_QUEUE } = process.env;
const connection = await NativeConnection.connect({ address });
try {
  const id = `parent-${randomUUID()}`;
  const workflowsPath = fileURLToPath(new URL('workflows.js', import.meta.url));
  const worker = await Worker.create({ connection, namespace, taskQueue: id, workflowsPath });
  const { change, review } = await worker.runUntil(
    new Client({ connection, namespace }).workflow.execute('changeAndReview', {
      workflowId: id,
      taskQueue: id,
      args: [{ prompt, workspace: { path: path.resolve(folder) }, taskQueue: PAWL_TASK_QUEUE || 'pawl' }],
    }),
  );
  const last = review ?? change;
  const error = last.type === 'TurnAborted' ? 'aborted' : last.error?.code;
  console.log(JSON.stringify({ changedFiles: change.changedFiles, review: review?.lastAgentMessage, error }));
  if (error) process.exitCode = 1;
} finally {
  await connection.close();
}
