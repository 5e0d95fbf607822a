// Temporal accepts a priority and a fairness key whether or not it acts on them, and no call says which. So this
// queues some empty workflows on a queue of their own, and looks at the order in which they come out.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowOptions } from '@temporalio/client';

interface QueueOrder {
  hasPriority: boolean;
  hasFairness: boolean;
}

/** Enough for the order to show through a queue's default of four partitions. */
const CROWD = 48;
const LATECOMERS = 6;
const HANDED_OUT = 24;
const DEADLINE_MS = 10_000;
/** A task reaches its queue a moment after its workflow has started. A busy server gets a second, longer chance. */
const SETTLE_MS = [200, 1500];

export async function measureQueueOrder(client: Client): Promise<QueueOrder> {
  const order = { hasPriority: false, hasFairness: false };
  for (const settleMs of SETTLE_MS) {
    const first = await firstOut(client, settleMs);
    const overtook = (group: string) => first.filter((id) => id.includes(group)).length >= LATECOMERS / 2;
    order.hasPriority ||= overtook('urgent');
    order.hasFairness ||= overtook('other');
    if (order.hasPriority && order.hasFairness) break;
  }
  return order;
}

/** The ids of those that Temporal hands out first. */
async function firstOut(client: Client, settleMs: number): Promise<string[]> {
  const { namespace } = client.options;
  const taskQueue = `pawl-doctor-${randomUUID()}`;
  const started: string[] = [];
  const inTime = <Result>(calls: () => Promise<Result>) => client.withDeadline(Date.now() + DEADLINE_MS, calls);

  async function queue(
    group: string,
    count: number,
    priorityOf: (id: string) => WorkflowOptions['priority'],
  ): Promise<void> {
    const ids = Array.from({ length: count }, (_, index) => `${taskQueue}-${group}-${index}`);
    started.push(...ids);
    const options = { taskQueue, workflowExecutionTimeout: '1 minute' } as const;
    await Promise.all(
      ids.map((id) => client.workflow.start('pawl-doctor', { ...options, workflowId: id, priority: priorityOf(id) })),
    );
  }

  try {
    return await inTime(async () => {
      await queue('crowd', CROWD, () => ({ fairnessKey: 'crowd' }));
      await sleep(settleMs / 2);
      await queue('other', LATECOMERS, (id) => ({ fairnessKey: id.slice(taskQueue.length) }));
      await queue('urgent', LATECOMERS, () => ({ fairnessKey: 'crowd', priorityKey: 1 }));
      await sleep(settleMs);
      const first: string[] = [];
      while (first.length < HANDED_OUT) {
        const task = await client.workflowService.pollWorkflowTaskQueue({ namespace, taskQueue: { name: taskQueue } });
        if (!task.workflowExecution?.workflowId) throw new Error('a queued workflow was not handed out');
        first.push(task.workflowExecution.workflowId);
      }
      return first;
    });
  } finally {
    // What may not be deleted times out.
    const remove = (workflowId: string) =>
      client.workflowService.deleteWorkflowExecution({ namespace, workflowExecution: { workflowId } });
    await inTime(() => Promise.allSettled(started.map(remove)));
  }
}
