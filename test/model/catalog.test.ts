import { nearestEffort, traitsOfModel } from '../../model/catalog.ts';
import { classify } from '../../model/errors.ts';
import { countTokens } from '../../model/usage.ts';
import { noUsage } from '../../protocol/events.ts';
import { bodyOf, call, image, output, user } from './wires/support.ts';

test.each([
  ['claude-opus-5-6', 1_000_000, 128_000, 'replace', 'low'],
  ['claude-opus-5', 1_000_000, 128_000, 'replace', 'none'],
  ['us.anthropic.claude-opus-4-6-v1', 1_000_000, 128_000, 'replace', 'none'],
  ['anthropic/claude-sonnet-4.6', 1_000_000, 128_000, 'replace', 'none'],
  ['claude-haiku-4-5@20251001', 200_000, 64_000, 'replace', 'none'],
  ['claude-opus-4-20250514', 200_000, 32_000, 'replace', 'none'],
  ['openai/gpt-6.2-sol', 272_000, 128_000, 'patch', 'low'],
  ['gpt-5.5-2026-04-23', 272_000, 128_000, 'patch', 'none'],
  ['gpt-5-mini', 272_000, 128_000, 'patch', 'minimal'],
  ['gpt-4o', 128_000, 16_384, 'patch', undefined],
  ['constructor', 200_000, 32_000, 'replace', 'none'],
])('%s has its window, limit, edit tools and lowest effort', (model, ...expected) => {
  const traits = traitsOfModel({ models: {} }, model);
  const { contextWindow, maxOutputTokens, editTools } = traits;
  expect([contextWindow, maxOutputTokens, editTools, nearestEffort(traits, 'none')]).toEqual(expected);
});

test("a model's table overrides its provider's, which overrides the catalog", () => {
  const provider = {
    context_window: 5000,
    images: false,
    models: { alias: { like: 'gpt-5.5', context_window: 9000 } },
  };
  expect(traitsOfModel(provider, 'alias')).toMatchObject({ contextWindow: 9000, images: false, editTools: 'patch' });
  expect(traitsOfModel(provider, 'gpt-5.5').contextWindow).toBe(5000);
});

test.each([
  'Input is too long for requested model.',
  "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
  'Please reduce the length of the messages or completion.',
  "The input (140000 tokens) is longer than the model's context length (131072 tokens).",
  'Input validation error: `inputs` tokens + `max_new_tokens` must be <= 32769.',
  'Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length',
  'prompt too long; exceeded max context length by 12 tokens',
  'litellm.ContextWindowExceededError: it did not fit',
  "Input length (9000) exceeds model's maximum context length (8192).",
  "You passed 9000 input tokens. However, the model's context length is only 8192 tokens",
])('an overflow: %s', (message) => {
  const kindFor = (status) => classify({ type: 'status', status, headers: {}, body: message }, { url: '' }).kind;
  expect([400, 429].map(kindFor)).toEqual(['ContextWindowExceeded', 'UnexpectedStatus']);
});

test('a request is priced by its tier, and by how long it writes to the cache', () => {
  const provider = { prices: { m: { input: 1, output: 2, tiers: [{ above: 1e6, input: 10, output: 20 }] } } };
  const costOf = (usage) => {
    const reply = { type: 'completed', items: [], completion: { usage: { ...noUsage, ...usage } } };
    return countTokens({ reply, provider, settings: { model: 'm' } }).usage.costUsd;
  };
  expect(costOf({ inputTokens: 1e6, outputTokens: 1e6 })).toBe(3);
  expect(costOf({ inputTokens: 2e6, outputTokens: 1e6 })).toBe(40);
  expect(costOf({ inputTokens: 1e6, cacheWriteTokens: 1e6, longCacheWriteTokens: 6e5 })).toBe(0.5 + 1.2);
});

describe('a body fits its model', () => {
  const step = [user('Hi.'), call('c1'), output('c1')];

  test('DeepSeek gets an empty reasoning_content, and no other model does', () => {
    const sent = (model) => bodyOf('chat', step, { model }).messages[2].reasoning_content;
    expect(['deepseek-reasoner', 'm'].map(sent)).toEqual(['', undefined]);
  });

  test('Claude behind a Chat gateway is asked to cache', () => {
    const { messages } = bodyOf('chat', step, { model: 'anthropic/claude-opus-5.6', cacheTtl: '1h' });
    const mark = { type: 'ephemeral', ttl: '1h' };
    expect(messages.map(({ content }) => content?.[0].cache_control)).toEqual([mark, undefined, undefined, mark]);
  });

  test('on Messages, the image of a failed call follows its result', () => {
    const { messages } = bodyOf('anthropic', step.with(2, output('c1', { success: false, images: [image] })));
    expect(messages[2].content.map(({ type }) => type)).toEqual(['tool_result', 'text', 'image']);
    expect(messages[2].content[0].content).toBe('ok');
  });

  test('GPT gets a freeform tool and summarises its reasoning', () => {
    const tools = [{ name: 'apply_patch', description: 'Edits.', parameters: {}, freeform: true }];
    const [gpt, other] = ['gpt-6.2-sol', 'm'].map((model) => bodyOf('responses', step, { model, tools }));
    expect([gpt.tools[0].type, gpt.reasoning]).toEqual(['custom', { summary: 'auto' }]);
    expect([other.tools[0].type, other.reasoning]).toEqual(['function', undefined]);
  });

  test('extra_body is merged at any depth', () => {
    const extraBody = { top_k: 20, stream_options: { more: 1 } };
    expect(bodyOf('chat', step, { extraBody })).toMatchObject({
      top_k: 20,
      stream_options: { include_usage: true, more: 1 },
    });
  });
});
