import { exec, fault, reply, say, withUsage } from '../../testing/index.ts';
import { withHeaders } from '../../testing/replies.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const forEver = (request) => reply(exec(`c${request.index}`, 'echo x >> marks'));
const warned = (lab) => lab.requests.map((request) => request.text.includes('<budget_warning>'));

test('a step budget warns the model, keeps the work, and is fresh on resume', async () => {
  const lab = await Lab.start(forEver);
  const turn = await lab.run({ maxSteps: 3 });
  expect(turn.last).toMatchObject({
    error: { code: 'SessionBudgetExceeded', budget: 'steps' },
    changedFiles: ['marks'],
  });
  expect(warned(lab)).toEqual([false, false, true]);
  await lab.run({ resume: turn.id });
  expect(lab.lines('marks')).toBe(6);
  expect(lab.requests[3].text).toMatch(/<budget_warning>[^]*fresh budget/);
});

test('a token budget counts uncached input and output', async () => {
  const usage = { inputTokens: 1000, cachedInputTokens: 900, outputTokens: 100 };
  const lab = await Lab.start((request) => withUsage(forEver(request), usage));
  expect((await lab.run({ tokenBudget: 700 })).last.error.budget).toBe('tokens');
  expect(warned(lab)).toEqual([false, false, true, true]);
});

test('a token budget goes by an estimate where the provider reports no usage', async () => {
  const lab = await Lab.start((request) => withUsage(forEver(request), { inputTokens: 0, outputTokens: 0 }));
  const turn = await lab.run({ tokenBudget: 100, maxSteps: 5 });
  expect([turn.last.error.budget, lab.requests.length]).toEqual(['tokens', 1]);
  expect(turn.all('Warning').map(({ message }) => message)).toEqual([expect.stringContaining('estimate')]);
});

test('a time budget stops a running command, and a silent model', async () => {
  const lab = await Lab.start([reply(exec('c1', LONG_COMMAND)), fault.stall()]);
  const turn = await lab.run({ timeout: '2s' });
  expect([turn.end('c1').outcome, turn.last.error.budget, await lab.isTicking()]).toEqual(['timedOut', 'time', false]);
  const next = await lab.run({ resume: turn.id, timeout: '1s' });
  expect([next.last.error.budget, lab.requests.length, next.all('StreamError').length]).toEqual(['time', 2, 0]);
});

test('usage has its cost where prices are given, and TokenCount the rate limits', async () => {
  const usage = { inputTokens: 1_000_000, cachedInputTokens: 500_000, outputTokens: 100_000 };
  const answer = withHeaders(withUsage(done, usage), { 'x-ratelimit-remaining-tokens': '41' });
  const lab = await Lab.start(answer, {
    provider: { prices: { scripted: { input: 2, cached_input: 0.2, output: 10 } } },
  });
  const turn = await lab.run();
  expect(turn.last.usage.costUsd).toBe(2.1);
  expect(turn.all('TokenCount')[0].rateLimits).toEqual({ 'x-ratelimit-remaining-tokens': '41' });
  expect((await lab.run({ model: 'unpriced' })).last.usage.costUsd).toBeUndefined();
});

describe('waiting for the provider', () => {
  const limitedFor = (seconds) => () =>
    fault.status(429, {
      type: 'usage_limit_reached',
      message: 'Used up.',
      resets_at: Math.ceil(Date.now() / 1000) + seconds,
    });

  test('survives a restart, says when it ends, holds no seat and spends no time', async () => {
    const lab = await Lab.start([limitedFor(5), done, done], { worker: { max_active_turns: 1 } });
    const turn = await lab.begin({ waitForProvider: '1m', timeout: '4s' });
    const { retryAt } = await until('the wait', () => turn.all('Warning')[0]);
    expect(await lab.gateway.find(turn.id)).toMatchObject({ waitingOn: 'provider', retryAt });
    expect((await lab.run()).last.error).toBeNull();
    await lab.worker.drain();
    await lab.startWorker();
    expect([(await turn.ended).last.error, lab.requests.length]).toEqual([null, 3]);
    await keepHistory('waited-for-the-provider', turn.workflow);
  });

  test('can be aborted', async () => {
    const lab = await Lab.start(limitedFor(3000));
    const turn = await lab.begin({ waitForProvider: '2h' });
    await until('the wait', () => turn.all('Warning')[0]);
    await turn.workflow.cancel();
    expect([(await turn.ended).last.type, lab.requests.length]).toEqual(['TurnAborted', 1]);
  });

  test.each([
    ['ends when its time is used', fault.status(500, 'Oops.'), 'InternalServerError', 2],
    ['does not begin if the limit resets too late', limitedFor(3000), 'UsageLimitExceeded', 1],
    ['does not begin for an error that would recur', fault.status(401, 'No.'), 'Unauthorized', 1],
  ])('%s', async (_, script, code, requests) => {
    const lab = await Lab.start(script, { provider: { max_retries: 0 } });
    expect([(await lab.run({ waitForProvider: '500ms' })).last.error.code, lab.requests.length]).toEqual([
      code,
      requests,
    ]);
  });
});
