import fc from 'fast-check';
import { classify } from '../../model/errors.ts';
import { framesOf } from '../../model/http.ts';
import { responsesBody, ResponsesReader } from '../../model/wires/responses.ts';

const message = (text, fields) => ({ type: 'message', content: [{ type: 'output_text', text }], ...fields });
const call = (id, fields) => ({ type: 'function_call', call_id: id, name: 'tool', arguments: '{"a":1}', ...fields });
const done = (item) => ({ type: 'response.output_item.done', item });
const completed = (...output) => ({ type: 'response.completed', response: { output } });
const incomplete = (...output) => ({ type: 'response.incomplete', response: { output } });

function read(...events) {
  const reader = new ResponsesReader('origin');
  for (const event of events) reader.read({ data: typeof event === 'string' ? event : JSON.stringify(event) });
  return reader;
}

test.each([
  ['only in their own events', [done(message('Hi')), done(call('c')), completed()]],
  ['only in the terminal event', [completed(message('Hi'), call('c'))]],
  ['in both', [done(message('Hi')), done(call('c')), completed(message('Hi'), call('c'))]],
  ['some in each', [done(call('c')), completed(message('Hi'), call('c'))]],
  ['under two ids', [done(message('Hi', { id: 'a' })), completed(message('Hi', { id: 'b' }), call('c'))]],
  ['with late arguments', [done(call('c', { arguments: '' })), completed(message('Hi'), call('c'))]],
  ['with parsed arguments', [completed({ type: 'message', content: 'Hi' }, call('c', { arguments: { a: 1 } }))]],
  ['among noise', ['', { type: 'new' }, completed(message(' '), { type: 'new' }, message('Hi'), call('c')), '[DONE]']],
])('items that come %s are read once, in order', (_, events) => {
  const { items, completion } = read(...events);
  expect(items).toMatchObject([{ text: 'Hi' }, { callId: 'c', arguments: '{"a":1}' }]);
  expect(completion.cut).toBe(false);
});

test('only a terminal event completes a response', () => {
  expect(read(done(message('Hi')), '[DONE]').completion).toBeUndefined();
});

test.each([
  ['marked incomplete', [incomplete(call('c', { status: 'incomplete' }))], [true]],
  ['last and unmarked', [incomplete(call('b'), call('c'))], [false, true]],
  ['unmarked in its own event', [done(call('c')), incomplete()], [true]],
  ['marked only at the end', [done(call('c')), incomplete(call('c', { status: 'incomplete' }))], [true]],
  ['confirmed at the end', [done(call('c')), incomplete(call('c', { status: 'completed' }))], [false]],
  ['confirmed in its own event', [done(call('c', { status: 'completed' })), incomplete(call('c'))], [false]],
])('at the output limit, a call that is %s', (_, events, cuts) => {
  const { items, completion } = read(...events);
  expect([completion.cut, items.map((item) => item.cut === true)]).toEqual([true, cuts]);
});

const quota = { code: 'insufficient_quota', message: 'No.' };

test.each([
  [{ type: 'response.failed', response: { error: quota } }, 'QuotaExceeded'],
  [{ type: 'response.completed', response: { status: 'failed', error: quota } }, 'QuotaExceeded'],
  [{ type: 'error', ...quota }, 'QuotaExceeded'],
  [{ type: 'error', error: quota }, 'QuotaExceeded'],
  [{ error: quota }, 'QuotaExceeded'],
  [quota, 'QuotaExceeded'],
  [{ type: 'response.failed' }, 'Stream'],
  [{ type: 'response.incomplete', response: { incomplete_details: { reason: 'content_filter' } } }, 'ContentPolicy'],
  [done({ type: 'message', content: [{ type: 'refusal', refusal: 'No.' }] }), 'ContentPolicy'],
  ['{"type":', 'Stream'],
  [done(null), 'Stream'],
  [done(call('c', { name: null })), 'Stream'],
])('the event %j is %s', async (event, kind) => {
  const { error } = await (async () => read(event))().catch((thrown) => thrown);
  expect(classify(error, { url: '' }).kind).toBe(kind);
});

test('comments are skipped, and frames survive any split of their bytes', async () => {
  const bytes = Buffer.from(': ping\r\n\r\nevent: a\r\ndata: é😀\r\n\r\ndata: two\n\ndata: torn');
  await fc.assert(
    fc.asyncProperty(fc.nat(bytes.length), async (at) => {
      const frames = [];
      for await (const frame of framesOf([bytes.subarray(0, at), bytes.subarray(at)])) frames.push(frame);
      expect(frames).toEqual([{ name: 'a', data: 'é😀' }, { data: 'two' }]);
    }),
  );
});

test('reasoning and phase go back, but no bare reasoning id and no id twice', () => {
  const { items } = read(
    completed(
      { type: 'reasoning', id: 'bare', summary: [] },
      { type: 'reasoning', id: 'r', summary: [], encrypted_content: 'sealed' },
      message('Hi', { id: 'm', phase: 'commentary' }),
      call('c', { id: 'm' }),
    ),
  );
  expect(responsesBody({ tools: [], items }).input).toMatchObject([
    { id: 'r', encrypted_content: 'sealed' },
    { id: 'm', phase: 'commentary' },
    { id: undefined, call_id: 'c' },
  ]);
});
