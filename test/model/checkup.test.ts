import { checkModel } from '../../model/checkup.ts';
import { callTool, fault, reply, say, withUsage } from '../../testing/index.ts';
import { KEY } from '../support/scratch.ts';
import { Asker } from './asker.ts';

const called = reply(callTool('c1', 'report', { status: 'ok' }));

async function check(script, provider = {}, model = 'claude-opus-5-6') {
  const asker = await Asker.start(script, provider);
  const checks = await checkModel(asker.client, asker.setup.providers.get('scripted'), { model });
  const having = (field) => checks.filter((found) => found[field]).map(({ name }) => name);
  return { checks, failed: having('remedy'), warned: having('warning'), requests: asker.requests.length };
}

const prices = { 'claude-opus-5-6': { input: 5, output: 25 } };

test.each([{ api: 'responses' }, { api: 'responses', websocket: true }, { api: 'chat' }, { api: 'anthropic' }])(
  'a good provider passes in one request: %j',
  async (provider) => {
    const { checks, ...rest } = await check(called, { ...provider, prices });
    expect(checks.map(({ name }) => name)).toEqual([
      'reachable',
      'credentials',
      'streaming',
      'tool call',
      'usage',
      'prices',
      'window',
    ]);
    expect(checks[4].detail).toMatch(/^\d+ tokens in, \d+ out, \$0\.\d+$/);
    expect(rest).toEqual({ failed: [], warned: [], requests: 1 });
  },
);

test('what a turn can do without is a warning', async () => {
  const refusal = fault.status(400, { message: 'Unknown field stream_options' });
  const found = await check(
    [refusal, withUsage(called, { inputTokens: 0, outputTokens: 0 })],
    { api: 'chat' },
    'homemade',
  );
  expect(found).toMatchObject({ failed: [], warned: ['streaming', 'usage', 'prices', 'window'], requests: 2 });
});

test.each([
  ['credentials', fault.status(401, { message: `Bad key ${KEY}` })],
  ['request', fault.status(404, { message: 'No such model' })],
  ['request', fault.status(500)],
  ['tool call', reply(say('I would rather talk.'))],
  ['tool call', reply(callTool('c1', 'report', {}))],
])('the check of %s fails, with no retry (%#)', async (name, step) => {
  const found = await check(step);
  expect(found).toMatchObject({ failed: [name], requests: 1 });
  expect(JSON.stringify(found)).not.toContain(KEY);
});

test('a provider that does not listen is not reachable', async () => {
  expect((await check([], { base_url: 'http://127.0.0.1:1/v1' })).failed).toEqual(['reachable']);
});
