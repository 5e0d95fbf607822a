import { appendFileSync } from 'node:fs';
import { z } from 'zod';
import { RespondToModel } from '../../protocol/custom-tools.ts';
import { callTool, exec, fault, partial, patch, reply, say } from '../../testing/index.ts';
import { callFreeform } from '../../testing/replies.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';
import { KEY, LONG_COMMAND, until } from '../support/scratch.ts';

const done = reply(say('Done.'));

/** A tool that leaves a mark in the workspace, and then does whatever `end` does. */
const marking = (end) => ({
  name: 'mark',
  description: 'Leaves a mark.',
  input: z.object({}),
  overlaps: true,
  run: async (_, { sandbox }) => (appendFileSync(`${sandbox.workspace}/marks`, 'x\n'), end()),
});

const crash = () => {
  throw new Error('the handler broke');
};

describe('a model call is retried within a budget', () => {
  test('a broken stream is retried with no tool run', async () => {
    const lab = await Lab.start([fault.cut(partial(exec('c1', 'echo x >> marks'))), done]);
    const turn = await lab.run();
    expect([lab.requests.length, lab.lines('marks')]).toEqual([2, 0]);
    await keepHistory('retried', turn.workflow);
    expect(turn.types).toEqual([
      'TurnStarted',
      'StreamError',
      'AgentMessage',
      'TokenCount',
      'TurnDiff',
      'TurnComplete',
    ]);
    expect((await lab.activities(turn)).filter(({ type }) => /sampleModel|runTool/.test(type))).toEqual([
      { type: 'sampleModel', attempts: 6 },
    ]);
  });
});

describe('a failure that the model can be told of goes back to it', () => {
  test('a non-zero exit is an observation, and the turn has no error', async () => {
    const lab = await Lab.start([reply(exec('c1', 'echo went-wrong; exit 7')), done]);
    const turn = await lab.run();
    expect(turn.end('c1')).toMatchObject({ outcome: 'failed', success: false, executed: true, exitCode: 7 });
    expect(lab.requests[1].outputOf('c1')).toMatch(/exited with code 7[^]*went-wrong/);
    expect(turn.last).toMatchObject({ type: 'TurnComplete', error: null });
    expect(await turn.workflow.result()).toEqual(turn.last);
    await keepHistory('completed', turn.workflow);
  });

  test('so is RespondToModel', async () => {
    const refuse = () => Promise.reject(new RespondToModel('no such ticket'));
    const lab = await Lab.start([reply(callTool('c1', 'mark', {})), done], { tools: [marking(refuse)] });
    const turn = await lab.run();
    expect([turn.end('c1').outcome, turn.last.error]).toEqual(['failed', null]);
    expect(lab.requests[1].outputOf('c1')).toContain('no such ticket');
  });
});

describe('a lost tool is Fatal and says so', () => {
  test.each([
    ['dies', crash],
    ['returns nothing', () => undefined],
  ])('a handler that %s after its side effect ran once, and the turn has an error', async (_, end) => {
    const lab = await Lab.start([reply(callTool('c1', 'mark', {})), done], { tools: [marking(end)] });
    const turn = await lab.run();
    expect([lab.lines('marks'), lab.requests.length]).toEqual([1, 1]);
    expect(turn.end('c1')).toMatchObject({ outcome: 'lost', executed: true });
    expect(turn.types.slice(-3)).toEqual(['TurnDiff', 'Error', 'TurnComplete']);
    expect(turn.last).toMatchObject({
      changedFiles: ['marks'],
      error: { code: 'Fatal', lost: { callId: 'c1', tool: 'mark' } },
    });
    await expect(turn.workflow.result()).rejects.toMatchObject({
      cause: { type: 'Fatal', nonRetryable: true, details: [turn.last] },
    });
    expect(await lab.activities(turn)).toContainEqual({ type: 'runTool', attempts: 1 });

    await lab.run({ resume: turn.id });
    expect(lab.requests[1].outputOf('c1')).toContain('unknown');
    expect(lab.lines('marks')).toBe(1);
  });

  test('running calls finish, and later ones never start', async () => {
    const wait = 'until [ -e marks ]; do sleep 0.05; done; sleep 0.3; echo finished';
    const afterStart = () => until('the command', () => lab.read('begun') === '').then(crash);
    const calls = [
      exec('c1', `touch begun; ${wait}`),
      callTool('c2', 'mark', {}),
      patch('c3', '*** Add File: late', '+x'),
    ];
    const lab = await Lab.start([reply(...calls)], { tools: [marking(afterStart)] });
    const turn = await lab.run();
    expect(['c1', 'c2', 'c3'].map((id) => [turn.end(id).outcome, turn.end(id).executed])).toEqual([
      ['completed', true],
      ['lost', true],
      ['aborted', false],
    ]);
    expect([turn.last.error.code, lab.read('late')]).toEqual(['Fatal', undefined]);
    await keepHistory('fatal', turn.workflow);
  });

  test('a payload of the wrong kind is Fatal, and nothing runs', async () => {
    const lab = await Lab.start([reply(callFreeform('c1', 'exec_command', 'echo x >> marks')), done]);
    const turn = await lab.run();
    expect(turn.end('c1')).toMatchObject({ outcome: 'rejected', executed: false });
    expect([turn.last.error.code, lab.lines('marks')]).toEqual(['Fatal', 0]);
    expect((await lab.run({ resume: turn.id })).last.error).toBeNull();
  });
});

describe.each([
  ['a cancel request', (lab, turn) => turn.workflow.cancel(), 'CANCELLED'],
  ['the abort signal', (lab, turn) => turn.workflow.signal('abort'), 'COMPLETED'],
  ["the client's abort", (lab, turn) => lab.gateway.abort(turn.id), 'COMPLETED'],
])('%s ends in TurnAborted with nothing left running', (_, abort, workflowStatus) => {
  async function expectAborted(lab, turn) {
    await abort(lab, turn);
    await turn.ended;
    // Read the moment that the envelope is seen: the marker has to be stored by then.
    expect((await lab.items(turn.id)).at(-1).text).toContain('<turn_aborted>');
    expect(turn.last).toMatchObject({ type: 'TurnAborted', reason: 'interrupted' });
    expect([turn.all('Error').length, turn.all('TurnDiff').length]).toEqual([0, 1]);
    await turn.workflow.result().catch(() => {});
    expect((await turn.workflow.describe()).status.name).toBe(workflowStatus);
  }

  test('during sampling, and it never enters the retry loop', async () => {
    const lab = await Lab.start(fault.stall());
    const turn = await lab.begin();
    await until('a request', () => lab.requests[0]);
    await expectAborted(lab, turn);
    await until('the connection to close', () => lab.requests[0].closed);
    expect([lab.requests.length, turn.all('StreamError').length]).toEqual([1, 0]);
  });

  test('during a backoff', async () => {
    const lab = await Lab.start(fault.status(429, { message: 'Wait.' }, { 'retry-after': '200' }));
    const turn = await lab.begin();
    await until('the backoff', () => turn.all('StreamError')[0]);
    await expectAborted(lab, turn);
    expect(lab.requests.length).toBe(1);
  });

  test('during a tool, and the marker is stored before the envelope is seen', async () => {
    const lab = await Lab.start([
      reply(exec('c1', `trap '' TERM; ${LONG_COMMAND}`), patch('c2', '*** Add File: late', '+x')),
    ]);
    const turn = await lab.begin();
    await until('the command', () => lab.lines('ticks'));
    await expectAborted(lab, turn);
    expect(await lab.isTicking()).toBe(false);
    expect(turn.end('c1')).toMatchObject({
      outcome: 'aborted',
      executed: true,
      output: expect.stringContaining('started-up'),
    });
    expect(turn.end('c2')).toMatchObject({ outcome: 'aborted', executed: false });
    expect(turn.all('TurnDiff')[0]).toMatchObject({ stale: false, diff: expect.stringContaining('marks') });
    expect([lab.requests.length, lab.read('late')]).toEqual([1, undefined]);
    await keepHistory(`${workflowStatus.toLowerCase()}-in-a-tool`, turn.workflow);
  });

  test('before any worker has seen the turn', async () => {
    const lab = await Lab.create([done]);
    await lab.connect();
    const turn = await lab.begin();
    await abort(lab, turn);
    await lab.startWorker();
    expect((await turn.ended).types).toEqual(['TurnStarted', 'TurnDiff', 'TurnAborted']);
    expect(lab.requests.length).toBe(0);
  });
});

test('a call that holds a key is rejected, not run with the key replaced', async () => {
  const lab = await Lab.start([reply(exec('c1', `echo ${KEY} > made`)), reply(say('Done.'))]);
  const turn = await lab.run();
  expect([turn.end('c1').outcome, lab.read('made'), turn.last.error]).toEqual(['rejected', undefined, null]);
  expect(JSON.stringify(turn.events)).not.toContain(KEY);
});
