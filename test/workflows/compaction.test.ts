import { exec, fault, reply, say, withUsage } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';

const done = reply(say('Done.'));
const summary = reply(say('THE SUMMARY'));
const overflow = fault.status(400, { code: 'context_length_exceeded', message: 'Too long.' });
const work = (id, bytes = 4000) => reply(exec(id, `echo x >> marks; yes ${id}-output | head -c ${bytes}`));
const nearlyFull = (step) => withUsage(step, { inputTokens: 91_000, outputTokens: 10 });
const provider = { context_window: 100_000 };

test('before the window is full, the context becomes the messages of the user and a summary', async () => {
  const lab = await Lab.start([done, nearlyFull(work('c1')), fault.cut(), summary, work('c1'), done], { provider });
  lab.write('AGENTS.md', 'a project rule');
  const first = await lab.run({ prompt: 'First task.' });
  const turn = await lab.run({ resume: first.id, prompt: 'Second task.' });

  const [, before, , asked, after] = lab.requests;
  expect(asked.body.input.slice(0, before.body.input.length)).toEqual(before.body.input);
  expect(after.text).toMatch(/a project rule[^]*First task\.[^]*Second task\.[^]*THE SUMMARY/);
  expect([after.body.instructions, after.outputOf('c1')]).toEqual([before.body.instructions, undefined]);
  expect(turn.all('ContextCompacted')).toEqual([expect.objectContaining({ tokensBefore: expect.any(Number) })]);
  expect(turn.all('AgentMessage').map(({ text }) => text)).toEqual(['Done.']);
  expect([turn.last.error, lab.lines('marks')]).toEqual([null, 2]);
  expect(JSON.stringify(await lab.items(first.id))).toContain('c1-output');
});

test('a resume reads nothing from before the last compaction, and still knows the prefix and the ids of old calls', async () => {
  const lab = await Lab.start([nearlyFull(work('c1')), summary, done, work('c1'), done], { provider });
  const first = await lab.run();
  const position = (await lab.items(first.id)).findIndex(({ type }) => type === 'compaction');
  const before = lab.gateway.ledger.db
    .updateTable('items')
    .where('thread_id', '=', first.id)
    .where('position', '<', position);
  await before.set({ body: 'unreadable' }).execute();

  const turn = await lab.run({ resume: first.id });
  const [opening, , last, resumed] = lab.requests;
  expect(resumed.body.input.slice(0, last.body.input.length)).toEqual(last.body.input);
  expect([resumed.body.instructions, resumed.body.tools]).toEqual([opening.body.instructions, opening.body.tools]);
  expect([turn.last.error, turn.all('ToolCallEnd').map(({ callId }) => callId)]).toEqual([null, ['c1_2']]);
});

test('a summary request that overflows loses whole steps: an oversized one, then the oldest', async () => {
  const steps = [work('c1'), work('c2'), work('huge', 39_000), work('c4')];
  const lab = await Lab.start([...steps, overflow, overflow, overflow, summary, done], { provider });
  const turn = await lab.run();
  const kept = (request) => ['c1', 'c2', 'huge', 'c4'].filter((id) => request.outputOf(id));
  expect(lab.requests.slice(5, 8).map(kept)).toEqual([['c1', 'c2', 'huge', 'c4'], ['c1', 'c2', 'c4'], ['c4']]);
  expect([turn.last.error, turn.all('StreamError').length]).toEqual([null, 0]);
});

test('a budget warning outlasts a compaction', async () => {
  const script = [work('c1'), nearlyFull(work('c2')), summary, done];
  const costly = withUsage(script[0], { inputTokens: 10, outputTokens: 70_000 });
  const lab = await Lab.start(script.with(0, costly), { provider });
  await lab.run({ tokenBudget: 200_000 });
  expect(lab.requests.map(({ text }) => text.split('<budget_warning>').length - 1)).toEqual([0, 1, 1, 1]);
});

test('a summary that the output limit cut says so, to the model and to the user', async () => {
  const lab = await Lab.start([nearlyFull(work('c1')), fault.outputLimit(say('HALF')), done], { provider });
  const turn = await lab.run();
  expect(lab.requests[2].text).toMatch(/HALF\s+\[The summary was cut off/);
  expect([turn.last.error, turn.all('Warning').length]).toEqual([null, 1]);
});

test('a Chat server that ignores tool_choice is asked for the summary again, with no tools', async () => {
  const ignoring = ({ body }) => (body.tools ? work('c2') : summary);
  const lab = await Lab.start([nearlyFull(work('c1')), ignoring, ignoring, done], {
    provider: { ...provider, api: 'chat', max_retries: 1 },
  });
  const turn = await lab.run();
  expect([turn.last.error, turn.all('ContextCompacted').length, lab.lines('marks')]).toEqual([null, 1, 1]);
  expect(lab.requests[3].body.tools).toEqual(lab.requests[0].body.tools);
});

test.each([
  ['there is nothing to fold away', [overflow], 1],
  ['the summary itself does not fit', [work('c1'), overflow, summary, overflow], 4],
  ['no summary request fits', [work('c1'), overflow, overflow, overflow], 4],
  ['three compactions leave the window full', [1, 2, 3, 4].flatMap((n) => [nearlyFull(work(`c${n}`)), summary]), 7],
])('the turn ends when %s', async (_, script, requests) => {
  const lab = await Lab.start(script, { provider });
  expect([(await lab.run()).last.error.code, lab.requests.length]).toEqual(['ContextWindowExceeded', requests]);
});
