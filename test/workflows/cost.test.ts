import { callTool, exec, fault, reply, say, withUsage } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';

const dime = (step) => withUsage(step, { inputTokens: 100_000, cachedInputTokens: 0, outputTokens: 0 });
const forEver = ({ index }) => dime(reply(exec(`c${index}`, 'true')));
const prices = { scripted: { input: 1, output: 1 } };

test("a sub-agent's cost counts against the turn's", async () => {
  const spawn = dime(reply(callTool('s', 'spawn_agent', { message: 'Help.' })));
  const lab = await Lab.start((request) => (request.index ? forEver(request) : spawn), { provider: { prices } });
  const { last } = await lab.run({ maxCost: 0.3 });
  expect([last.error.budget, last.usage.costUsd, lab.requests.length]).toEqual(['cost', 0.3, 3]);
});

test("the operator's max_cost is the default and the ceiling, and no model without prices gets round it", async () => {
  const lab = await Lab.start(forEver, { provider: { prices }, worker: { max_cost: 0.2 } });
  const costs = [];
  for (const maxCost of [undefined, 0.1, 50]) costs.push((await lab.run({ maxCost })).last.usage.costUsd);
  expect(costs).toEqual([0.2, 0.1, 0.2]);
  const { error } = (await lab.run({ model: 'unpriced' })).last;
  expect([error.code, error.message, lab.requests.length]).toEqual(['BadRequest', expect.stringMatching(/prices/), 5]);
});

test('a response that broke counts as far as the provider reported it', async () => {
  const script = [dime(fault.cut(say('Half'))), dime(reply(say('Done.')))];
  const lab = await Lab.start(script, { provider: { api: 'anthropic', prices } });
  expect((await lab.run()).last.usage.costUsd).toBeCloseTo(0.2, 3);
});

test("the guardian's responses count, also one that broke", async () => {
  const allow = reply(say('{"outcome":"allow","rationale":"Harmless."}'));
  const script = [reply(exec('c1', 'true')), fault.cut(say('{')), allow, reply(say('Done.'))].map(dime);
  const lab = await Lab.start(script, { provider: { api: 'anthropic', prices } });
  expect((await lab.run({ approval: 'always', reviewer: 'guardian' })).last.usage.costUsd).toBeCloseTo(0.4, 3);
});
