import { reply, say } from '../../../testing/index.ts';
import { model, useModel } from '../../testing/client.ts';
import { apis, bodyOf, call, image, output, post, user } from './support.ts';

useModel();

async function itemsSeen(api, items) {
  model.script = reply(say('Hi.'));
  await (await post(api, bodyOf(api, items))).text();
  expect(model.malformed).toEqual([]);
  return model.requests.at(-1).items;
}

describe.each(apis)('%s', (api) => {
  test('images of the user and of a tool reach the model', async () => {
    const shot = { ...image, mediaType: 'image/webp' };
    const items = [
      user('See.', { images: [image] }),
      call('a'),
      call('b'),
      output('a', { images: [shot] }),
      output('b'),
    ];
    expect((await itemsSeen(api, items)).flatMap(({ images = [] }) => images)).toEqual([image, shot]);
  });

  test('foreign ids and names are made to fit, stay apart, and never change', async () => {
    const ids = ['run:0', 'run.0', 'x'.repeat(70), `${'x'.repeat(70)}y`, 'fine'];
    const items = [
      user('Hi.'),
      ...ids.map((id) => call(id, { tool: 'made.up', arguments: '{"cut' })),
      ...ids.map((id) => output(id)),
    ];
    const seen = await itemsSeen(api, items);
    const calls = seen.filter(({ type }) => type === 'call');
    for (const { callId, name } of calls) expect(`${callId} ${name}`).toMatch(/^[\w-]{1,64} [\w-]{1,64}$/);
    expect([calls.length, calls[4].callId]).toEqual([5, 'fine']);
    expect((await itemsSeen(api, [...items, call('z'), output('z')])).slice(0, seen.length)).toEqual(seen);
  });
});

test.each(['chat', 'anthropic'])('on %s, roles take turns and results follow their calls', async (api) => {
  const freeform = call('a', { payload: 'freeform', arguments: 'raw' });
  const items = [
    user('One.'),
    user('Two.'),
    freeform,
    { type: 'assistant', text: 'Wait.' },
    user('Three.'),
    output('a'),
    user('Four.'),
  ];
  expect(bodyOf(api, items).messages.map(({ role }) => role)).toEqual(
    api === 'chat' ? ['system', 'user', 'assistant', 'tool', 'user'] : ['user', 'assistant', 'user'],
  );
  expect((await itemsSeen(api, items)).map(({ text }) => text).join(' ')).toMatch(
    /One\.\s+Two\. Wait\. {"input":"raw"} ok Three\.\s+Four\.$/,
  );
});

test.each([
  ['responses', 'm', { reasoning: { effort: 'high', summary: 'auto' }, max_output_tokens: 99, tool_choice: 'none' }],
  ['chat', 'gpt-oss:20b', { reasoning_effort: 'high', max_tokens: 99, tool_choice: 'none' }],
  ['chat', 'gpt-5.5', { reasoning_effort: 'high', max_completion_tokens: 99, tool_choice: 'none' }],
  [
    'anthropic',
    'm',
    {
      thinking: { type: 'adaptive', display: 'summarized' },
      output_config: { effort: 'high' },
      max_tokens: 99,
      tool_choice: { type: 'none' },
    },
  ],
])('on %s, options add only their own fields for %s', (api, name, fields) => {
  const options = { model: name, reasoningEffort: 'high', maxOutputTokens: 99, forbidsCalls: true };
  expect(bodyOf(api, undefined, options)).toEqual({ ...bodyOf(api), model: name, ...fields });
});

test('only Responses is given an output schema, and only an object', () => {
  const schema = { type: 'object' };
  expect(bodyOf('responses', undefined, { outputSchema: schema }).text.format).toMatchObject({ schema, strict: false });
  expect(bodyOf('responses', undefined, { outputSchema: { type: 'array' } })).toEqual(bodyOf('responses'));
  for (const api of ['chat', 'anthropic'])
    expect(bodyOf(api, undefined, { outputSchema: schema })).toEqual(bodyOf(api));
});

test('Anthropic is asked to cache, told of a failure, and never left with the last word', () => {
  const body = bodyOf('anthropic', [
    user('Hi.'),
    call('a'),
    output('a', { success: false }),
    { type: 'assistant', text: 'Hm.' },
  ]);
  expect([body.cache_control, body.system[0].cache_control]).toEqual([{ type: 'ephemeral' }, { type: 'ephemeral' }]);
  expect([body.messages[2].content[0].is_error, body.messages.at(-1).role]).toEqual([true, 'user']);
});

test('only Gemini gets a placeholder for the signature of a foreign call', () => {
  const sent = (name) =>
    bodyOf('chat', [user('Hi.'), call('a'), output('a')], { model: name }).messages[2].tool_calls[0];
  expect(['gemini-3-pro', 'qwen'].map((name) => 'extra_content' in sent(name))).toEqual([true, false]);
});

test.each([
  ['chat', ({ messages }) => messages.splice(3, 0, { role: 'user', content: 'Early.' })],
  ['anthropic', ({ messages }) => messages[2].content.unshift({ type: 'text', text: 'Early.' })],
  ['anthropic', ({ messages }) => messages.push({ role: 'assistant', content: 'So' })],
])('the scripted model refuses a %s request whose messages are out of order', async (api, spoil) => {
  const body = bodyOf(api, [user('Hi.'), call('a'), output('a')]);
  spoil(body);
  expect([(await post(api, body)).status, model.malformed.length]).toEqual([400, 1]);
});
