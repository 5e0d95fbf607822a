import { classify } from '../../model/errors.ts';
import { askGuardian } from '../../model/guardian.ts';
import { cureFor } from '../../model/refusals.ts';
import { wires } from '../../model/wires/index.ts';
import { noUsage } from '../../protocol/events.ts';

const user = (text, fields?) => ({ type: 'user', text, ...fields });
const promptOf = (fields) => ({
  model: 'm',
  instructions: 'Work.',
  tools: [],
  cacheKey: 'k',
  items: [user('Go.')],
  ...fields,
});

function dropped(api, fields, message) {
  const body = JSON.stringify({ error: { message } });
  const error = classify({ type: 'status', status: 400, headers: {}, body }, { url: 'http://127.0.0.1' });
  return cureFor({ wire: wires[api], prompt: promptOf(fields), refuser: 'r', error })?.dropped;
}

test('where the user may not follow a result, the assistant speaks between them', () => {
  const call = { type: 'call', callId: 'c', tool: 't', payload: 'function', arguments: '{}' };
  const items = [user('Go.'), call, { type: 'output', callId: 'c', payload: 'function', text: 'ok' }, user('More.')];
  const message = "Unexpected role 'user' after role 'tool'";
  const omits = [dropped('chat', { items }, message).optional];
  const { messages } = wires.chat.body(promptOf({ items, omits }));
  expect(messages.map(({ role }) => role)).toEqual(['system', 'user', 'assistant', 'tool', 'assistant', 'user']);
  expect(dropped('chat', { items, omits }, message)).toBeUndefined();
});

test.each([
  "'max_tokens' is too large: 32000. This model's maximum context length is 32768 tokens",
  'The maximum context length is 32768 tokens. However, you requested 35000 tokens (3000 in the messages, 32000 in the completion)',
  'input length and `max_tokens` exceed context limit: 3000 + 32000 > 32768',
])('"%s" lowers the output limit, unless the prompt is the larger', (message) => {
  expect(dropped('anthropic', {}, message).optional).toBe('max_tokens');
  expect(dropped('anthropic', { omits: ['max_tokens'] }, message)).toBeUndefined();
  expect(dropped('anthropic', { items: [user('word '.repeat(40_000))] }, message)).toBeUndefined();
});

test('a window that happens to equal the output limit does not lower it', () => {
  expect(dropped('anthropic', {}, 'The maximum context length is 32000 tokens')).toBeUndefined();
});

test('images stay when an error has such a word only in a name', () => {
  const items = [user('Look.', { images: [{ mediaType: 'image/png', data: 'AA==' }] })];
  const tools = [{ name: 'view_image', description: '', parameters: { type: 'object' } }];
  const refused = (message) => dropped('chat', { items, tools, model: 'llama-vision' }, message);
  expect(refused('The model llama-vision does not exist')).toBeUndefined();
  expect(refused('This needs provisioned throughput')).toBeUndefined();
  expect(refused("Invalid schema for function 'view_image'").optional).toBe('tool view_image');
  expect(refused('llama-vision takes one image at most').type).toBe('imagesDropped');
});

test('a request with no reasoning to drop is not sent again unchanged', () => {
  const items = [user('Go.'), { type: 'assistant', text: 'Hi.', native: { origin: 'o', fields: {} } }, user('More.')];
  expect(dropped('anthropic', { items }, 'The signature of the request is wrong')).toBeUndefined();
});

test("where the provider reports no usage, the guardian's prompt counts against the budget", async () => {
  const provider = { name: 'p', api: 'chat', prices: { m: { input: 1, output: 1 } } };
  const reply = { type: 'completed', items: [], completion: { usage: noUsage, cut: false } };
  const thread = { items: [user('word '.repeat(1000))], refusedBy: () => [] };
  const { tokens } = await askGuardian(
    { providers: new Map([['p', provider]]), ask: async () => reply },
    { request: {}, settings: { provider: 'p', model: 'm', maxCost: 1 }, ofUser: thread, ofTurn: thread },
  );
  expect(tokens.usage.inputTokens).toBeGreaterThan(1000);
});
