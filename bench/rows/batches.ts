// What a large batch costs, on PostgreSQL: to run it, and to show it.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import type { BatchReport } from 'pawl';
import type pg from 'pg';
import { startCluster, type Cluster, type Row } from '../contenders.ts';
import { appendingTurn, type Model } from '../model.ts';
import { newPostgresStore, withDatabase } from '../postgres.ts';
import { atMost, figure, interleave, median, spread, type Line } from '../report.ts';
import { repositoryCopier, startProcess } from '../scratch.ts';
import { inPool } from '../shared/async.ts';
import { PAWL } from '../shared/programs.ts';

const AT_ONCE = 16;

type Turn = ReturnType<typeof appendingTurn>;

function oneStepTurns(model: Model, count: number): Turn[] {
  const newWorkspace = repositoryCopier();
  return Array.from({ length: count }, () => appendingTurn(model, newWorkspace(), 1));
}

async function runDirectly(cluster: Cluster, turns: Turn[]): Promise<number> {
  const startedAt = performance.now();
  await inPool(turns.length, AT_ONCE, (index) => cluster.run(turns[index]!));
  const wholeMs = performance.now() - startedAt;
  for (const turn of turns) turn.finish();
  return wholeMs;
}

async function runAsBatch({ client }: Cluster, turns: Turn[]) {
  const tasks = turns.map(({ prompt, workspace }) => ({ prompt, workspace: { path: workspace } }));
  const startedAt = performance.now();
  const handle = await client.startBatch({ tasks, concurrency: AT_ONCE, sandbox: 'workspace-write', maxSteps: 10_000 });
  const ends = [];
  for await (const event of handle.events()) if (event.type === 'BatchItemEnded') ends.push(Date.parse(event.at));
  const wholeMs = performance.now() - startedAt;
  const { counts, items } = await handle.report();
  assert.equal(counts.completed, turns.length, JSON.stringify(items.find(({ error }) => error)));
  assert.equal(ends.length, turns.length, 'Each item must end once.');
  for (const turn of turns) turn.finish();
  return { id: handle.id, wholeMs, ends };
}

function against(ms: number, peer: string, peerMs: number, limit: number): Omit<Line, 'measure'> {
  const ratio = ms / peerMs;
  return {
    result: `${figure(ms / 1000)} s`,
    peer: `${peer}: ${figure(peerMs / 1000)} s`,
    ratio,
    ...atMost(limit)(ratio),
  };
}

export const batch: Row = async (model, isQuick) => {
  const { items, span, warmUp } = isQuick
    ? { items: 24, span: 10, warmUp: 4 }
    : { items: 2000, span: 100, warmUp: 100 };
  const cluster = await startCluster(model, { concurrency: AT_ONCE, store: await newPostgresStore() });
  await cluster.addWorker();
  // Cold workers would slow the first items, and so hide a slowdown of the last.
  await runDirectly(cluster, oneStepTurns(model, warmUp));

  // Half before and half after, so that the store's growth and the machine's drift weigh on both alike.
  const beforeMs = await runDirectly(cluster, oneStepTurns(model, items / 2));
  const { wholeMs, ends } = await runAsBatch(cluster, oneStepTurns(model, items));
  const afterMs = await runDirectly(cluster, oneStepTurns(model, items / 2));

  const spanFrom = (index: number) => ends[index + span]! - ends[index]!;
  return [
    {
      measure: `The last ${span} of a batch of ${figure(items)} one-step items, two workers, PostgreSQL`,
      ...against(spanFrom(items - 1 - span), `the first ${span}`, spanFrom(0), 1.2),
    },
    { measure: 'The whole batch', ...against(wholeMs, 'started directly', beforeMs + afterMs, 1.1) },
  ];
};

/** Makes each row of the store's only batch `times` rows. The columns that are not named stay as a real turn left them. */
async function multiplyItems(database: pg.Client, real: number, times: number): Promise<void> {
  const renamed = (column: string) => `'${column}', original.${column} || '-' || n`;
  const changes = {
    threads: [renamed('id'), renamed('uid')],
    turns: [renamed('id'), renamed('thread_id')],
    diffs: [renamed('turn_id')],
    batch_items: [
      renamed('turn_id'),
      renamed('thread_id'),
      `'position', original.position + n * ${real}`,
      `'name', '"task ' || original.position + n * ${real} + 1 || '"'`,
    ],
  };
  for (const [table, columns] of Object.entries(changes)) {
    await database.query(`
      insert into ${table} select copied.* from ${table} original, generate_series(1, ${times - 1}) n,
        jsonb_populate_record(original, jsonb_build_object(${columns.join(', ')})) copied`);
  }
  // Autovacuum would have done so while that many turns ran.
  await database.query('analyze');
}

export const show: Row = async (model, isQuick) => {
  const { real, items, rounds } = isQuick ? { real: 4, items: 200, rounds: 1 } : { real: 20, items: 10_000, rounds: 9 };
  const store = await newPostgresStore();
  const cluster = await startCluster(model, { concurrency: AT_ONCE, store });
  const { id } = await runAsBatch(cluster, oneStepTurns(model, real));
  await withDatabase(store, (database) => multiplyItems(database, real, items / real));
  const env = cluster.newHost();

  async function timeShow(flags: string[], check: (output: string) => void): Promise<number> {
    const startedAt = performance.now();
    const command = startProcess(process.execPath, [PAWL, 'batch', 'show', id, ...flags], { env });
    const [output, [code]] = await Promise.all([text(command.stdout), command.exited]);
    const wholeMs = performance.now() - startedAt;
    assert.equal(code, 0, command.describeExit());
    check(output);
    return wholeMs;
  }
  const forms = {
    plain: () => timeShow([], (output) => assert.match(output, new RegExp(`completed: ${items} completed`))),
    json: () =>
      timeShow(['--json'], (output) => {
        const changed = (JSON.parse(output) as BatchReport).items.filter(({ diffId }) => diffId);
        assert.equal(
          new Set(changed.map(({ turnId }) => turnId)).size,
          items,
          'Each item must have a turn and a diff.',
        );
      }),
  };
  await interleave(1, forms);
  const { plain, json } = await interleave(rounds, forms);
  const cells = (times: number[]) => ({ result: spread(times, 'ms'), ...atMost(1000, 'ms')(median(times)) });
  return [
    { measure: `\`pawl batch show\` for ${figure(items)} items, PostgreSQL`, ...cells(plain) },
    { measure: 'The same, with `--json`', ...cells(json) },
  ];
};
