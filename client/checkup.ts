import type { Client } from '@temporalio/client';
import { listGivenUp, liveHosts, type Ledger } from '../ledger/index.ts';
import { describeError } from '../protocol/errors.ts';
import type { Check } from '../protocol/operations.ts';
import { pawlCommand } from '../protocol/text.ts';
import { DEFAULT_TASK_QUEUE } from '../protocol/workflow.ts';
import { measureQueueOrder } from './queue-order.ts';

/** The oldest server that pawl is tested with. */
const OLDEST_TEMPORAL = '1.31';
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

export const DISK_REMEDY = 'Free some space on it. Workers and waiting turns then carry on by themselves.';

export const howToStartWorker = (taskQueue: string) =>
  `Start one with: ${pawlCommand('worker', ...(taskQueue === DEFAULT_TASK_QUEUE ? [] : ['--task-queue', taskQueue]))}`;

export async function checkCluster(
  ledger: Ledger,
  temporal: () => Promise<Client>,
  taskQueue: string,
  { isShared }: { isShared: boolean },
): Promise<Check[]> {
  let hosts: string[] = [];
  let pollers = 0;
  // Workers that cannot write cannot say that they are there.
  const fullDisk = await ledger.fullDisk();
  const reached = [
    await check('store', fullDisk ? DISK_REMEDY : STORE_REMEDY, async () => {
      if (fullDisk) throw new Error(fullDisk);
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
  if (reached.some(({ remedy }) => remedy)) return reached;
  // In local mode no turn waits for another.
  return [
    ...reached,
    judgeWorkers(taskQueue, hosts, pollers),
    ...(isShared ? [await checkScheduling(await temporal())] : []),
    ...(await checkOutbox(ledger)),
  ];
}

/** Silent unless something was given up, and never a failure: turns run all the same. */
async function checkOutbox(ledger: Ledger): Promise<Check[]> {
  const givenUp = await listGivenUp(ledger);
  const [latest] = givenUp;
  if (!latest) return [];
  const hosts = [...new Set(givenUp.map(({ host }) => host))].join(', ');
  const warning = `The latest was a ${latest.type}, at ${latest.at}: ${latest.error}\nGET /v1/webhooks/given-up lists them, and pawl prune removes them.`;
  return [{ name: 'webhooks', detail: `${givenUp.length} given up, for ${hosts}`, warning }];
}

/** Never a failure: turns run whatever their order. */
async function checkScheduling(client: Client): Promise<Check> {
  const name = 'scheduling';
  try {
    const { serverVersion } = await client.withDeadline(Date.now() + DEADLINE_MS, () =>
      client.workflowService.getSystemInfo({}),
    );
    const { hasPriority, hasFairness } = await measureQueueOrder(client);
    const isOld = serverVersion !== '' && serverVersion.localeCompare(OLDEST_TEMPORAL, 'en', { numeric: true }) < 0;
    const advice = [
      isOld && `Upgrade Temporal: pawl is not tested with a server older than ${OLDEST_TEMPORAL}.`,
      !hasPriority && '--priority has no effect. Set matching.useNewMatcher to true in the dynamic configuration.',
      !hasFairness &&
        '--fairness-key has no effect. Set matching.enableFairness to true, or on Temporal Cloud turn fairness on for the namespace.',
    ].filter(Boolean);
    const verdict = (holds: boolean) => (holds ? 'honoured' : 'ignored');
    const detail = `server ${serverVersion || 'of unknown version'}: priority is ${verdict(hasPriority)}, fairness is ${verdict(hasFairness)}`;
    return { name, detail, ...(advice.length > 0 && { warning: advice.join('\n') }) };
  } catch (error) {
    return { name, detail: 'priority and fairness could not be checked', warning: describeError(error) };
  }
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
