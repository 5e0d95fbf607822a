import { exec, reply } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';
import { done, gatedCall, hasScheduled, longCall, marked, reset } from './fleet.ts';

test('a reset in a tool waits for that tool', async () => {
  const lab = await Lab.start([gatedCall, done]);
  const turn = await lab.begin();
  await marked(lab);
  await reset(lab, turn);
  await hasScheduled(lab, turn, 'settleCall');
  lab.write('go', '');
  await turn.ended;
  expect([turn.last.error, lab.lines('marks'), lab.requests.length]).toEqual([null, 1, 2]);
  expect(lab.requests[1].outputOf('c1')).toContain('went-on');
});

test('a reset after the end repeats nothing, and returns the same envelope', async () => {
  const lab = await Lab.start([reply(exec('c1', 'echo x >> marks')), done]);
  const turn = await lab.run();
  await turn.workflow.result();
  await reset(lab, turn);
  expect(await turn.workflow.result()).toEqual(turn.last);
  expect([lab.lines('marks'), lab.requests.length]).toEqual([1, 2]);
});

test('terminate stops the tool, ends followers and leaves the thread resumable', async () => {
  const lab = await Lab.start([longCall, done]);
  const turn = await lab.begin();
  await until('a tick', () => lab.lines('ticks'));
  await turn.workflow.terminate();
  await turn.ended;
  expect(turn.last).toMatchObject({ type: 'TurnAborted', reason: 'terminated' });
  expect([turn.end('c1').outcome, await lab.isTicking()]).toEqual(['aborted', false]);
  expect((await lab.run({ resume: turn.id })).last.error).toBeNull();
  expect(lab.requests[1].text).toContain('<turn_aborted>');
  expect(lab.lines('marks')).toBe(1);
});
