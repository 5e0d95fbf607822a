import { setImmediate as tick } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { request } from 'undici';
import { fault, pause, reply, say } from '../../testing/index.ts';
import { model, post, read, useModel } from './client.ts';

useModel();

const answerTo = async (input) => (await read(await post(input))).last.response.output[0].content[0].text;

test('takes one step a request, counted since the script was assigned', async () => {
  model.script = [reply(say('one')), async ({ index }) => reply(say(`request ${index}`))];
  expect([await answerTo('a'), await answerTo('b')]).toEqual(['one', 'request 1']);
  model.script = [reply(say('anew'))];
  expect(await answerTo('c')).toBe('anew');

  const past = await post();
  expect(past.statusCode).toBe(400);
  expect(await past.body.text()).toContain('ran out');
  expect(model.malformed).toEqual([]);
});

test('uses a single step for every request', async () => {
  model.script = ({ text }) => reply(say(text.toUpperCase()));
  expect([await answerTo('a'), await answerTo('b')]).toEqual(['A', 'B']);
});

test('answers 400 with the error of a step that throws', async () => {
  model.script = () => Promise.reject(new Error('oops'));
  const response = await post();
  expect([response.statusCode, await response.body.text()]).toEqual([400, expect.stringContaining('oops')]);
});

test('records each request in terms of no wire', async () => {
  model.script = reply(say('ok'));
  const input = [
    { type: 'message', role: 'user', content: [{ type: 'input_text', text: 'list' }] },
    { type: 'reasoning', summary: [{ type: 'summary_text', text: 'hm' }], encrypted_content: 'x' },
    { type: 'function_call', call_id: 'c', name: 'ls', arguments: '{}' },
    { type: 'function_call_output', call_id: 'c', output: 'a.txt' },
  ];
  await read(await post(input, { headers: { authorization: 'Bearer key' } }));

  const [seen] = model.requests;
  expect(seen).toMatchObject({ url: '/v1/responses', headers: { authorization: 'Bearer key' }, body: { input } });
  expect(seen.items).toEqual([
    { type: 'message', role: 'user', text: 'list' },
    { type: 'reasoning', text: 'hm', opaque: 'x' },
    { type: 'call', callId: 'c', name: 'ls', freeform: false, text: '{}' },
    { type: 'output', callId: 'c', freeform: false, text: 'a.txt' },
  ]);
  expect([seen.text, seen.outputOf('c'), seen.outputOf('d'), seen.closed]).toEqual([
    'list\na.txt',
    'a.txt',
    undefined,
    true,
  ]);
});

test.each([
  ['silence', fault.silence()],
  ['a stall', fault.stall(say('so far'))],
])('holds %s until the client hangs up', async (_, step) => {
  model.script = step;
  const client = new AbortController();
  const ended = post('hi', { signal: client.signal }).then(read, (error) => ({ error }));
  while (model.requests.length === 0) await tick();
  expect(model.requests[0].closed).toBe(false);
  client.abort();
  expect((await ended).error.name).toBe('AbortError');
  while (!model.requests[0].closed) await tick();
});

test('close hangs up on a reply in progress', async () => {
  model.script = reply(pause(3_600_000), say('late'));
  const response = await post();
  const [{ error, last }] = await Promise.all([read(response), model.close()]);
  expect(error).toBeDefined();
  expect(last?.type).not.toBe('response.completed');
});

test('answers 404 on other routes, and records nothing', async () => {
  const response = await request(`${model.url}/models`);
  expect([response.statusCode, await response.body.text()]).toEqual([404, expect.stringContaining('/v1/models')]);
  expect(model.requests).toEqual([]);
});
