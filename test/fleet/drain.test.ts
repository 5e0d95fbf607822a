import { fault } from '../../testing/index.ts';
import { Lab } from '../support/lab.ts';
import { until } from '../support/scratch.ts';
import { done, gatedCall, longCall, marked } from './fleet.ts';

describe('a draining worker', () => {
  test('lets a tool finish within the grace', async () => {
    const lab = await Lab.start([gatedCall, done]);
    const turn = await lab.begin();
    await marked(lab);
    const drained = lab.worker.drain({ graceMs: 40_000 });
    expect(await lab.worker.isReady()).toBe(false);
    lab.write('go', '');
    await drained;
    await lab.startWorker({ host: 'b' });
    await turn.ended;
    expect([turn.end('c1').outcome, lab.lines('marks')]).toEqual(['completed', 1]);
    expect(turn.last).toMatchObject({ type: 'TurnComplete', error: null, changedFiles: ['go', 'marks'] });
  });

  test('stops a tool that outlasts the grace, and the turn goes on', async () => {
    const lab = await Lab.start([longCall, done]);
    const turn = await lab.begin();
    await until('a tick', () => lab.lines('ticks'));
    await lab.worker.drain({ graceMs: 100 });
    expect(await lab.isTicking()).toBe(false);
    await lab.startWorker();
    await turn.ended;
    expect(turn.end('c1')).toMatchObject({ outcome: 'failed', executed: true });
    expect(lab.requests[1].outputOf('c1')).toMatch(/shut down[^]*started-up/);
    expect([turn.last.type, turn.last.error, lab.lines('marks')]).toEqual(['TurnComplete', null, 1]);
  });

  test.each(['setup', 'check'])('does not blame a --%s that it stops, and a resume runs it again', async (flag) => {
    const lab = await Lab.start(done);
    const turn = await lab.begin({ [flag]: 'echo x >> marks; until [ -e go ]; do sleep 0.05; done' });
    await marked(lab);
    await lab.worker.drain({ graceMs: 100 });
    await lab.startWorker();
    expect((await turn.ended).last.error).toMatchObject({ kind: 'WorkerLost' });
    expect([lab.lines('marks'), lab.requests.length]).toEqual([1, flag === 'check' ? 1 : 0]);
    lab.write('go', '');
    expect([(await lab.run({ resume: turn.id })).last.error, lab.lines('marks')]).toEqual([null, 2]);
    expect(lab.requests.at(-1).text).not.toContain('check_failed');
  });

  test('hands sampling over without spending a retry', async () => {
    const lab = await Lab.start([fault.stall(), done], { provider: { max_retries: 0 } });
    const first = lab.worker;
    const turn = await lab.begin();
    await until('a request', () => lab.requests.length);
    await first.drain({ graceMs: 40_000 });
    await lab.startWorker({ host: 'b' });
    await turn.ended;
    expect([lab.requests.length, turn.all('StreamError')]).toEqual([2, []]);
    expect(turn.last).toMatchObject({ type: 'TurnComplete', error: null });
  });
});
