// A batch with more items than may run at once. Each item is a thread like any other from then on.
import type { Batch } from './checker/evidence.ts';
import { promptFor } from './plans.ts';
import type { Parts } from './threads.ts';
import { PATIENCE_MS, retry } from './timing.ts';

const ITEMS = 3;
const CONCURRENCY = 2;

export async function runBatch(id: string, { client, threads, turns }: Parts): Promise<Batch> {
  const items = await Promise.all(
    Array.from({ length: ITEMS }, async (_, index) => {
      const thread = await threads.create(`${id}i${index}`, 'batch');
      return { thread, plan: threads.plan(thread, 1, 'commands') };
    }),
  );
  const tasks = items.map(({ thread, plan }) => ({
    name: plan.name,
    prompt: promptFor(plan),
    workspace: thread.workspace,
  }));
  const batch: Batch = { id, names: tasks.map(({ name }) => name), started: [], reported: [] };
  const following: Promise<unknown>[] = [];

  function follow(name: string, turnId: string): void {
    const { thread, plan } = items.find((item) => item.plan.name === name)!;
    batch.started.push(name);
    thread.latestTurnId = turnId;
    following.push(turns.adopt({ id: turnId, thread: thread.id, startedBy: 'batch' }, plan));
  }

  try {
    const handle = await retry(() => client.startBatch({ id, tasks, concurrency: CONCURRENCY }));
    const signal = AbortSignal.timeout(PATIENCE_MS);
    let after: number | undefined;
    await retry(async () => {
      for await (const event of handle.events({ after, signal })) {
        after = event.seq;
        if (event.type === 'BatchItemStarted') follow(event.name, event.turnId);
      }
    });
    const report = await retry(() => handle.report());
    batch.reported = report.items.map(({ name, turnId, status }) => ({ name, turnId, status }));
  } catch (error) {
    batch.trouble = String(error);
  }
  await Promise.all(following);
  return batch;
}
