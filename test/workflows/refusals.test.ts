import { z } from 'zod';
import { callTool, exec, fault, reply, say, think, withUsage } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';

const done = reply(say('Done.'));
const work = (id) => reply(exec(id, 'echo x >> marks'));
const refusal = (message, status = 400) => fault.status(status, { type: 'invalid_request_error', message });
const png = (tail) => ({ mediaType: 'image/png', data: `iVBORw0KGgoAAAANSUhE${tail}` });
const imagesIn = ({ items }) => items.flatMap(({ images = [] }) => images.map(({ data }) => data.slice(-4)));

test('an empty response is asked to go on twice, whether it is blank, all thinking or cut', async () => {
  const empties = [reply(), reply(think('Hm.')), fault.outputLimit(think('Hm.'))];
  const lab = await Lab.start([reply(), reply(), work('c1'), ...empties, done]);
  const turn = await lab.run();
  expect([turn.last.error.code, lab.requests.length, turn.all('StreamError')]).toEqual(['EmptyResponse', 6, []]);
  expect((await lab.run({ resume: turn.id })).last.error).toBeNull();
});

test('a refused image goes for good, and an accepted one only when the request is too large', async () => {
  const lab = await Lab.start([done, refusal('image dimensions exceed 8000 pixels'), done, refusal('', 413), done]);
  const first = await lab.run({ images: [png('good')] });
  const second = await lab.run({ resume: first.id, prompt: 'Look.', images: [png('huge')] });
  const third = await lab.run({ resume: first.id, prompt: 'Again.' });
  expect(lab.requests.map(imagesIn)).toEqual([['good'], ['good', 'huge'], ['good'], ['good'], []]);
  expect(lab.requests[2].text).toContain('8000 pixels');
  for (const turn of [second, third]) expect([turn.last.error, turn.all('Warning').length]).toEqual([null, 1]);
});

test('an unrelated refusal drops nothing and is not sent again', async () => {
  const lab = await Lab.start([reply(think('Hm.'), say('Done.')), refusal('No such model.', 404), done]);
  const first = await lab.run({ images: [png('good')] });
  expect((await lab.run({ resume: first.id })).last.error.code).toBe('BadRequest');
  await lab.run({ resume: first.id });
  expect([lab.requests.length, imagesIn(lab.requests[2])]).toEqual([3, ['good']]);
  expect(lab.requests[2].items.some(({ type }) => type === 'reasoning')).toBe(true);
});

test('a model that is known to take no images and no such effort is sent neither', async () => {
  const lab = await Lab.start([done], { provider: { images: false, efforts: ['low', 'high'] } });
  const turn = await lab.run({ images: [png('good')], reasoningEffort: 'max' });
  expect([imagesIn(lab.requests[0]), lab.requests[0].body.reasoning.effort]).toEqual([[], 'high']);
  expect(turn.all('Warning')).toHaveLength(2);
});

test.each([
  ['responses', 'The encrypted content for item rs_1 could not be verified.', 'opaque-reasoning'],
  ['anthropic', 'messages.1.content.0: Invalid `signature` in `thinking` block', 'opaque-reasoning'],
  ['responses', 'Your organization must be verified to generate reasoning summaries.', '"summary":"auto"'],
  ['chat', 'Unrecognized request argument supplied: stream_options', 'include_usage'],
  ['chat', "'messages.2': property 'reasoning_content' is unsupported", 'reasoning_content'],
  ['anthropic', 'max_tokens: 32000 > 8192, which is the maximum allowed', '32000'],
  ['anthropic', 'cache_control: Extra inputs are not permitted', 'cache_control'],
])('%s: "%s" drops that one thing, once', async (api, message, text) => {
  const holds = ({ body }) => JSON.stringify(body).includes(text);
  const strict = (request) => (holds(request) ? refusal(message) : done);
  const lab = await Lab.start([reply(think('Hm.'), exec('c1', 'true')), strict, strict, refusal(message)], {
    provider: { api, max_retries: 0 },
  });
  const turn = await lab.run({ reasoningEffort: 'high' });
  expect([turn.last.error, turn.all('Warning').length]).toEqual([null, 1]);
  // The same words again leave nothing to drop.
  lab.model.script = (request) => (holds(request) ? refusal('It is back.') : done);
  expect((await lab.run({ resume: turn.id })).last.error).toBeNull();
  expect(lab.requests.slice(1).map(holds)).toEqual([true, false, false]);
});

test('a refusal that outlives its cure ends the turn, and no request is sent twice', async () => {
  const lab = await Lab.start(() => refusal('Unknown field stream_options'), { provider: { api: 'chat' } });
  expect([(await lab.run()).last.error.code, lab.requests.length]).toEqual(['BadRequest', 2]);
});

test('a refused schema is made plain, its tool gets its own names, and a tool that is still refused is left out', async () => {
  const input = z.object({ 'ids[]': z.array(z.number()) });
  const customTools = [{ name: 'fetch', description: 'Fetches.', input, run: (given) => given }];
  const offered = ({ body }) => body.tools.find(({ name }) => name === 'fetch');
  const no = refusal("Invalid schema for function 'fetch'");
  const use = (request) => reply(callTool('c1', 'fetch', { [offered(request).parameters.required[0]]: [7] }));
  const lab = await Lab.start([no, use, no, done], { customTools });
  const turn = await lab.run();
  expect([turn.last.error, turn.all('ToolCallEnd')[0].output]).toEqual([null, '{"ids[]":[7]}']);
  expect(
    lab.requests.map((request) => JSON.stringify(offered(request) ?? 'none').match(/ids\[]|ids_|none/)[0]),
  ).toEqual(['ids[]', 'ids_', 'ids_', 'none']);
});

test('a request over the limit a minute shrinks once, or fails with both numbers', async () => {
  const tooLarge = fault.status(429, {
    code: 'rate_limit_exceeded',
    message: 'Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000.',
  });
  const lab = await Lab.start([work('c1'), tooLarge, reply(say('SUMMARY')), work('c2'), tooLarge, tooLarge]);
  const turn = await lab.run();
  expect([turn.all('ContextCompacted').length, turn.all('StreamError'), lab.requests.length]).toEqual([1, [], 6]);
  expect(turn.last.error).toMatchObject({
    code: 'ContextWindowExceeded',
    message: expect.stringMatching(/30000.*45000/),
  });
});

test("a server's window that is too small is named", async () => {
  const cut = fault.status(500, { message: 'no user query found in messages' });
  const lab = await Lab.start([withUsage(work('c1'), { inputTokens: 2048 }), cut], { provider: { api: 'chat' } });
  const turn = await lab.run({ prompt: 'Read this. '.repeat(3000) });
  expect(turn.all('Warning').map(({ message }) => message)).toEqual([expect.stringMatching(/window seems too small/)]);
  expect([turn.last.error.message, lab.requests.length]).toEqual([expect.stringMatching(/window is too small/), 2]);
});

test("a summary keeps the request's prefix, and the cache outlasts a wait for approval", async () => {
  const full = withUsage(reply(callTool('c1', 'update_plan', { plan: [] })), { inputTokens: 190_000 });
  const lab = await Lab.start([full, reply(say('SUMMARY')), done], { provider: { api: 'anthropic' } });
  await lab.run({ approval: 'on-request' });
  const [first, summary] = lab.requests.map(({ body }) => ({ ...body, messages: undefined }));
  expect([summary, first.cache_control.ttl]).toEqual([first, '1h']);
});
