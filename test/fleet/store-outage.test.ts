import { setTimeout as sleep } from 'node:timers/promises';
import { Lab } from '../support/lab.ts';
import { emptyDatabase, flakyLink, startPgBouncer, startPostgres } from '../support/postgres.ts';
import { until } from '../support/scratch.ts';
import { done, gatedCall, longCall, marked } from './fleet.ts';

/** Only the worker's link to the store can be cut. */
async function behindLink(script, leaseMs) {
  const url = await emptyDatabase();
  const link = await flakyLink(url);
  const lab = await Lab.create(script);
  lab.configure({ worker: { lease_ms: leaseMs } });
  lab.env.PAWL_STORE = url;
  await lab.connect();
  lab.env.PAWL_STORE = link.url;
  await lab.startWorker();
  return { lab, link, url, turn: await lab.begin() };
}

test('an outage shorter than the lease goes unnoticed', async () => {
  const { lab, link, turn } = await behindLink([gatedCall, done], 20_000);
  await marked(lab);
  link.cut();
  // Long enough for a renewal to fail, and then for the result to find no store.
  await sleep(1200);
  lab.write('go', '');
  await sleep(400);
  link.mend();
  await turn.ended;
  expect([turn.end('c1').outcome, turn.last.error, lab.lines('marks')]).toEqual(['completed', null, 1]);
});

test('a longer one stops the tool, and its result is recorded afterwards', async () => {
  const { lab, link, turn } = await behindLink([longCall, done], 2000);
  await until('a tick', () => lab.lines('ticks'));
  link.cut();
  await until('the worker to miss its lease', async () => !(await lab.worker.isReady()));
  await until('the tool to stop', async () => !(await lab.isTicking()));
  link.mend();
  await turn.ended;
  expect(turn.end('c1')).toMatchObject({ outcome: 'failed', executed: true });
  expect(lab.requests[1].outputOf('c1')).toMatch(/store[^]*started-up/);
  expect([turn.last.error, lab.lines('marks')]).toEqual([null, 1]);
});

test('a worker that alone has lost the store keeps its call, although the others count its host as away', async () => {
  const { lab, link, turn, url } = await behindLink([longCall, done], 2000);
  await until('a tick', () => lab.lines('ticks'));
  lab.env.PAWL_STORE = url;
  await lab.startWorker({ host: 'b' });
  link.cut();
  await sleep(9000);
  link.mend();
  expect([(await turn.ended).end('c1').outcome, turn.last.error, lab.lines('marks')]).toEqual(['failed', null, 1]);
});

test('behind PgBouncer, a restart of PostgreSQL is an outage too', async () => {
  const server = await startPostgres();
  const lab = await Lab.create([gatedCall, done]);
  lab.configure({ worker: { lease_ms: 20_000 } });
  lab.env.PAWL_STORE = await startPgBouncer(server.url);
  await lab.connect();
  await lab.startWorker();
  const turn = await lab.begin();
  await marked(lab);
  await server.stop();
  lab.write('go', '');
  await sleep(2000);
  await server.start();
  await turn.ended;
  expect([turn.end('c1').outcome, turn.last.error, lab.lines('marks')]).toEqual(['completed', null, 1]);
});
