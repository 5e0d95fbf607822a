// The floor's worker and client. For each message { turns, steps } it runs that many workflows at once, and answers.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { activityInfo } from '@temporalio/activity';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';

const [address, concurrency] = [process.argv[2], Number(process.argv[3])];
const taskQueue = 'floor';
const arrivalsOf = new Map();

Runtime.install({ logger: new DefaultLogger('ERROR') });
const connection = await NativeConnection.connect({ address });
const client = new Client({ connection });
const polls = Math.max(2, Math.ceil(concurrency / 8));
const worker = await Worker.create({
  connection,
  taskQueue,
  workflowsPath: path.join(import.meta.dirname, 'workflow.js'),
  activities: {
    sample: async () => void arrivalsOf.get(activityInfo().workflowExecution.workflowId).push(performance.now()),
    act: async () => {},
  },
  // A lone workflow is faster on the main thread.
  debugMode: concurrency === 1,
  // With slots to spare, every activity is dispatched eagerly and no workflow leaves the cache.
  maxConcurrentActivityTaskExecutions: 10_000,
  maxConcurrentWorkflowTaskExecutions: Math.max(40, concurrency),
  maxCachedWorkflows: Math.max(100, concurrency * 2),
  maxConcurrentActivityTaskPolls: polls,
  maxConcurrentWorkflowTaskPolls: polls * 2,
});

async function runTurn(steps) {
  const workflowId = randomUUID();
  const arrivals = [];
  arrivalsOf.set(workflowId, arrivals);
  await client.workflow.execute('floor', { workflowId, taskQueue, args: [steps] });
  return { workflowId, arrivals };
}

process.on('message', ({ turns, steps }) => {
  void Promise.all(Array.from({ length: turns }, () => runTurn(steps))).then((results) => process.send(results));
});
process.send('ready');
await worker.run();
