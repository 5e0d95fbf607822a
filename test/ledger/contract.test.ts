import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach } from '@jest/globals';
import fc from 'fast-check';
import { sql } from 'kysely';
import { claimCall, recordCall, renewClaim, settleCall } from '../../ledger/calls/claims.ts';
import { endCall } from '../../ledger/calls/results.ts';
import { insertCalls, readRow } from '../../ledger/calls/rows.ts';
import { readCheckpoint, readDiff, recordChanges } from '../../ledger/diffs.ts';
import { announceHost, liveHosts } from '../../ledger/hosts.ts';
import { admit } from '../../ledger/lifecycle/admission.ts';
import { closeTurn, stopTurn } from '../../ledger/lifecycle/closing.ts';
import { startTurn } from '../../ledger/lifecycle/opening.ts';
import { findLastTurn, hasLostWork, mayHavePushed } from '../../ledger/queries.ts';
import { readEvents, readItems } from '../../ledger/rollout.ts';
import { Secrets } from '../../protocol/secrets.ts';
import { Store } from '../../store/store.ts';
import { emptyDatabase as emptyPostgres } from '../support/postgres.ts';
import { KEY, until } from '../support/scratch.ts';
import { databases, openLedger } from '../support/stores.ts';

const request = { prompt: 'Do it.', workspace: { path: '/work' } };
const key = { step: 1, position: 0 };
const completed = { outcome: 'completed', executed: true, text: 'fine' };
const LONG = 60_000;

const admitted = (ledger, id, fields = request) => admit(ledger, { id, taskQueue: 'queue', request: fields });
const eventsOf = async (ledger, id) => (await readEvents(ledger, id, 0)).events;

/** A started turn whose first step made one call. */
async function withCall(ledger, id = 'job') {
  await admitted(ledger, id);
  const call = { type: 'call', callId: 'c1', tool: 'exec_command', payload: 'function', arguments: '{"cmd":"make"}' };
  await ledger.update(id, async (tx) => {
    await startTurn(tx);
    tx.edit('sampling').step = { number: 1, sampler: null, result: null };
    tx.append(call);
    await insertCalls(tx, 1, [call]);
  });
  return callOn(ledger, id);
}

function callOn(ledger, turnId) {
  const claimOf = (owner, leaseMs = LONG) => ({ turnId, key, owner, leaseMs });
  return {
    claim: (owner) => claimCall(ledger, claimOf(owner), () => true),
    renew: (owner, leaseMs, soFar) => renewClaim(ledger, claimOf(owner, leaseMs), { soFar }),
    finish: (owner) => recordCall(ledger, claimOf(owner), { type: 'ended', result: completed }),
    settle: () => settleCall(ledger, turnId, key),
  };
}

describe.each(databases)('%s', (_, emptyDatabase) => {
  let location;
  let ledger;
  beforeEach(async () => {
    location = await emptyDatabase();
    ledger = await openLedger(location, new Secrets([KEY]));
  });

  test('what any turn of a long thread did is found, and not mistaken for its options', async () => {
    const outputSchema = { type: 'object', default: { hasLostWork: true, pushPlan: {} } };
    for (let ordinal = 1; ordinal <= 7; ordinal++) {
      await admitted(ledger, `t${ordinal}`, ordinal === 1 ? request : { resume: 't1', outputSchema });
      await closeTurn(ledger, `t${ordinal}`, { type: 'aborted', reason: 'interrupted' });
    }
    const lastBefore = async (bound) => (await findLastTurn(ledger, 't1', ({ ordinal }) => ordinal < bound))?.id;
    expect(await Promise.all([8, 5, 4, 2, 1].map(lastBefore))).toEqual(['t7', 't4', 't3', 't1', undefined]);

    const facts = () => Promise.all([hasLostWork(ledger, 't1'), mayHavePushed(ledger, 't1')]);
    expect(await facts()).toEqual([false, false]);
    await ledger.update('t1', (tx) => void (tx.edit('placement').hasLostWork = true));
    expect(await facts()).toEqual([true, false]);
    await ledger.update('t2', (tx) => void (tx.edit('delivery').pushPlan = { commits: [] }));
    expect(await facts()).toEqual([true, true]);
  });

  describe('migrations', () => {
    test('stores that open together migrate once', async () => {
      const fresh = await emptyDatabase();
      const [first] = await Promise.all(Array.from({ length: 5 }, () => openLedger(fresh)));
      const { rows } = await sql`select version from pawl_migrations order by version`.execute(first.db);
      expect(rows.map((row) => row.version)).toEqual(rows.map((_row, index) => index + 1));
    });

    test('a store from a newer version is refused, untouched', async () => {
      await admitted(ledger, 'job');
      await sql`insert into pawl_migrations values (999)`.execute(ledger.db);
      const before = await ledger.turn('job');
      await expect(Store.open(location)).rejects.toThrow(/format 999.*Upgrade/);
      expect(await ledger.turn('job')).toEqual(before);
    });
  });

  describe('admission', () => {
    test('an id belongs to one request, in any order of its fields', async () => {
      const other = await openLedger(location);
      const results = await Promise.all([
        admitted(ledger, 'job'),
        admitted(other, 'job', { workspace: request.workspace, prompt: 'Do it.' }),
      ]);
      expect(results.filter(({ isNew }) => isNew)).toHaveLength(1);
      await expect(admitted(ledger, 'job', { ...request, model: 'x' })).rejects.toMatchObject({ reason: 'conflict' });
    });

    test('a thread never has two turns running', async () => {
      await admitted(ledger, 'job');
      await expect(admitted(ledger, 'early', { resume: 'job' })).rejects.toMatchObject({ reason: 'conflict' });
      await closeTurn(ledger, 'job', { type: 'answered' });
      const other = await openLedger(location);
      const both = await Promise.allSettled([
        admitted(ledger, 'a', { resume: 'job' }),
        admitted(other, 'b', { resume: 'job' }),
      ]);
      expect(both.flatMap(({ value }) => (value ? [[value.turn.threadId, value.turn.ordinal]] : []))).toEqual([
        ['job', 2],
      ]);
    });
  });

  describe('the ledger', () => {
    test('of many claims, one wins', async () => {
      await withCall(ledger);
      const ledgers = await Promise.all(Array.from({ length: 4 }, () => openLedger(location)));
      const claims = await Promise.all(ledgers.map((each, owner) => callOn(each, 'job').claim(`${owner}`)));
      expect(claims.map(({ type }) => type).sort()).toEqual(['claimed', 'running', 'running', 'running']);
    });

    test('it tells the four cases apart', async () => {
      const on = await withCall(ledger);
      expect(await on.settle()).toEqual({ type: 'unclaimed' });
      await on.claim('a');
      expect(await on.settle()).toEqual({ type: 'running' });
      await on.finish('a');
      expect(await on.settle()).toEqual({ type: 'ended', outcome: 'completed' });

      const lapsing = await withCall(ledger, 'other');
      await lapsing.claim('a');
      await lapsing.renew('a', 1, 'half\0way');
      await sleep(5);
      const ended = await lapsing.settle();
      expect(ended).toMatchObject({
        outcome: 'lost',
        fatal: { code: 'Fatal', lost: { summary: 'make', output: 'half\0way' } },
      });
      expect(await lapsing.renew('a', LONG)).toBe(false);
      expect(await lapsing.finish('a')).toEqual(ended);
    });

    test('a stop fences unclaimed calls', async () => {
      const on = await withCall(ledger);
      await stopTurn(ledger, 'job', 'interrupted');
      expect(await on.claim('a')).toEqual({ type: 'ended', outcome: 'aborted' });
    });

    test('in any order of operations, a call is won at most once and has one output, before one envelope', async () => {
      const operation = fc.constantFrom('claim', 'lapse', 'finish', 'settle', 'stop');
      let turns = 0;
      const holds = async (operations) => {
        const id = `job-${turns++}`;
        const on = await withCall(ledger, id);
        const winners = [];
        for (const [index, name] of operations.entries()) {
          if (name === 'claim' && (await on.claim(`${index}`)).type === 'claimed') winners.push(`${index}`);
          if (name === 'lapse') await on.renew(winners[0], -1);
          if (name === 'finish' && winners.length) await on.finish(winners[0]);
          if (name === 'settle') await on.settle();
          if (name === 'stop') await stopTurn(ledger, id, 'interrupted');
        }
        await on.renew(winners[0], -1);
        await Promise.all([
          closeTurn(ledger, id, { type: 'aborted', reason: 'terminated' }),
          closeTurn(ledger, id, { type: 'answered' }),
        ]);
        const events = await eventsOf(ledger, id);
        expect(winners.length).toBeLessThan(2);
        expect(events.map(({ type }) => type).join()).toMatch(
          /^TurnStarted,ToolCallBegin,ToolCallEnd,TurnDiff,Turn\w+$/,
        );
        expect(events[2].executed).toBe(winners.length === 1);
        expect((await readItems(ledger, id)).filter(({ type }) => type === 'output')).toHaveLength(1);
      };
      await fc.assert(fc.asyncProperty(fc.array(operation, { maxLength: 8 }), holds), { numRuns: 40 });
    });
  });

  describe('the rollout', () => {
    test('any text survives, and no key does', async () => {
      await withCall(ledger);
      await ledger.update('job', (tx) => tx.append({ type: 'user', text: `a\0b 😀 '; -- \ud800 ${KEY}` }));
      expect((await readItems(ledger, 'job')).at(-1).text).toBe("a\0b 😀 '; -- \ufffd [redacted]");
    });

    test('a failed transaction leaves nothing', async () => {
      const on = await withCall(ledger);
      const endThenFail = async (tx) => {
        await endCall(tx, await readRow(tx, key), completed);
        throw new Error('failed');
      };
      await expect(ledger.update('job', endThenFail)).rejects.toThrow('failed');
      expect([await on.settle(), (await eventsOf(ledger, 'job')).length]).toEqual([{ type: 'unclaimed' }, 1]);
    });

    test('a watcher hears of what another connection commits', async () => {
      await admitted(ledger, 'job');
      const other = await openLedger(location);
      let seen;
      const unwatch = other.watch(
        { topic: 'control', turnId: 'job' },
        () => void other.turn('job').then((turn) => (seen = turn.lifecycle.abortReason)),
      );
      await stopTurn(ledger, 'job', 'interrupted');
      expect(await until('the change', () => seen, 5000)).toBe('interrupted');
      unwatch();
    });

    test('a diff keeps its bytes, never goes back, and is called stale when it is behind', async () => {
      const on = await withCall(ledger);
      await on.claim('a');
      const diff = {
        revision: 1,
        tree: 't1',
        patch: Buffer.from([0, 0xe9, 0xff]),
        truncated: false,
        changedFiles: ['a'],
      };
      const own = { ...diff, omitted: [], blobs: new Map() };
      const turn = await ledger.turn('job');
      await recordChanges(ledger, turn, { tree: 't1', own });
      await recordChanges(ledger, { ...turn, placement: { ...turn.placement, revision: 0 } }, { tree: 't0', own });
      expect(await readDiff(ledger, 'job')).toMatchObject(diff);
      await on.finish('a');
      await closeTurn(ledger, 'job', { type: 'answered' });
      expect((await eventsOf(ledger, 'job')).at(-2)).toMatchObject({ type: 'TurnDiff', stale: true });
    });
  });
});

test('on PostgreSQL, a claim is renewed while a checkpoint is being written, and an ended turn keeps none', async () => {
  const ledger = await openLedger(await emptyPostgres());
  const on = await withCall(ledger);
  await on.claim('a');
  const patch = { patch: Buffer.from('x'), truncated: false, changedFiles: [], omitted: [], blobs: new Map() };
  const changes = { tree: 't1', own: patch, checkpoint: { earlier: patch, own: patch, tree: 't1' } };
  const turn = await ledger.turn('job');

  let saving = Promise.resolve();
  // The lock on the table stands in for a slow write.
  await ledger.store.transaction(async (db) => {
    await sql`lock table checkpoints`.execute(db);
    saving = recordChanges(ledger, turn, changes).catch((error) => error.message);
    await until(
      'the write',
      async () =>
        (await sql`select 1 from pg_locks where not granted and relation = 'checkpoints'::regclass`.execute(db))
          .rows[0],
    );
    expect(await on.renew('a')).toBe(true);
    await on.finish('a');
    await closeTurn(ledger, 'job', { type: 'answered' });
  });
  expect([await saving, await readCheckpoint(ledger, 'job'), await readDiff(ledger, 'job')]).toEqual([
    'the turn has ended or moved',
    undefined,
    undefined,
  ]);
});

test("on PostgreSQL, a host's lease is renewed while all other connections are busy", async () => {
  const ledger = await openLedger(await emptyPostgres());
  let [busy, release] = [0, () => {}];
  const released = new Promise((resolve) => (release = resolve));
  const holders = Array.from({ length: 12 }, () => ledger.db.connection().execute(() => (busy++, released)));
  await until('the pool to be empty', () => busy === 10);
  await announceHost(ledger, { queue: 'host', name: 'busy', taskQueue: 'queue' }, LONG);
  expect(busy).toBe(10);
  release();
  await Promise.all(holders);
  expect(await liveHosts(ledger, 'queue')).toEqual(['busy']);
});
