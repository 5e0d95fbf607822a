import { exec, fault, reply, say, think } from '../../testing/index.ts';
import { keepHistory } from '../support/histories.ts';
import { Lab } from '../support/lab.ts';

const done = reply(say('Done.'));
const provider = { websocket: true, max_retries: 1 };
const transports = (lab) => lab.requests.map((request) => request.transport);

test('one socket carries the new items of each step, and another worker sends everything', async () => {
  const handOver = async () => {
    const first = lab.worker;
    await lab.startWorker({ host: 'b' });
    void first.drain();
    return fault.stall();
  };
  const lab = await Lab.start([reply(think('Hm.'), exec('c1', 'true')), reply(exec('c2', 'true')), handOver, done], {
    provider,
  });
  expect((await lab.run()).last.error).toBeNull();
  const [first, , , last] = lab.requests;
  expect(lab.requests.map((request) => request.itemsSent)).toEqual([first.items.length, 1, 1, last.items.length]);
  expect(lab.model.upgrades).toBe(2);
});

test('a spent budget falls back to HTTP with a fresh one, for the rest of the turn only', async () => {
  const lab = await Lab.start([fault.cut(), fault.cut(exec('c1', 'echo x >> marks')), fault.cut(), done, done], {
    provider,
  });
  const turn = await lab.run();
  await lab.run({ resume: turn.id });
  expect(transports(lab)).toEqual(['websocket', 'websocket', 'http', 'http', 'websocket']);
  expect([turn.all('Warning').length, lab.lines('marks'), turn.last.error]).toEqual([1, 1, null]);
  const { events } = await turn.workflow.fetchHistory();
  expect(events.map((event) => Buffer.from(event.userMetadata?.summary?.data ?? '').toString()).join()).toContain(
    'fallback to HTTP',
  );
  await keepHistory('fell-back', turn.workflow);
});

test('a provider that always fails sees the budget once on each transport', async () => {
  const lab = await Lab.start(fault.status(500, { message: 'Oops.' }), { provider });
  expect((await lab.run()).last.error.code).toBe('InternalServerError');
  expect(transports(lab)).toEqual(['websocket', 'websocket', 'http', 'http']);
});

test.each([
  [426, undefined, ['http']],
  [401, 'Unauthorized', []],
])('an upgrade that is answered with %i is not tried again', async (status, code, expected) => {
  const lab = await Lab.start(done, { provider });
  lab.model.refuseUpgrades = status;
  expect([(await lab.run()).last.error?.code, lab.model.upgrades, transports(lab)]).toEqual([code, 1, expected]);
});
