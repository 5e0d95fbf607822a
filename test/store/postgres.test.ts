import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'kysely';
import pg from 'pg';
import { admit } from '../../ledger/lifecycle/admission.ts';
import { stopTurn } from '../../ledger/lifecycle/closing.ts';
import { Watchers } from '../../store/backend.ts';
import { openPostgres } from '../../store/postgres.ts';
import { emptyDatabase, flakyLink, query, startPgBouncer, startPostgres } from '../support/postgres.ts';
import { afterTest, until } from '../support/scratch.ts';
import { openLedger } from '../support/stores.ts';

const control = { topic: 'control', turnId: 'job' };
const others = 'from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()';
const failureOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail.')),
    (error) => error,
  );

async function ledgerWithTurn(url) {
  const ledger = await openLedger(url);
  await admit(ledger, { id: 'job', taskQueue: 'queue', request: { prompt: 'Do it.', workspace: { path: '/work' } } });
  return ledger;
}

async function openBackend(url, watchers = new Watchers()) {
  const backend = await openPostgres(url, watchers);
  afterTest(() => backend.close());
  return backend;
}

/** A backend that is listening, and the turns whose watchers it has called since. */
async function listening(url, turnIds) {
  const watchers = new Watchers();
  const heard = [];
  for (const turnId of turnIds) watchers.add({ ...control, turnId }, () => heard.push(turnId));
  const backend = await openBackend(url, watchers);
  await until('the first call to look again', () => heard.length);
  expect(heard.splice(0)).toEqual(turnIds);
  return { backend, heard };
}

test('big integers, counts and sums are numbers, and the clock moves within a transaction', async () => {
  const { db, now } = await openBackend(await emptyDatabase());
  const { rows } = await sql`select count(*), sum(n), max(n) from (values (1::bigint << 41)) as numbers (n)`.execute(
    db,
  );
  expect(rows).toEqual([{ count: 1, sum: 2 ** 41, max: 2 ** 41 }]);
  await db.transaction().execute(async (tx) => {
    const read = async () => (await sql`select ${now} as now`.execute(tx)).rows[0].now;
    const first = await read();
    await sleep(5);
    expect(await read()).toBeGreaterThan(first);
  });
});

test.each([
  ['turns', 'diffs'],
  ['diffs', 'turns'],
  ['hosts', 'threads'],
])('a migration does not deadlock with a running worker that writes %s and then %s', async (first, second) => {
  const url = await emptyDatabase();
  await query(url, fs.readFileSync(new URL('../fixtures/stores/0.1.sql', import.meta.url), 'utf8'));
  const worker = new pg.Client(url).on('error', () => {});
  await worker.connect();
  afterTest(() => worker.end());
  await worker.query(`begin; delete from ${first} where false`);

  const opening = openLedger(url);
  const waiting = `select 1 ${others} and wait_event_type = 'Lock'`;
  await until('the migration to wait', async () => (await query(url, waiting)).length);
  await Promise.all([opening, worker.query(`delete from ${second} where false; commit`)]);
  expect(await query(url, 'select count(*)::int from outbox')).toEqual([{ count: 0 }]);
});

describe('outages', () => {
  test('work goes on after a restart and after a crash', async () => {
    const server = await startPostgres();
    const ledger = await ledgerWithTurn(server.url);
    for (const [index, signal] of ['SIGINT', 'SIGQUIT'].entries()) {
      const interrupted = failureOf(sql`select pg_sleep(60)`.execute(ledger.db));
      await until(
        'the query',
        async () => (await query(server.url, `select 1 ${others} and wait_event = 'PgSleep'`))[0],
      );
      await server.stop(signal);
      expect(ledger.store.backend.isOutage(await interrupted)).toBe(true);
      expect(ledger.store.backend.isOutage(await failureOf(ledger.turn('job')))).toBe(true);
      const waiting = ledger.throughOutage(() => ledger.update('job', (tx) => ++tx.edit('sampling').step.number));
      await server.start();
      expect(await waiting).toBe(index + 1);
    }
  });

  test('a session that is killed in a transaction is an outage, and leaves nothing', async () => {
    const url = await emptyDatabase();
    const ledger = await ledgerWithTurn(url);
    const killed = ledger.update('job', async (tx) => {
      tx.edit('sampling').step.number = 7;
      await query(url, `select pg_terminate_backend(pid) ${others}`);
      await until('its end', async () => !(await query(url, `select 1 ${others} and state ~ 'transaction'`)).length);
    });
    expect(ledger.store.backend.isOutage(await failureOf(killed))).toBe(true);
    expect((await ledger.throughOutage(() => ledger.turn('job'))).sampling.step.number).toBe(0);
  });

  test('a connection that has become read-only, as in a failover, is replaced', async () => {
    const backend = await openBackend(await emptyDatabase());
    const write = () => sql`create table written (n integer)`.execute(backend.db);
    await sql`set default_transaction_read_only = on`.execute(backend.db);
    expect(backend.isOutage(await failureOf(write()))).toBe(true);
    await expect(write()).resolves.toBeDefined();
  });

  test('a wrong password, a missing database and bad SQL are not outages', async () => {
    const url = await emptyDatabase();
    for (const [change, code] of [
      [{ password: 'wrong' }, '28P01'],
      [{ pathname: 'missing' }, '3D000'],
      [{}, '42P01'],
    ]) {
      const backend = await openBackend(Object.assign(new URL(url), change).href);
      const error = await failureOf(sql`select * from nowhere`.execute(backend.db));
      expect([error.code, backend.isOutage(error)]).toEqual([code, false]);
    }
  });

  test('a frozen holder loses its lock, and its write with it', async () => {
    const url = await emptyDatabase();
    const [frozen, other] = [await ledgerWithTurn(url), await openLedger(url)];
    const late = frozen.update('job', async (tx) => {
      tx.edit('sampling').step.number = 7;
      await stopTurn(other, 'job', 'interrupted');
    });
    expect(frozen.store.backend.isOutage(await failureOf(late))).toBe(true);
    expect(await frozen.turn('job')).toMatchObject({
      lifecycle: { abortReason: 'interrupted' },
      sampling: { step: { number: 0 } },
    });
  });
});

describe('behind PgBouncer', () => {
  test('a session has its time limit, and watchers hear', async () => {
    const url = await startPgBouncer(await emptyDatabase());
    const { backend, heard } = await listening(url, ['job']);
    const { rows } = await sql`show idle_in_transaction_session_timeout`.execute(backend.db);
    expect(rows).toEqual([{ idle_in_transaction_session_timeout: '3s' }]);
    const other = await openBackend(url);
    await other.announce(other.db, control);
    await until('a notification', () => heard.length);
  });

  test('a wrong password, a missing database and a real protocol violation are not outages', async () => {
    const url = await startPgBouncer(await emptyDatabase());
    for (const change of [{ password: 'wrong' }, { username: 'nobody' }, { pathname: 'missing' }, {}]) {
      const backend = await openBackend(Object.assign(new URL(url), change).href);
      const error = await failureOf(sql`select $2::int, ${1}::int`.execute(backend.db));
      expect([error.message, backend.isOutage(error)]).toEqual([error.message, false]);
    }
  });
});

describe('watchers', () => {
  test('hear of what others commit, and not of their own process or of a rollback', async () => {
    const url = await emptyDatabase();
    const { backend, heard } = await listening(url, ['own', 'undone', "it's theirs"]);
    const other = await openBackend(url);
    await backend.announce(backend.db, { ...control, turnId: 'own' });
    const undone = await other.db.startTransaction().execute();
    await other.announce(undone, { ...control, turnId: 'undone' });
    await undone.rollback().execute();
    await other.announce(other.db, { ...control, turnId: "it's theirs" });
    await until('a notification', () => heard.length);
    expect(heard).toEqual(["it's theirs"]);
  });

  test('look again after a lost connection, and go on hearing', async () => {
    const url = await emptyDatabase();
    const link = await flakyLink(url);
    const { backend, heard } = await listening(link.url, ['job']);
    const other = await openBackend(url);
    link.cut();
    await other.announce(other.db, control);
    expect(backend.isOutage(await failureOf(sql`select 1`.execute(backend.db)))).toBe(true);
    expect(heard).toEqual([]);
    link.mend();
    await until('the call to look again', () => heard.length === 1);
    await other.announce(other.db, control);
    await until('a notification', () => heard.length === 2);
  });

  test('share one connection, and send no query while nothing changes', async () => {
    const url = await emptyDatabase();
    await listening(
      url,
      Array.from({ length: 200 }, (_, index) => `job-${index}`),
    );
    const sessions = () => query(url, `select pid, query, query_start ${others} and application_name = 'pawl'`);
    const before = await sessions();
    expect(before).toMatchObject([{ query: expect.stringMatching(/^listen/) }]);
    await sleep(1200);
    expect(await sessions()).toEqual(before);
  });
});
