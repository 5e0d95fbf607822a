import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { callTool, exec, partial, patch, say, think } from '../../testing/index.ts';
import { callFreeform, fault, reply, withHeaders, withPace, withUsage } from '../../testing/replies.ts';
import { model, play, post, read, useModel } from './client.ts';

useModel();

const finished = (events) => events.filter(({ type }) => type === 'response.output_item.done').map(({ item }) => item);
const deltas = (events) => events.flatMap(({ delta }) => delta ?? []);

test('sends each part as an item, and again in the terminal event', async () => {
  const { events, last } = await play(
    reply(
      think('hm', 'sealed'),
      say('hello'),
      exec('a', 'ls', { timeout_ms: 5 }),
      patch('b', '*** Delete File: x'),
      callFreeform('c', 'note', 'free text'),
    ),
  );
  expect(finished(events)).toMatchObject([
    { type: 'reasoning', summary: [{ text: 'hm' }], encrypted_content: 'sealed' },
    { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'hello' }] },
    { type: 'function_call', call_id: 'a', name: 'exec_command', arguments: '{"cmd":"ls","timeout_ms":5}' },
    { name: 'apply_patch', arguments: '{"input":"*** Begin Patch\\n*** Delete File: x\\n*** End Patch"}' },
    { type: 'custom_tool_call', call_id: 'c', name: 'note', input: 'free text' },
  ]);
  expect(last).toMatchObject({ type: 'response.completed', response: { output: finished(events) } });
  expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
});

test('deltas are whole characters that add up to the text', () =>
  fc.assert(
    fc.asyncProperty(fc.string({ unit: 'binary', maxLength: 60, size: 'max' }), async (text) => {
      const pieces = deltas((await play(reply(say(text)))).events);
      expect(pieces.join('')).toBe(text);
      expect(pieces.every((piece) => piece.isWellFormed())).toBe(true);
    }),
    { numRuns: 25 },
  ));

test('a cut reaches even a slow reader whole, before the reset', async () => {
  model.script = withPace(fault.cut(exec('a', 'ls'), partial(say('half'))), 1);
  const lag = async (events) => (events.at(-1)?.delta === 'half' ? undefined : sleep(100));
  const { events, last, error } = await read(await post(), lag);
  expect(finished(events)).toMatchObject([{ call_id: 'a' }]);
  expect(last.delta).toBe('half');
  expect(error).toBeDefined();
});

test('endEarly ends cleanly with no terminal event', async () => {
  const { last, error } = await play(fault.endEarly(say('hi')));
  expect([last.type, error]).toEqual(['response.output_item.done', undefined]);
});

test('outputLimit reports a partial call as incomplete', async () => {
  const { events, last } = await play(fault.outputLimit(partial(callTool('a', 'exec_command', '{"cmd'))));
  expect(finished(events)).toEqual([]);
  expect(last.type).toBe('response.incomplete');
  expect(last.response).toMatchObject({
    incomplete_details: { reason: 'max_output_tokens' },
    output: [{ arguments: '{"cmd', status: 'incomplete' }],
  });
});

test('inStream fails inside a 200', async () => {
  const { last } = await play(fault.inStream({ code: 'slow_down' }, partial(say('hi'))));
  expect(last).toMatchObject({ type: 'response.failed', response: { error: { code: 'slow_down' }, output: [] } });
});

test('status and raw send what they are given', async () => {
  model.script = [
    fault.status(429, { code: 'usage_limit_reached', resets_at: 9 }, { 'retry-after': '2' }),
    fault.status(502, '<html>', { 'Content-Type': 'text/html' }),
    fault.raw('data: {\n\n'),
  ];
  const [limited, gateway, raw] = [await post(), await post(), await post()];
  expect(limited).toMatchObject({ statusCode: 429, headers: { 'retry-after': '2' } });
  expect(await limited.body.json()).toMatchObject({ error: { code: 'usage_limit_reached', resets_at: 9 } });
  expect([gateway.headers['content-type'], await gateway.body.text()]).toEqual(['text/html', '<html>']);
  expect([raw.statusCode, await raw.body.text()]).toEqual([200, 'data: {\n\n']);
});

test('usage is estimated unless it is set', async () => {
  const base = reply(say('x'.repeat(40)));
  expect((await play(base)).last.response.usage).toMatchObject({ input_tokens: 7, output_tokens: 10 });

  model.script = withHeaders(withUsage(base, { inputTokens: 900, cachedInputTokens: 800 }), { 'x-request-id': 'r' });
  const response = await post();
  expect(response.headers['x-request-id']).toBe('r');
  expect((await read(response)).last.response.usage).toMatchObject({
    input_tokens_details: { cached_tokens: 800 },
    total_tokens: 910,
  });
});
