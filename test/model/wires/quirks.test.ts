import { classify } from '../../../model/errors.ts';
import { bodyOf, gist, output, read, sse, user } from './support.ts';

describe('Chat Completions', () => {
  const delta = (fields, finish_reason) => ({ choices: [{ delta: fields, finish_reason }] });
  const piece = (index, id, name, text, rest = {}) =>
    delta({ tool_calls: [{ index, id, function: { name, arguments: text }, ...rest }] });
  const stop = delta({}, 'stop');
  const usage = { prompt_tokens: 9, completion_tokens: 2 };
  const both = ['a {"x":1}', 'b {"x":2}'];

  test.each([
    [
      'no index',
      [
        piece(undefined, 'a', 'run', '{"x":'),
        piece(undefined, null, null, '1}'),
        piece(undefined, 'b', 'run', '{"x":2}'),
      ],
      both,
    ],
    ['a shared index', [piece(0, 'a', 'run', '{"x":1}'), piece(0, 'b', 'run', '{"x":'), piece(0, '', '', '2}')], both],
    [
      'interleaved pieces',
      [piece(0, 'a', 'run', '{"x":'), piece(1, 'b', 'run', '{"x":2}'), piece(0, null, null, '1}')],
      both,
    ],
    [
      'the id and name on every piece',
      [piece(0, 'a', 'run', '{"x":'), piece(0, 'a', 'run', '1}'), piece(0, 'a', 'run', '')],
      ['a {"x":1}'],
    ],
    [
      'one id for two calls',
      [piece(0, 'a', 'run', '{"x":1}'), piece(1, 'a', 'run', ''), piece(1, null, null, '{"x":2}')],
      ['a {"x":1}', 'a {"x":2}'],
    ],
    ['no ids', [piece(0, null, 'run', '{"x":1}'), piece(0, null, 'run', '{"x":2}')], [' {"x":1}', ' {"x":2}']],
    ['an object for arguments', [piece(0, 'a', 'run', { x: 1 })], ['a {"x":1}']],
    ['broken JSON, which the model is to hear of', [piece(0, 'a', 'run', '{x')], ['a {x']],
    [
      'empty chunks and blank text around them',
      [{ choices: [] }, {}, { choices: [{}] }, delta({ content: '\n' }), piece(0, 'a', 'run', '')],
      ['a '],
    ],
  ])('calls with %s', async (_, chunks, expected) => {
    const { items, completion } = await read('chat', sse(...chunks, stop, '[DONE]'));
    expect([gist(items), completion.cut]).toEqual([expected, false]);
  });

  test.each([
    ['usage after the reason', [stop, { choices: [], usage }], 9],
    ['usage with the reason', [{ ...stop, usage }], 9],
    ['an empty usage before the real one', [{ ...stop, usage: { prompt_tokens: 0 } }, { usage }], 9],
    ['usage before the reason', [{ usage }, stop, '[DONE]'], 9],
    ['no usage', [stop, '[DONE]'], 0],
    ['a reason alone', [stop], undefined],
    ['usage alone', [{ usage }], undefined],
    ['[DONE] alone', ['[DONE]'], undefined],
  ])('the end of a stream with %s', async (_, chunks, tokens) => {
    const { completion, items } = await read('chat', sse(delta({ content: 'Hi.' }), ...chunks));
    expect([completion?.usage.inputTokens, items.length]).toEqual([tokens, tokens === undefined ? 0 : 1]);
  });

  test.each([
    [delta({}, 'content_filter'), 'ContentPolicy'],
    [delta({}, 'content_filter: PROHIBITED_CONTENT'), 'ContentPolicy'],
    [delta({ refusal: 'No.' }), 'ContentPolicy'],
    [delta({}, 'error'), 'Stream'],
    [delta({}, 'abort'), 'Stream'],
    [{ choices: [{ error: { code: 402 } }] }, 'QuotaExceeded'],
    [{ object: 'error', code: 400, message: 'The maximum context length is 8' }, 'ContextWindowExceeded'],
    [piece(0, 'a', null, '{}'), 'Stream'],
    [{ choices: 'none' }, 'Stream'],
  ])('%j is %s', async (chunk, kind) => {
    expect(await read('chat', sse(chunk, stop, '[DONE]'))).toMatchObject({ kind, completion: undefined });
  });

  test('the last call before the limit is cut, even if its JSON is closed', async () => {
    const { items } = await read('chat', sse(piece(0, 'a', 'run', '{"x":1}'), delta({}, 'length'), stop, '[DONE]'));
    expect(gist(items)).toEqual(['cut a {"x":1}']);
  });

  test('reasoning that only the total counts is output', async () => {
    const { completion } = await read('chat', sse({ ...stop, usage: { ...usage, total_tokens: 20 } }));
    expect(completion.usage).toMatchObject({ outputTokens: 11, reasoningTokens: 9 });
  });

  test('reasoning and unknown fields of a call go back as they came', async () => {
    const extra_content = { google: { thought_signature: 'sealed' } };
    const detail = (fields) => ({ reasoning_details: [{ type: 'reasoning.text', index: 0, ...fields }] });
    const chunks = [
      delta({ reasoning: 'H', ...detail({ text: 'H' }) }),
      delta({ reasoning: 'm', ...detail({ text: 'm', signature: null }) }),
      piece(0, 'functions.run:0', 'run', '{}', { extra_content }),
      delta(detail({ signature: 'signed' })),
    ];
    const { items } = await read('chat', sse(...chunks, stop, '[DONE]'));
    expect(
      bodyOf('chat', [user('Hi.'), ...items, output('functions.run:0')], { model: 'gemini-3' }).messages[2],
    ).toEqual({
      role: 'assistant',
      content: null,
      reasoning: 'Hm',
      ...detail({ text: 'Hm', signature: 'signed' }),
      tool_calls: [
        { id: 'functions.run:0', type: 'function', function: { name: 'run', arguments: '{}' }, extra_content },
      ],
    });
  });
});

describe('Anthropic Messages', () => {
  const block = (index, content_block, ...deltas) => [
    { type: 'content_block_start', index, content_block },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    { type: 'content_block_stop', index },
  ];
  const use = (index, id, input, ...pieces) =>
    block(index, { type: 'tool_use', id, name: 'run', input }, ...pieces.map((partial_json) => ({ partial_json })));
  const end = (stop_reason, usage = {}) => [
    { type: 'message_delta', delta: { stop_reason }, usage },
    { type: 'message_stop' },
  ];

  test.each([
    ['no arguments', [...use(0, 'a', {}), ...use(1, 'b', {}, ''), ...end('tool_use')], ['a ', 'b ']],
    ['its input in the opening event', [...use(0, 'a', { x: 1 }), ...end('end_turn')], ['a {"x":1}']],
    ['a closed block, half its arguments and then a break', use(0, 'a', {}, '{"x'), []],
    ['the limit before its arguments', [...use(0, 'a', {}), ...end('max_tokens')], ['cut a ']],
    [
      'a block that the full window left open',
      [...use(0, 'a', {}, '{"x').slice(0, -1), ...end('model_context_window_exceeded')],
      ['cut a {"x'],
    ],
    [
      'unknown events and blocks',
      [{ type: 'new' }, ...block(0, { type: 'new' }, {}), ...use(1, 'a', {}, '{}')],
      ['a {}'],
    ],
  ])('a call with %s', async (_, events, expected) => {
    expect(gist((await read('anthropic', sse(...events))).items)).toEqual(expected);
  });

  test.each([
    ['overloaded_error', 'UnexpectedStatus'],
    ['api_error', 'InternalServerError'],
    ['rate_limit_error', 'Stream'],
    ['timeout_error', 'Stream'],
    ['billing_error', 'QuotaExceeded'],
    ['authentication_error', 'Unauthorized'],
    ['permission_error', 'Unauthorized'],
    ['invalid_request_error', 'InvalidRequest'],
    ['not_found_error', 'InvalidRequest'],
    ['request_too_large', 'InvalidRequest'],
  ])('%s in a stream is %s', async (type, kind) => {
    expect((await read('anthropic', sse({ type: 'error', error: { type, message: 'No.' } }))).kind).toBe(kind);
  });

  test('a refusal, and an end inside a block, are no answers', async () => {
    const text = block(0, { type: 'text', text: 'So' });
    expect((await read('anthropic', sse(...text, ...end('refusal')))).kind).toBe('ContentPolicy');
    expect((await read('anthropic', sse(text[0], ...end('end_turn')))).kind).toBe('Stream');
  });

  test('usage is cumulative, and input includes the cache', async () => {
    const usage = { input_tokens: 1, cache_read_input_tokens: 20, cache_creation_input_tokens: 300, output_tokens: 1 };
    const events = [
      { type: 'message_start', message: { usage } },
      ...end('end_turn', { input_tokens: null, output_tokens: 7 }),
    ];
    expect((await read('anthropic', sse(...events))).completion.usage).toEqual({
      inputTokens: 321,
      cachedInputTokens: 20,
      cacheWriteTokens: 300,
      outputTokens: 7,
      reasoningTokens: 0,
    });
  });

  test('empty and redacted thinking goes back untouched', async () => {
    const blocks = [
      { type: 'thinking', thinking: '', signature: 's' },
      { type: 'redacted_thinking', data: 'd' },
      { type: 'text', text: 'Hi.' },
    ];
    const { items } = await read(
      'anthropic',
      sse(...blocks.flatMap((each, index) => block(index, each)), ...end('end_turn')),
    );
    expect(bodyOf('anthropic', [user('Hi.'), ...items, user('More.')]).messages[1].content).toEqual(blocks);
  });
});

test.each([
  [400, { message: 'Provider returned error', metadata: { raw: 'prompt is too long' } }, 'ContextWindowExceeded'],
  [400, { message: 'input length and `max_tokens` exceed context limit: 9 + 9 > 10' }, 'ContextWindowExceeded'],
  [400, { message: 'API key not valid.', status: 'INVALID_ARGUMENT' }, 'Unauthorized'],
  [401, { type: 'invalid_request_error' }, 'Unauthorized'],
  [429, { type: 'rate_limit_error', details: { error_code: 'enforced_spend_limit_reached' } }, 'QuotaExceeded'],
])('a %i with %j is %s', (status, error, kind) => {
  expect(classify({ type: 'status', status, headers: {}, body: JSON.stringify({ error }) }, { url: '' }).kind).toBe(
    kind,
  );
});
