import { fatalTurns } from '../../bench/chaos/checker/ends.ts';
import { causeOf, LEASE_MS } from '../../bench/chaos/checker/faults.ts';

const [BEGIN, END] = [100_000, 120_000];
const lost = { callId: 'c1', host: 'vm (h1)' };
const fatal = (id, error = {}) => ({
  id,
  envelope: { type: 'TurnComplete', error: { code: 'Fatal', message: 'Lost the call.', lost, ...error } },
});
const events = Object.entries({ ToolCallBegin: BEGIN, ToolCallEnd: END }).map(([type, at]) => ({
  type,
  turnId: 'job',
  callId: 'c1',
  at: new Date(at).toISOString(),
}));

/** A fault of so many leases, which begins on the call's host while the call runs. */
function fault(kind, leases, { at = BEGIN + 1000, ...fields } = {}) {
  return { kind, hostId: 'h1', at, until: at + leases * LEASE_MS, tookPlace: true, ...fields };
}

const causeAmong = (faults, error = {}) => causeOf(fatal('job', error), { events, faults });

test.each([
  ['a kill', [fault('kill', 0)]],
  ['a deleted disk', [fault('delete-disk', 0)]],
  ['a crash in another call', [fault('crash-after-claim', 0, { callId: 'c2' })]],
  ['the crash in the call itself', [fault('kill', 0), fault('crash-after-effect', 0, { callId: 'c1' })]],
  ['a long freeze', [fault('freeze', 1.5)]],
  ['a long cut from the store', [fault('cut-off-store', 1.5)]],
  ['a cut that TCP has not got over', [fault('cut-off-store', 2, { at: BEGIN - 3 * LEASE_MS })]],
  ['a long absence of PgBouncer', [fault('restart-pgbouncer', 1.5)]],
  ['a long absence of PostgreSQL', [fault('restart-postgres', 1.5, { hostId: undefined })]],
  ['the longer of two stalls that add up to a lease', [fault('freeze', 0.4), fault('restart-postgres', 0.7)]],
  ['a short outage in a drain', [fault('drain', 0.2), fault('restart-postgres', 0.2)]],
])('%s explains a lost call', (_name, faults) => {
  expect(causeAmong(faults)).toBe(faults.at(-1));
});

test.each([
  ['a kill of another host', fault('kill', 0, { hostId: 'h2' })],
  ['a kill before the call', fault('kill', 1, { at: BEGIN - 2 * LEASE_MS })],
  ['a kill after the call', fault('kill', 0, { at: END + 1 })],
  ['a kill that missed', fault('kill', 0, { tookPlace: false })],
  ['a crash on another host', fault('crash-after-claim', 0, { hostId: 'h2', callId: 'c2' })],
  ["another host's PgBouncer", fault('restart-pgbouncer', 2, { hostId: 'h2' })],
  ['a cut that is long past', fault('cut-off-store', 2, { at: BEGIN - 5 * LEASE_MS })],
  ['a short freeze', fault('freeze', 0.3)],
  ['a short cut from the store', fault('cut-off-store', 0.25)],
  ['a short absence of PostgreSQL', fault('restart-postgres', 0.5)],
  ...['drain', 'cut-off-temporal', 'restart-temporal', 'fill-disk', 'reset', 'lose-answer', 'provider-down'].map(
    (kind) => [`a long ${kind}`, fault(kind, 3)],
  ),
])('%s does not', (_name, only) => {
  expect(causeAmong([only])).toBeUndefined();
});

test('a full disk explains a call that was lost for want of room', () => {
  const full = fault('fill-disk', 1);
  expect(causeAmong([full], { message: 'Lost the call: ENOSPC: no space left on device.' })).toBe(full);
});

test('nothing explains a Fatal that lost no call, or one that the turn never made', () => {
  expect(causeAmong([fault('kill', 0)], { lost: undefined })).toBeUndefined();
  expect(causeAmong([fault('kill', 0)], { lost: { ...lost, callId: 'c2' } })).toBeUndefined();
});

test("what explains a sub-agent's Fatal explains its parent's, and no other turn's", () => {
  const kill = fault('kill', 0);
  const turns = [fatal('parent'), { ...fatal('job'), parent: 'parent' }, fatal('stranger')];
  expect(fatalTurns({ turns, events, faults: [kill] }).map(({ cause }) => cause)).toEqual([kill, kill, undefined]);
});
