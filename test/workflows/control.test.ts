import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { exec, fault, reply, say } from '../../testing/index.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));
const waitForGo = reply(exec('c1', 'touch begun; until [ -e go ]; do sleep 0.05; done'));
/** Temporal wraps the refusal of an update. */
const throwCause = (error) => Promise.reject(error.name === 'WorkflowUpdateFailedError' ? error.cause : error);

describe.each([
  ['the client', (lab, turn, text) => lab.client.get(turn.id).steer(text)],
  ['a Temporal update', (lab, turn, text) => turn.workflow.executeUpdate('steer', { args: [text] })],
])('steering by %s', (name, steer) => {
  test('reaches the model after the running call, and also when it comes during the final answer', async () => {
    const lab = await Lab.start([
      waitForGo,
      () => steer(lab, turn, 'Also this.').then(() => done),
      reply(say('Really done.')),
    ]);
    const turn = await lab.begin();
    await until('the command', () => lab.read('begun') === '');
    await steer(lab, turn, 'Use tabs.');
    await expect(steer(lab, turn, ' ').catch(throwCause)).rejects.toThrow(/not empty/);
    lab.write('go', '');
    await turn.ended;
    expect(lab.requests.slice(1).map((request) => request.items.at(-1).text)).toEqual(['Use tabs.', 'Also this.']);
    expect([turn.last.lastAgentMessage, turn.all('UserMessage').length]).toEqual(['Really done.', 2]);
    await turn.workflow.result();
    await expect(steer(lab, turn, 'Too late.')).rejects.toThrow(/has ended|already completed/);
    if (name !== 'the client') await keepHistory('steered', turn.workflow);
  });

  test('as the turn ends, is either refused or read', async () => {
    const lab = await Lab.start(done);
    for (const delayMs of [0, 5, 15, 30, 60]) {
      const seen = lab.requests.length;
      const turn = await lab.begin();
      await until('the request', () => lab.requests[seen]);
      await sleep(delayMs);
      const isAccepted = await steer(lab, turn, `Late by ${delayMs}.`).then(
        () => true,
        () => false,
      );
      await turn.ended;
      expect(lab.requests.at(-1).text.includes(`Late by ${delayMs}.`)).toBe(isAccepted);
    }
  });
});

test('a message that the turn ends without reading is reported, and the next turn reads it', async () => {
  const lab = await Lab.start([fault.stall(), done]);
  const turn = await lab.begin();
  await until('the request', () => lab.requests[0]);
  await lab.client.get(turn.id).steer('Use tabs.');
  await turn.workflow.signal('abort');
  expect((await turn.ended).all('Warning').map(({ message }) => message)).toEqual([expect.stringContaining('resume')]);
  await lab.run({ resume: turn.id });
  expect(lab.requests[1].text).toContain('Use tabs.');
});

describe('a busy thread', () => {
  test('rejects a turn, or queues it in order', async () => {
    const lab = await Lab.start([waitForGo, done, done, done]);
    const first = await lab.begin({ model: 'chosen' });
    await expect(lab.begin({ resume: first.id })).rejects.toMatchObject({ reason: 'conflict' });
    const queued = [];
    for (const prompt of ['Second.', 'Dropped.', 'Fourth.'])
      queued.push(await lab.begin({ resume: first.id, prompt, ifBusy: 'queue' }));
    await until('the command', () => lab.read('begun') === '');
    await queued[1].workflow.signal('abort');
    expect([(await queued[1].ended).last.type, lab.requests.length]).toEqual(['TurnAborted', 1]);
    lab.write('go', '');
    await queued[2].ended;
    expect(lab.requests.slice(2).map(({ items, body }) => [items.at(-1).text, body.model])).toEqual([
      ['Second.', 'chosen'],
      ['Fourth.', 'chosen'],
    ]);
    await keepHistory('queued', queued[2].workflow);
  });

  test('or has its turn replaced', async () => {
    const lab = await Lab.start([fault.stall(), done]);
    const first = await lab.begin();
    await until('the request', () => lab.requests[0]);
    await lab.run({ resume: first.id, prompt: 'Instead.', ifBusy: 'replace' });
    expect((await first.ended).last).toMatchObject({ type: 'TurnAborted', reason: 'replaced' });
    expect(lab.requests[1].text).toMatch(/<turn_aborted>[^]*Instead\./);
  });
});

describe('an output schema', () => {
  const outputSchema = z.object({ fixed: z.boolean(), files: z.array(z.string()).transform((files) => files.length) });
  const run = (lab, schema = outputSchema) =>
    lab.client.run({ prompt: 'Fix it.', workspace: { path: lab.workspace }, outputSchema: schema });

  test('sends a wrong answer back, and types the right one', async () => {
    const answers = ['It is fixed.', '{"fixed":"yes","files":[]}', '```json\n{"fixed":true,"files":["a"]}\n```'];
    const lab = await Lab.start(answers.map((text) => reply(say(text))));
    expect(await run(lab)).toMatchObject({ status: 'completed', output: { fixed: true, files: 1 } });
    expect(lab.requests[2].items.at(-1).text).toContain('#/fixed');
  });

  test('fails the turn after two repairs, naming the violation, and still holds for a resume without a prompt', async () => {
    const lab = await Lab.start(reply(say('{"files":[]}')));
    const { error, turnId } = await run(lab);
    expect([error.code, error.message, lab.requests.length]).toEqual([
      'CheckFailed',
      expect.stringContaining('"fixed"'),
      3,
    ]);
    expect((await lab.run({ resume: turnId })).last.error.code).toBe('CheckFailed');
    expect((await lab.run({ resume: turnId, prompt: 'Just talk.' })).last.error).toBeNull();
  });

  test.each([
    ['only looks like JSON', { type: 'number' }, '1,"value":2', '2'],
    ['the validator cannot read', { additionalProperties: { type: 'number' } }, '{"\\ud800":1}', '{}'],
  ])('sends back an answer that %s', async (_, schema, wrong, right) => {
    const lab = await Lab.start([reply(say(wrong)), reply(say(right))]);
    const turn = await lab.run({ outputSchema: schema });
    expect([turn.last.output, lab.requests.length, turn.all('StreamError')]).toEqual([JSON.parse(right), 2, []]);
  });

  test.each([
    ['the output limit', fault.outputLimit],
    ['a broken stream', fault.cut],
  ])('after %s, asks for a whole answer and not for the rest of one', async (_, cut) => {
    const rest = ({ items }) => reply(say(items.at(-1).text.includes('complete by itself') ? '[1,2]' : '2]'));
    const lab = await Lab.start([cut(say('[1,')), rest]);
    expect((await lab.run({ outputSchema: { type: 'array' } })).last.output).toEqual([1, 2]);
  });

  test('that cannot work is refused before anything starts', async () => {
    const lab = await Lab.start(done);
    const flawed = [
      { $ref: '#/nowhere' },
      { $ref: '#' },
      { properties: { a: { type: 'text' } } },
      { pattern: '(' },
      { required: 'a' },
      { properties: { a: 'string' } },
      { properties: { a: { enum: 'x' } } },
      { items: { anyOf: {} } },
      { items: { patternProperties: { '(': {} } } },
      [],
    ];
    for (const schema of flawed) await expect(run(lab, schema)).rejects.toThrow(/outputSchema/);
    expect(await lab.client.list()).toEqual([]);
    lab.model.script = reply(say('{"type":"x","required":true}'));
    const keywordsAsNames = {
      properties: { type: { type: 'string' }, required: { type: 'boolean' }, pattern: { default: { type: 'x' } } },
    };
    expect((await run(lab, keywordsAsNames)).status).toBe('completed');
  });
});

test('a resume with a mistyped provider does not spoil the next one', async () => {
  const lab = await Lab.start(reply(say('Done.')));
  const { id } = await lab.run();
  expect((await lab.run({ resume: id, provider: 'mistyped' })).last.error.code).toBe('BadRequest');
  expect((await lab.run({ resume: id })).last.error).toBeNull();
});

test.each([
  ['an unknown provider', { provider: 'nobody' }, 'BadRequest'],
  ['a provider with no key', { provider: 'anthropic' }, 'Unauthorized'],
  ['more rights than the worker allows', { sandbox: 'danger-full-access' }, 'BadRequest'],
])('a replacement with %s fails, and leaves the running turn alone', async (_, fields, code) => {
  const lab = await Lab.start([reply(exec('c1', 'until test -e go; do sleep 0.05; done')), reply(say('Done.'))]);
  const first = await lab.begin();
  await until('the call', () => first.all('ToolCallBegin')[0]);
  expect((await lab.run({ resume: first.id, ifBusy: 'replace', ...fields })).last.error.code).toBe(code);
  const latest = async () => (await lab.client.list({ latest: true })).map(({ turnId }) => turnId);
  expect(await latest()).toEqual([first.id]);
  lab.write('go', '');
  expect((await first.ended).last).toMatchObject({ type: 'TurnComplete', error: null });
  expect(await latest()).toEqual([first.id]);
});
