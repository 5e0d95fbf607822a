import { setTimeout as sleep } from 'node:timers/promises';
import { callTool, exec, fault, reply, say } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { emptyDatabase } from '../support/postgres.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const does = (cmd) => [reply(exec('c', cmd)), done];

test("a diff is the thread's up to a turn, or the turn's own, byte for byte", async () => {
  const lab = await Lab.start([
    ...does(String.raw`printf 'caf\351\n' > a; echo 1 > b`),
    ...does('echo 2 > b; rm old'),
    done,
  ]);
  lab.write('old', 'old\n');
  lab.commit();
  const first = await lab.run();
  const second = await lab.run({ resume: first.id });
  const idle = await lab.run({ resume: first.id });
  async function applied(...patches) {
    lab.git('stash', '--include-untracked');
    for (const [{ id }, turnOnly] of patches) {
      lab.git('apply', '--allow-empty', lab.write('../patch', (await lab.gateway.diff(id, { turnOnly })).bytes));
    }
    return ['a', 'b', 'old'].map((name) => lab.read(name));
  }
  const end = ['caf\ufffd\n', '2\n', undefined];
  expect(await applied([first])).toEqual(['caf\ufffd\n', '1\n', 'old\n']);
  expect(await applied([idle])).toEqual(end);
  expect(await applied([first], [second, true], [idle, true])).toEqual(end);
  expect((await lab.gateway.diff(second.id, {})).bytes.includes(0xe9)).toBe(true);
});

test("a thread's diffs take room in proportion to its changes, and each stays exact", async () => {
  const grow = 'head -c 15000 /dev/urandom | base64 >> text; (printf "\\0"; head -c 20000 /dev/urandom) >> binary';
  const lab = await Lab.start(Array.from({ length: 6 }, () => does(grow)).flat());
  lab.write('old', 'old\n');
  lab.commit();
  const tree = () => (lab.git('add', '--all'), lab.git('write-tree'));
  const turns = [];
  while (turns.length < 6) turns.push({ id: (await lab.run({ resume: turns[0]?.id })).id, tree: tree() });

  const rows = await lab.gateway.ledger.db.selectFrom('diffs').selectAll().execute();
  const sizes = rows.map((row) => Buffer.from(row.patch).length + Buffer.from(row.thread_delta ?? []).length);
  expect(Math.max(...sizes)).toBeLessThan(100_000);
  for (const turn of turns) {
    lab.git('reset', '--hard');
    lab.git('apply', lab.write('../patch', (await lab.gateway.diff(turn.id, {})).bytes));
    expect(tree()).toBe(turn.tree);
  }
});

test.each(['SQLite', 'PostgreSQL'])(
  'prune on %s takes old threads with their sub-agents, and never a running one',
  async (kind) => {
    const lab = await Lab.create([
      reply(callTool('c', 'spawn_agent', { message: 'Help.' })),
      done,
      done,
      done,
      fault.silence(),
    ]);
    if (kind === 'PostgreSQL') lab.env.PAWL_STORE = await emptyDatabase();
    await lab.connect();
    await lab.startWorker();
    const [old, resumed] = [await lab.run(), await lab.run()];
    const running = await lab.begin({ resume: resumed.id });
    await until('the request', () => lab.requests.length === 5);
    await sleep(20);
    const count = async (table) => (await lab.gateway.ledger.db.selectFrom(table).selectAll().execute()).length;

    expect((await lab.gateway.prune({ olderThan: '1h' })).count).toBe(0);
    const expected = { count: 1, threadIds: [old.id] };
    expect([await lab.gateway.prune({ olderThan: '1ms', dryRun: true }), await count('threads')]).toEqual([
      expected,
      3,
    ]);
    expect([await lab.gateway.prune({ olderThan: '1ms' }), await count('threads'), await count('calls')]).toEqual([
      expected,
      1,
      0,
    ]);
    expect((await lab.client.list()).map(({ turnId }) => turnId)).toEqual([running.id, resumed.id]);
    await lab.gateway.abort(running.id);
    await running.ended;
  },
);

test.each(['SQLite', 'PostgreSQL'])(
  'prune on %s takes the hosts that are gone, once no thread names them',
  async (kind) => {
    const lab = await Lab.create([done]);
    if (kind === 'PostgreSQL') lab.env.PAWL_STORE = await emptyDatabase();
    await lab.connect();
    await lab.startWorker({ host: 'used' });
    await lab.run();
    await lab.worker.drain();
    await (await lab.startWorker({ host: 'idle' })).drain();
    const { db } = lab.gateway.ledger;
    await db.updateTable('hosts').set({ alive_until: 1 }).execute();
    await lab.startWorker({ host: 'alive' });
    const hostsAfter = async (olderThan) => {
      await lab.gateway.prune({ olderThan });
      return (await db.selectFrom('hosts').select('queue').execute()).length;
    };
    expect([await hostsAfter('1h'), await hostsAfter('1ms')]).toEqual([2, 1]);
  },
);
