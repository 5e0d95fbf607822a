import type { Client } from '@temporalio/client';
import { liveHosts, type Ledger } from '../ledger/index.ts';
import { describeError } from '../protocol/errors.ts';
import type { Check } from '../protocol/operations.ts';
import { pawlCommand } from '../protocol/text.ts';
import { DEFAULT_TASK_QUEUE } from '../protocol/workflow.ts';

const DEADLINE_MS = 5000;
const WORKFLOW_QUEUE = 1;

/** Runs one check. `look` says what it found, or throws what is wrong. */
export async function check(name: string, remedy: string, look: () => Promise<string>): Promise<Check> {
  try {
    return { name, detail: await look() };
  } catch (error) {
    return { name, detail: describeError(error), remedy };
  }
}

export const STORE_REMEDY = "Set PAWL_STORE to the workers' database, and check that it is up.";

export const howToStartWorker = (taskQueue: string) =>
  `Start one with: ${pawlCommand('worker', ...(taskQueue === DEFAULT_TASK_QUEUE ? [] : ['--task-queue', taskQueue]))}`;

export async function checkCluster(
  ledger: Ledger,
  temporal: () => Promise<Client>,
  taskQueue: string,
): Promise<Check[]> {
  let hosts: string[] = [];
  let pollers = 0;
  const reached = [
    await check('store', STORE_REMEDY, async () => {
      hosts = await liveHosts(ledger, taskQueue);
      return 'answers';
    }),
    await check(
      'temporal',
      'Check TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and the credentials, and that the server is up.',
      async () => {
        const client = await temporal();
        const { namespace } = client.options;
        const queue = await client.withDeadline(Date.now() + DEADLINE_MS, () =>
          client.workflowService.describeTaskQueue({
            namespace,
            taskQueue: { name: taskQueue },
            taskQueueType: WORKFLOW_QUEUE,
          }),
        );
        pollers = queue.pollers.length;
        return `namespace ${namespace} answers`;
      },
    ),
  ];
  return reached.some(({ remedy }) => remedy) ? reached : [...reached, judgeWorkers(taskQueue, hosts, pollers)];
}

/** A worker shows in both places, unless it has been given another store or cluster than this client. */
function judgeWorkers(taskQueue: string, hosts: string[], pollers: number): Check {
  const name = 'workers';
  if (hosts.length && pollers)
    return { name, detail: `${hosts.length} on queue ${taskQueue}: ${hosts.slice(0, 10).join(', ')}` };
  if (hosts.length) {
    return {
      name,
      detail: `this store's workers do not poll queue ${taskQueue} on this cluster`,
      remedy: 'Use the same TEMPORAL_* variables as the workers.',
    };
  }
  const otherStore = pollers
    ? '\nOne polled it within the last minutes: if it is still up, use the same PAWL_STORE as it does.'
    : '';
  return {
    name,
    detail: `none serves queue ${taskQueue} with this store`,
    remedy: howToStartWorker(taskQueue) + otherStore,
  };
}
