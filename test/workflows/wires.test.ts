import { LLMock } from '@copilotkit/aimock';
import { exec, fault, partial, reply, say, think } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { afterTest, KEY } from '../support/scratch.ts';

const apis = ['responses', 'chat', 'anthropic'];
const done = reply(think('Finished.'), say('Done.'));
const mark = (callId) => exec(callId, 'echo x >> marks');

test.each(apis)(
  'on %s, every request of a thread extends the one before it, through faults and a resume',
  async (api) => {
    const script = [
      reply(think('First.'), say('Marking.'), mark('a'), say('Wait.')),
      fault.cut(think('Second.'), mark('b'), partial(mark('dropped'))),
      fault.status(529, {}, { 'retry-after-ms': '1' }),
      fault.outputLimit(partial(mark('cut'))),
      done,
      done,
    ];
    const lab = await Lab.start(script, { provider: { api } });
    const first = await lab.run();
    const second = await lab.run({ resume: first.id, prompt: 'More.' });
    expect([first.last.error, second.last.error, lab.lines('marks'), lab.requests.length]).toEqual([null, null, 2, 6]);

    const list = api === 'responses' ? 'input' : 'messages';
    const bodies = lab.requests.map(({ body }) => body);
    for (const [index, after] of bodies.slice(1).entries()) {
      const before = bodies[index];
      expect(JSON.stringify({ ...after, [list]: after[list].slice(0, before[list].length) })).toBe(
        JSON.stringify(before),
      );
    }
    const { items, headers } = lab.requests[5];
    expect(items.flatMap(({ type, callId }) => (type === 'output' ? callId : []))).toEqual(['a', 'b', 'cut']);
    expect(items.filter(({ opaque }) => opaque)).toHaveLength(3);
    expect(headers).toMatchObject(
      api === 'anthropic'
        ? { 'x-api-key': KEY, 'anthropic-version': '2023-06-01' }
        : { authorization: `Bearer ${KEY}` },
    );
  },
);

test('a thread goes from each wire to each other, without the reasoning of another provider', async () => {
  const route = ['chat', 'anthropic', 'responses', 'chat', 'responses', 'anthropic', 'chat'];
  const lab = await Lab.create(
    route.flatMap((api, index) => [
      reply(think('Hm.', api), mark(api === 'anthropic' ? `c${index}` : `run:${index}`)),
      reply(say('Done.')),
    ]),
  );
  lab.configure({ providers: Object.fromEntries(apis.map((api) => [`via-${api}`, { api, base_url: lab.model.url }])) });
  await lab.connect();
  await lab.startWorker();
  let turn;
  for (const [index, api] of route.entries()) {
    turn = await lab.run({ ...(turn && { resume: turn.id }), prompt: 'Mark.', provider: `via-${api}` });
    const { items } = lab.requests.at(-1);
    expect([turn.last.error, items.filter(({ type }) => type === 'output').length]).toEqual([null, index + 1]);
    expect(new Set(items.flatMap(({ opaque }) => opaque ?? []))).toEqual(new Set([api]));
  }
  expect(lab.lines('marks')).toBe(route.length);
});

test.each(['chat', 'anthropic'])('a turn runs against a %s server that we did not write', async (api) => {
  const mock = new LLMock({ port: 0, host: '127.0.0.1' });
  mock.onToolResult('call_1', { content: 'Marked.' });
  mock.onMessage('Leave a mark', {
    toolCalls: [{ id: 'call_1', name: 'exec_command', arguments: '{"cmd":"echo x >> marks"}' }],
  });
  await mock.start();
  afterTest(() => mock.stop());
  const lab = await Lab.start([], { provider: { api, base_url: `${mock.url}/v1` } });
  const turn = await lab.run({ prompt: 'Leave a mark.' });
  expect(turn.last).toMatchObject({ error: null, lastAgentMessage: 'Marked.', changedFiles: ['marks'] });
  expect([mock.getRequests().length, lab.lines('marks')]).toEqual([2, 1]);
});
