import { LLMock } from '@copilotkit/aimock';
import { exec, fault, partial, reply, say, think, withUsage } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { afterTest, KEY, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const mark = (callId) => exec(callId, 'echo x >> marks');
const soon = (status) => fault.status(status, { message: 'Busy.' }, { 'retry-after-ms': '1' });
const retries = (turn, field) => turn.all('StreamError').map((event) => event[field]);
const reasoningIn = ({ items }) => items.filter(({ type }) => type === 'reasoning').map(({ opaque }) => opaque);
const budgets = async (lab, turn) =>
  (await lab.activities(turn)).filter(({ type }) => type === 'sampleModel').map(({ attempts }) => attempts);

async function run(script, provider) {
  const lab = await Lab.start(script, { provider });
  return { lab, turn: await lab.run() };
}

describe('the retry budget', () => {
  test('a provider that always fails sees exactly six requests', async () => {
    const { lab, turn } = await run(soon(429));
    expect([lab.requests.length, retries(turn, 'attempt')]).toEqual([6, [1, 2, 3, 4, 5]]);
    expect(turn.last.error).toMatchObject({ kind: 'RetryLimit', httpStatus: 429 });
  });

  test('a break after a whole call runs it once, and spends budget across activities', async () => {
    const script = [soon(500), fault.cut(mark('c1')), fault.endEarly(mark('c1')), fault.endEarly(mark('c2'))];
    const { lab, turn } = await run(script, { max_retries: 3 });
    expect([lab.requests.length, lab.lines('marks'), turn.last.error.kind]).toEqual([4, 2, 'Stream']);
    expect(lab.requests[2].outputOf('c1')).toContain('exited with code 0');
    expect(retries(turn, 'attempt')).toEqual([1, 2, 3]);
    expect(await budgets(lab, turn)).toEqual([4, 2]);
  });

  test("llama-server's failure to parse what follows a whole call leaves the call standing", async () => {
    const unparsed = fault.inStream({ type: 'server_error', message: 'Failed to parse input at pos 22' }, mark('c1'));
    const { lab, turn } = await run([unparsed, done]);
    expect([lab.lines('marks'), retries(turn, 'attempt'), turn.last.error]).toEqual([1, [1], null]);
    expect(lab.requests[1].outputOf('c1')).toContain('exited with code 0');
  });

  test('a completed response restores it', async () => {
    const script = [fault.endEarly(mark('c1')), reply(mark('c1')), soon(503), done];
    const { lab, turn } = await run(script, { max_retries: 1 });
    expect([lab.lines('marks'), turn.last.error, await budgets(lab, turn)]).toEqual([1, null, [2, 1, 2]]);
  });

  test("Temporal waits for the provider's delay, unless it is over five minutes", async () => {
    const limited = fault.inStream({ code: 'rate_limit_exceeded', message: 'Try again in 0.7s.' });
    const { lab, turn } = await run([limited, fault.status(503, 'Down.', { 'retry-after': '301' })]);
    expect([lab.requests.length, retries(turn, 'delayMs')]).toEqual([2, [700]]);
    expect(lab.requests[1].at - lab.requests[0].at).toBeGreaterThan(650);
    expect(turn.last.error).toMatchObject({ kind: 'RetryLimit', retryAt: expect.any(String) });
  });

  test('silence times out before the headers and after them', async () => {
    const { turn } = await run([fault.silence(), fault.stall()], { idle_timeout_ms: 1000, max_retries: 1 });
    expect([retries(turn, 'error')[0].kind, turn.last.error.kind]).toEqual(['RequestTimeout', 'Stream']);
  });

  test('terminal kinds get one request, and no call before them runs', async () => {
    const lab = await Lab.start();
    for (const [kind, failure] of [
      ['Unauthorized', fault.status(401, {})],
      ['ServerOverloaded', fault.status(503, { code: 'slow_down' })],
      ['CyberPolicy', fault.inStream({ code: 'cyber_policy' }, mark('c1'))],
      ['ContextWindowExceeded', fault.inStream({ code: 'context_length_exceeded' })],
    ]) {
      lab.model.script = failure;
      expect((await lab.run()).last.error.kind).toBe(kind);
    }
    expect([lab.requests.length, lab.lines('marks')]).toEqual([4, 0]);
  });
});

describe('a response', () => {
  test('cut by the output limit is no answer, and its cut call never runs', async () => {
    const script = [fault.outputLimit(partial(say('So far'))), fault.outputLimit(partial(mark('c1'))), done];
    const { lab, turn } = await run(script);
    expect(turn.end('c1')).toMatchObject({ success: false, executed: false });
    expect([lab.lines('marks'), retries(turn, 'attempt'), turn.last.lastAgentMessage]).toEqual([0, [], 'Done.']);
  });

  test('is seen while it streams', async () => {
    const text = 'Looking at it now.';
    const lab = await Lab.start(fault.stall(partial(say(text))));
    const turn = await lab.begin();
    const deltas = () => turn.all('AgentMessageDelta').map((delta) => delta.text);
    await until('the text', () => deltas().join('') === text);
    expect([lab.requests[0].closed, turn.all('AgentMessage')]).toEqual([false, []]);
    await lab.gateway.abort(turn.id);
    await turn.ended;
  });

  test('has its reasoning sent back and its usage counted', async () => {
    const usage = { inputTokens: 100, cachedInputTokens: 40, outputTokens: 10, reasoningTokens: 3 };
    const first = withUsage(reply(think('Plan.', 'sealed'), mark('c1')), usage);
    const { lab, turn } = await run([first, fault.endEarly(think('Orphan.', 'lost')), withUsage(done, usage)]);
    expect(lab.requests.map(reasoningIn)).toEqual([[], ['sealed'], ['sealed']]);
    expect(lab.requests[2].body).toMatchObject({
      store: false,
      include: ['reasoning.encrypted_content'],
      prompt_cache_key: turn.id,
    });
    expect(turn.last.usage).toEqual({ inputTokens: 200, cachedInputTokens: 80, outputTokens: 20, reasoningTokens: 6 });
  });
});

describe('reasoning that the provider cannot read', () => {
  const first = reply(think('Plan.', 'stale'), mark('c1'));
  const refusal = fault.status(400, { code: 'invalid_encrypted_content' });

  test('is dropped for good, at no cost to the budget', async () => {
    const { lab, turn } = await run([first, refusal, reply(think('On.', 'new'), mark('c2')), done], { max_retries: 0 });
    expect(lab.requests.map(reasoningIn)).toEqual([[], ['stale'], [], ['new']]);
    expect([turn.last.error, turn.all('Warning').length, lab.lines('marks')]).toEqual([null, 1, 2]);
    expect(await lab.items(turn.id)).toContainEqual({ type: 'reasoningDropped' });
  });

  test('earns only one more request', async () => {
    const { lab, turn } = await run([first, refusal, refusal]);
    expect([lab.requests.length, turn.last.error.kind]).toEqual([3, 'InvalidRequest']);
  });
});

test('a key that the provider echoes reaches neither events nor history, not even in part', async () => {
  // The keys are packed so that a cut anywhere would split one.
  const echo = `${KEY} `.repeat(200);
  const { lab, turn } = await run([
    fault.raw(`data: ${'x'.repeat(185)}${echo}\n\n`),
    fault.inStream({ message: echo }),
    fault.status(401, { message: echo }, { 'x-request-id': KEY }),
  ]);
  const { events } = await turn.workflow.fetchHistory();
  const history = JSON.stringify(events).replace(/"data":"([^"]*)"/g, (_, data) => atob(data));
  expect(lab.requests.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill(`Bearer ${KEY}`));
  for (const record of [JSON.stringify(turn.events), history]) {
    expect(record).toContain('[redacted]');
    expect(record).not.toContain(KEY.slice(0, 9));
  }
});

test('a turn runs against a Responses server that we did not write', async () => {
  const mock = new LLMock({ port: 0, host: '127.0.0.1' });
  mock.onToolResult('call_1', { content: 'Marked.' });
  mock.onMessage('Leave a mark', {
    toolCalls: [{ id: 'call_1', name: 'exec_command', arguments: '{"cmd":"echo x >> marks"}' }],
  });
  await mock.start();
  afterTest(() => mock.stop());
  const lab = await Lab.start([], { provider: { base_url: `${mock.url}/v1` } });
  const turn = await lab.run({ prompt: 'Leave a mark.' });
  expect(turn.last).toMatchObject({ error: null, lastAgentMessage: 'Marked.', changedFiles: ['marks'] });
  expect([mock.getRequests().length, lab.lines('marks')]).toEqual([2, 1]);
});
