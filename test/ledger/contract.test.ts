import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach } from '@jest/globals';
import fc from 'fast-check';
import { sql } from 'kysely';
import { Secrets } from '../../protocol/secrets.ts';
import { admit } from '../../store/admission.ts';
import { enterCalls } from '../../store/call-rows.ts';
import { closeTurn, stopTurn } from '../../store/closing.ts';
import { readDiff, saveDiff } from '../../store/diffs.ts';
import { claimCall, finishCall, renewLease, settleCall } from '../../store/ledger.ts';
import { startTurn } from '../../store/opening.ts';
import { readEvents, readItems } from '../../store/rollout.ts';
import { Store } from '../../store/store.ts';
import { KEY, until } from '../support/scratch.ts';
import { databases, openStore } from '../support/stores.ts';

const request = { prompt: 'Do it.', workspace: { path: '/work' } };
const key = { step: 1, position: 0 };
const completed = { outcome: 'completed', executed: true, text: 'fine' };
const LONG = 60_000;

const admitted = (store, id, fields = request) => admit(store, { id, taskQueue: 'queue', request: fields });
const eventsOf = async (store, id) => (await readEvents(store.db, id, 0)).events;

/** A started turn whose first step made one call. */
async function withCall(store, id = 'job') {
  await admitted(store, id);
  const call = { type: 'call', callId: 'c1', tool: 'exec_command', payload: 'function', arguments: '{"cmd":"make"}' };
  await store.update(id, async (tx) => {
    await startTurn(tx);
    tx.turn.step.number = 1;
    tx.append(call);
    await enterCalls(tx, 1, [call]);
  });
  return (operation, ...args) => store.update(id, (tx) => operation(tx, key, ...args));
}

describe.each(databases)('%s', (_, emptyDatabase) => {
  let location;
  let store;
  beforeEach(async () => {
    location = await emptyDatabase();
    store = await openStore(location, new Secrets([KEY]));
  });

  describe('migrations', () => {
    test('stores that open together migrate once', async () => {
      const fresh = await emptyDatabase();
      const [first] = await Promise.all(Array.from({ length: 5 }, () => openStore(fresh)));
      const { rows } = await sql`select version from pawl_migrations order by version`.execute(first.db);
      expect(rows.map((row) => row.version)).toEqual(rows.map((_row, index) => index + 1));
    });

    test('a store from a newer version is refused, untouched', async () => {
      await admitted(store, 'job');
      await sql`insert into pawl_migrations values (999)`.execute(store.db);
      const before = await store.turn('job');
      await expect(Store.open(location)).rejects.toThrow(/format 999.*Upgrade/);
      expect(await store.turn('job')).toEqual(before);
    });
  });

  describe('admission', () => {
    test('an id belongs to one request, in any order of its fields', async () => {
      const other = await openStore(location);
      const results = await Promise.all([
        admitted(store, 'job'),
        admitted(other, 'job', { workspace: request.workspace, prompt: 'Do it.' }),
      ]);
      expect(results.filter(({ isNew }) => isNew)).toHaveLength(1);
      await expect(admitted(store, 'job', { ...request, model: 'x' })).rejects.toMatchObject({ reason: 'conflict' });
    });

    test('a thread never has two turns running', async () => {
      await admitted(store, 'job');
      await expect(admitted(store, 'early', { resume: 'job' })).rejects.toMatchObject({ reason: 'conflict' });
      await closeTurn(store, 'job', { type: 'answered' });
      const other = await openStore(location);
      const both = await Promise.allSettled([
        admitted(store, 'a', { resume: 'job' }),
        admitted(other, 'b', { resume: 'job' }),
      ]);
      expect(both.flatMap(({ value }) => (value ? [[value.turn.threadId, value.turn.ordinal]] : []))).toEqual([
        ['job', 2],
      ]);
    });
  });

  describe('the ledger', () => {
    test('of many claims, one wins', async () => {
      await withCall(store);
      const stores = await Promise.all(Array.from({ length: 4 }, () => openStore(location)));
      const claims = await Promise.all(
        stores.map((each, owner) => each.update('job', (tx) => claimCall(tx, key, `${owner}`, LONG))),
      );
      expect(claims.map(({ state }) => state).sort()).toEqual(['claimed', 'claimed', 'claimed', 'won']);
    });

    test('it tells the four cases apart', async () => {
      const on = await withCall(store);
      expect(await on(settleCall)).toEqual({ state: 'unclaimed' });
      await on(claimCall, 'a', LONG);
      expect(await on(settleCall)).toEqual({ state: 'claimed' });
      await on(finishCall, completed);
      expect(await on(settleCall)).toEqual({ state: 'finished', standing: { outcome: 'completed' } });

      const lapsing = await withCall(store, 'other');
      await lapsing(claimCall, 'a', LONG);
      await lapsing(renewLease, { owner: 'a', leaseMs: 1, outputSoFar: 'half\0way' });
      await sleep(5);
      const { standing: ended } = await lapsing(settleCall);
      expect(ended).toMatchObject({
        outcome: 'lost',
        fatal: { code: 'Fatal', lost: { summary: 'make', output: 'half\0way' } },
      });
      expect(await lapsing(renewLease, { owner: 'a', leaseMs: LONG })).toBe(false);
      expect(await lapsing(finishCall, completed)).toEqual(ended);
    });

    test('a stop fences unclaimed calls', async () => {
      const on = await withCall(store);
      await stopTurn(store, 'job', 'interrupted');
      expect(await on(claimCall, 'a', LONG)).toEqual({ state: 'finished', standing: { outcome: 'aborted' } });
    });

    test('in any order of operations, a call is won at most once and has one output, before one envelope', async () => {
      const operation = fc.constantFrom('claim', 'lapse', 'finish', 'settle', 'stop');
      let turns = 0;
      const holds = async (operations) => {
        const id = `job-${turns++}`;
        const on = await withCall(store, id);
        const winners = [];
        for (const [index, name] of operations.entries()) {
          if (name === 'claim' && (await on(claimCall, `${index}`, LONG)).state === 'won') winners.push(`${index}`);
          if (name === 'lapse') await on(renewLease, { owner: winners[0], leaseMs: -1 });
          if (name === 'finish' && winners.length) await on(finishCall, completed);
          if (name === 'settle') await on(settleCall);
          if (name === 'stop') await stopTurn(store, id, 'interrupted');
        }
        await on(renewLease, { owner: winners[0], leaseMs: -1 });
        await Promise.all([
          closeTurn(store, id, { type: 'aborted', reason: 'terminated' }),
          closeTurn(store, id, { type: 'answered' }),
        ]);
        const events = await eventsOf(store, id);
        expect(winners.length).toBeLessThan(2);
        expect(events.map(({ type }) => type).join()).toMatch(
          /^TurnStarted,ToolCallBegin,ToolCallEnd,TurnDiff,Turn\w+$/,
        );
        expect(events[2].executed).toBe(winners.length === 1);
        expect((await readItems(store.db, id)).filter(({ type }) => type === 'output')).toHaveLength(1);
      };
      await fc.assert(fc.asyncProperty(fc.array(operation, { maxLength: 8 }), holds), { numRuns: 40 });
    });
  });

  describe('the rollout', () => {
    test('any text survives, and no key does', async () => {
      await withCall(store);
      await store.update('job', (tx) => tx.append({ type: 'user', text: `a\0b 😀 '; -- \ud800 ${KEY}` }));
      expect((await readItems(store.db, 'job')).at(-1).text).toBe("a\0b 😀 '; -- \ufffd [redacted]");
    });

    test('a failed transaction leaves nothing', async () => {
      const on = await withCall(store);
      const claimThenFail = async (tx) => {
        await claimCall(tx, key, 'a', LONG);
        throw new Error('failed');
      };
      await expect(store.update('job', claimThenFail)).rejects.toThrow('failed');
      expect([await on(settleCall), (await eventsOf(store, 'job')).length]).toEqual([{ state: 'unclaimed' }, 1]);
    });

    test('a watcher hears of what another connection commits', async () => {
      await admitted(store, 'job');
      const other = await openStore(location);
      let seen;
      const unwatch = other.watch(
        { topic: 'control', turnId: 'job' },
        () => void other.turn('job').then((turn) => (seen = turn.stop)),
      );
      await stopTurn(store, 'job', 'interrupted');
      expect(await until('the change', () => seen, 5000)).toBe('interrupted');
      unwatch();
    });

    test('a diff keeps its bytes, never goes back, and is called stale when it is behind', async () => {
      const on = await withCall(store);
      await on(claimCall, 'a', LONG);
      const diff = {
        revision: 1,
        tree: 't1',
        patch: Buffer.from([0, 0xe9, 0xff]),
        truncated: false,
        changedFiles: ['a'],
      };
      await store.update('job', (tx) => saveDiff(tx, diff));
      await store.update('job', (tx) => saveDiff(tx, { ...diff, revision: 0, tree: 't0' }));
      expect(await readDiff(store.db, 'job')).toMatchObject(diff);
      await on(finishCall, completed);
      await closeTurn(store, 'job', { type: 'answered' });
      expect((await eventsOf(store, 'job')).at(-2)).toMatchObject({ type: 'TurnDiff', stale: true });
    });
  });
});
