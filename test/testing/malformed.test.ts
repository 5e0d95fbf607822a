import { expect, test } from '@jest/globals';
import { reply, say } from '../../testing/index.ts';
import { model, post, read, useModel } from './client.ts';

useModel();

const user = (content) => ({ role: 'user', content });
const call = (id, args = '{}') => ({ type: 'function_call', call_id: id, name: 'tool', arguments: args });
const output = (id, text = 'ok') => ({ type: 'function_call_output', call_id: id, output: text });
const freeform = (id) => ({ type: 'custom_tool_call', call_id: id, name: 'tool', input: 'not JSON' });
const reasoning = { type: 'reasoning', summary: [], encrypted_content: 'x' };

test.each([
  ['a call with no output', [call('a')], /a has no output/],
  ['an output before its call', [output('a'), call('a')], /no unanswered call/],
  ['two outputs for a call', [call('a'), output('a'), output('a')], /no unanswered call/],
  ['an output of the other kind', [freeform('a'), output('a')], /payload kind/],
  ['a repeated call id', [call('a'), output('a'), call('a'), output('a')], /repeated/],
  ['blank text', [user(' \n')], /blank/],
  ['a lone surrogate', [call('a'), output('a', '\ud83d')], /surrogate/],
  ['reasoning at the end', [user('hi'), reasoning], /reasoning/],
  ['reasoning before a user message', [reasoning, user('hi')], /reasoning/],
  ['arguments that are not JSON', [call('a', '{"cmd'), output('a')], /not JSON/],
  ['an item of no known type', [{ type: 'mystery' }], /input\[0]/],
])('refuses %s', async (_, input, why) => {
  model.script = reply(say('ok'));
  const response = await post(input);
  expect(response.statusCode).toBe(400);
  expect((await response.body.json()).error.message).toMatch(why);
  expect(model.malformed).toEqual([expect.stringMatching(why)]);
});

test('refuses a body that is not JSON', async () => {
  expect((await post('', { body: '{' })).statusCode).toBe(400);
  expect(model.malformed).toEqual([expect.stringContaining('JSON')]);
});

test('accepts a long, sound conversation', async () => {
  model.script = reply(say('ok'));
  const steps = Array.from({ length: 1000 }, (_, n) => [
    reasoning,
    reasoning,
    call(`a${n}`),
    freeform(`b${n}`),
    output(`a${n}`, ''),
    { ...output(`b${n}`), type: 'custom_tool_call_output' },
  ]);
  const { last } = await read(await post([user('go 😀'), ...steps.flat()]));
  expect([last.type, model.malformed]).toEqual(['response.completed', []]);
});
