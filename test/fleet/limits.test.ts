import { randomUUID } from 'node:crypto';
import { until } from '../support/scratch.ts';
import { done, fleet, gatedCall, hasScheduled, marked, reset } from './fleet.ts';

test('a request beyond the [worker] limits fails before the model is asked', async () => {
  const lab = await fleet([done]);
  lab.configure({ worker: { workspace_roots: [lab.workspace], allow_repos: [`file://${lab.workspace}`] } });
  await lab.startWorker();
  const refusals = [
    [{ workspace: { path: lab.outside } }, 'WorkspaceInvalid', 'workspace_roots'],
    [{ workspace: { git: { url: `file://${lab.outside}` } } }, 'WorkspaceInvalid', 'allow_repos'],
    [{ sandbox: 'danger-full-access' }, 'BadRequest', 'max_sandbox'],
  ];
  for (const [fields, code, setting] of refusals) {
    expect((await lab.run(fields)).last.error).toMatchObject({ code, message: expect.stringContaining(setting) });
  }
  expect(lab.requests).toEqual([]);
  expect((await lab.run()).last.error).toBeNull();
});

test('turns beyond max_active_turns wait, and go in order of priority', async () => {
  const lab = await fleet([gatedCall, done, done, done, done], { max_active_turns: 1 });
  await lab.startWorker();
  const turns = [await lab.begin()];
  await marked(lab);
  for (const priority of [5, 1, 3]) {
    const id = randomUUID();
    await lab.gateway.start(id, { prompt: `job-${priority}`, workspace: { path: lab.workspace } }, { priority });
    turns.push(lab.follow(id));
    await hasScheduled(lab, turns.at(-1), 'acquireWorkspace');
  }
  expect(lab.requests.length).toBe(1);
  lab.write('go', '');
  await until('every turn to end', () => turns.every(({ last }) => last?.type === 'TurnComplete'));
  expect(lab.requests.slice(2).map(({ text }) => /job-\d/.exec(text)[0])).toEqual(['job-1', 'job-3', 'job-5']);
});

test('a turn that is reset while it waits for a seat does not then wait for its own', async () => {
  const lab = await fleet([done, gatedCall, done, done], { max_active_turns: 1 });
  await lab.startWorker();
  const earlier = await lab.run();
  await lab.begin();
  await marked(lab);
  const turn = await lab.begin({ resume: earlier.id });
  const isAskingForSeat = async () => {
    const { pendingActivities } = (await turn.workflow.describe()).raw;
    return pendingActivities.some((task) => task.activityType.name === 'acquireWorkspace' && task.lastStartedTime);
  };
  await until('the first attempt', isAskingForSeat);
  await reset(lab, turn);
  await until('the second attempt', isAskingForSeat);
  lab.write('go', '');
  expect([(await turn.ended).last.error, lab.requests.length]).toEqual([null, 4]);
});
