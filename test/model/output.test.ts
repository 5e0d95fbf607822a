import fc from 'fast-check';
import { outputOf } from '../../model/output.ts';

const call = (callId, text = '{"a":1}') => ({ type: 'call', callId, tool: 't', payload: 'function', arguments: text });
const thought = (text) => ({ type: 'reasoning', text });
const facts = (items, taken = [], callsSinceBreak = []) =>
  outputOf(items, { hasCall: (id) => taken.includes(id), callsSinceBreak });
const ids = ({ calls }) => calls.map(({ callId }) => callId);

test.each([
  ['the same id and arguments are one call', [call('c'), call('c', '{ "a": 1 }')], [], ['c']],
  ['other arguments make a new call', [call('c'), call('c', '{}')], [], ['c', 'c_2']],
  ['another id makes a new call', [call('c'), call('d')], [], ['c', 'd']],
  ['an id of an earlier step is renamed', [call('c')], ['c', 'c_2'], ['c_3']],
  ['a missing id is made up', [call(''), call('', '{}')], [], ['call', 'call_2']],
])('%s', (_, items, taken, expected) => expect(ids(facts(items, taken))).toEqual(expected));

test('a call that a broken response delivered is not new in the retry, even if it was renamed', () => {
  const broken = facts([call('c')], ['c']);
  const retry = facts([thought('again'), call('c'), call('d')], ['c', 'c_2'], broken.fingerprints);
  expect([ids(broken), retry.items]).toEqual([['c_2'], [call('d')]]);
});

test('a cut call is kept to be answered, but does not stand in for its retry', () => {
  const broken = facts([{ ...call('c'), cut: true }]);
  expect(broken.calls).toMatchObject([{ callId: 'c', cut: true }]);
  expect(ids(facts([call('c')], ['c'], broken.fingerprints))).toEqual(['c_2']);
});

test('ids are never repeated or ill-formed, and reasoning is never last', () => {
  const id = fc.constantFrom('', 'c', 'c_2', '\ud800', 'x'.repeat(64));
  const anyCall = fc.tuple(id, fc.constantFrom('{}', '{"a":1}', '{')).map((parts) => call(...parts));
  fc.assert(
    fc.property(fc.array(fc.oneof(anyCall, fc.constant(thought('hm')))), fc.uniqueArray(id), (items, taken) => {
      const found = facts(items, taken);
      expect(new Set([...taken, ...ids(found)]).size).toBe(taken.length + found.calls.length);
      expect(ids(found).filter((given) => !given.isWellFormed() || !given || given.length > 64)).toEqual([]);
      expect(found.items.at(-1)?.type).not.toBe('reasoning');
    }),
  );
});
