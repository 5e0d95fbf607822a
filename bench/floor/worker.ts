// The floor's worker and client. For each `Load` that it is sent, it runs that many workflows at once, and answers.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { activityInfo } from '@temporalio/activity';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { barrier } from '../shared/async.ts';

export type Load = { turns: number; steps: number };

export interface Timings {
  /** `arrivals` is when each step began. */
  turns: { workflowId: string; arrivals: number[] }[];
  /** When the last turn reached its first step. */
  openedAt: number;
  wholeMs: number;
}

const [address, concurrency] = [process.argv[2], Number(process.argv[3])];
const taskQueue = 'floor';
const arrivalsOf = new Map<string | undefined, number[]>();
let firstStep: ReturnType<typeof barrier>;

async function sample() {
  const step = arrivalsOf.get(activityInfo().workflowExecution?.workflowId)?.push(performance.now());
  if (step === 1) await firstStep.arrive();
}

Runtime.install({ logger: new DefaultLogger('ERROR') });
const connection = await NativeConnection.connect({ address, grpcCompression: { codec: 'none' } });
const client = new Client({ connection });
const polls = Math.max(2, Math.ceil(concurrency / 8));
const worker = await Worker.create({
  connection,
  taskQueue,
  workflowsPath: path.join(import.meta.dirname, 'workflow.js'),
  activities: { sample, act: async () => {} },
  // A lone workflow is faster on the main thread.
  debugMode: concurrency === 1,
  // With slots to spare, every activity is dispatched eagerly and no workflow leaves the cache.
  maxConcurrentActivityTaskExecutions: 10_000,
  maxConcurrentWorkflowTaskExecutions: Math.max(40, concurrency),
  maxCachedWorkflows: Math.max(100, concurrency * 2),
  maxConcurrentActivityTaskPolls: polls,
  maxConcurrentWorkflowTaskPolls: polls * 2,
});

async function runTurn(steps: number) {
  const workflowId = randomUUID();
  const arrivals: number[] = [];
  arrivalsOf.set(workflowId, arrivals);
  await client.workflow.execute('floor', { workflowId, taskQueue, args: [steps] });
  return { workflowId, arrivals };
}

async function runAtOnce(load: Load): Promise<Timings> {
  firstStep = barrier(load.turns);
  const startedAt = performance.now();
  const turns = await Promise.all(Array.from({ length: load.turns }, () => runTurn(load.steps)));
  return { turns, wholeMs: performance.now() - startedAt, openedAt: await firstStep.opened };
}

process.on('message', (load: Load) => void runAtOnce(load).then((timings) => process.send?.(timings)));
process.send?.('ready');
await worker.run();
