import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterEach, jest } from '@jest/globals';
import { exec, fault, partial, reply, say, think } from '../../testing/index.ts';
import { afterTest, KEY, until } from '../support/scratch.ts';
import { Asker, user } from './asker.ts';

const done = reply(say('done'));
const stale = (code) => fault.status(400, { code });
const allClosed = ({ model }) => until('the sockets to close', () => model.openSockets === 0);

afterEach(() => {
  jest.restoreAllMocks();
  jest.useRealTimers();
});

test('a turn has one socket, which carries only new items', async () => {
  const asker = await Asker.start([reply(think('Hm.'), say('One.')), done, done, done]);
  for (let step = 0; step < 3; step++) expect((await asker.step()).type).toBe('completed');
  expect([asker.model.upgrades, asker.itemsSent]).toEqual([1, [1, 1, 1]]);
  expect(asker.requests[2].items).toHaveLength(6);
  expect(asker.requests[2].headers.authorization).toBe(`Bearer ${KEY}`);
  await asker.step({ turnId: 'other' });
  expect([asker.model.upgrades, asker.itemsSent[3]]).toEqual([2, 8]);
});

test.each([
  ['an earlier item', ([, ...rest]) => ({ items: [user('Other.'), ...rest] })],
  ['the answer', ([first, answer, last]) => ({ items: [first, { ...answer, text: 'Other.' }, last] })],
  ['the length', ([first]) => ({ items: [first] })],
  ['the instructions', (items) => ({ items, instructions: 'Rest.' })],
  ['the model', (items) => ({ items, model: 'other' })],
])('a change of %s sends everything on the same socket', async (_, change) => {
  const asker = await Asker.start(done);
  await asker.step();
  const prompt = change(asker.items);
  await asker.ask({ prompt });
  expect([asker.model.upgrades, asker.itemsSent[1]]).toEqual([1, prompt.items.length]);
  expect(asker.requests[1].body.previous_response_id).toBeUndefined();
});

test('equal items count as the same, and a cut response is not continued', async () => {
  const asker = await Asker.start([done, fault.outputLimit(partial(say('So'))), done]);
  await asker.step();
  asker.items = asker.items.map((item) => ({ ...item }));
  await asker.step();
  await asker.step();
  expect(asker.itemsSent).toEqual([1, 1, 5]);
});

test.each([
  ['died', ({ model }) => model.dropSockets()],
  ['aged', () => jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000)],
  ['been released', ({ client }) => client.release('turn')],
])('after a socket has %s, a new one gets everything', async (_, spoil) => {
  const asker = await Asker.start(done);
  await asker.step();
  spoil(asker);
  expect((await asker.step()).type).toBe('completed');
  expect([asker.model.upgrades, asker.itemsSent]).toEqual([2, [1, 3]]);
});

test.each(['previous_response_not_found', 'websocket_connection_limit_reached'])('%s is resent once', async (code) => {
  const asker = await Asker.start([done, stale(code), done, stale(code), stale(code)]);
  await asker.step();
  expect((await asker.step()).type).toBe('completed');
  expect((await asker.step()).error.kind).toBe('ResponseStreamFailed');
  expect(asker.itemsSent).toEqual([1, 1, 3, 1, 5]);
});

test.each([
  ['ResponseStreamFailed', fault.cut(exec('c1', 'true'), partial(say('So'))), 1],
  ['Stream', fault.endEarly(exec('c1', 'true')), 1],
  ['Stream', fault.raw('data: nonsense\n\n'), 0],
  ['ServerOverloaded', fault.inStream({ code: 'slow_down' }), 0],
  ['InternalServerError', fault.status(500, 'Oops'), 0],
  ['Unauthorized', fault.status(401), 0],
])('%s on a kept socket is one request, and closes it', async (kind, failure, whole) => {
  const asker = await Asker.start([done, failure]);
  await asker.step();
  const { error, items } = await asker.ask();
  expect([error.kind, items.length, asker.requests.length]).toEqual([kind, whole, 2]);
  await allClosed(asker);
});

test.each([fault.stall(), fault.silence()])('silence ends a response', async (failure) => {
  const asker = await Asker.start(failure, { idle_timeout_ms: 1000 });
  expect((await asker.ask()).error.kind).toBe('Stream');
  await allClosed(asker);
});

test('a response over the size limit fails', async () => {
  const asker = await Asker.start(fault.stall(say('x'.repeat(33 * 1024 * 1024))));
  expect((await asker.ask()).error).toMatchObject({ kind: 'Stream', message: expect.stringContaining('128 MiB') });
});

test('an error frame and a refused upgrade keep their status, headers and body', async () => {
  const limit = fault.status(429, { message: `Slow, ${KEY}` }, { 'Retry-After': '7', 'x-ratelimit-remaining': '0' });
  const asker = await Asker.start(limit);
  const inFrame = await asker.ask();
  asker.model.refuseUpgrades = limit;
  const refused = await asker.ask();
  for (const { error, rateLimits } of [inFrame, refused]) {
    expect(error).toMatchObject({ kind: 'UnexpectedStatus', delayMs: 7000, details: { httpStatus: 429 } });
    expect(error.message).toContain('Slow, [redacted]');
    expect(rateLimits).toEqual({ 'x-ratelimit-remaining': '0' });
  }
  expect([inFrame, refused].map(({ error }) => error.codes.includes('upgrade_refused'))).toEqual([false, true]);
});

test.each([
  [200, 'UnexpectedStatus'],
  [302, 'UnexpectedStatus'],
  [401, 'Unauthorized'],
  [404, 'InvalidRequest'],
  [426, 'UnexpectedStatus'],
])('an upgrade refused with %i is %s', async (httpStatus, kind) => {
  const asker = await Asker.start();
  asker.model.refuseUpgrades = httpStatus;
  const { error } = await asker.ask();
  expect(error).toMatchObject({ kind, codes: ['upgrade_refused'], details: { httpStatus } });
  expect(asker.model.upgrades).toBe(1);
});

test('a handshake can time out, be aborted or find nobody', async () => {
  const server = createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  afterTest(() => server.close());
  const asker = await Asker.start([], { base_url: `http://127.0.0.1:${server.address().port}/v1` });
  const provider = { ...asker.setup.providers.get('scripted'), idle_timeout_ms: 100 };
  expect((await asker.ask({ provider })).error.kind).toBe('RequestTimeout');
  expect((await asker.ask({ signal: AbortSignal.timeout(100) })).type).toBe('interrupted');
  server.close();
  expect((await asker.ask()).error).toMatchObject({
    kind: 'ConnectionFailed',
    message: expect.stringContaining('ECONNREFUSED'),
  });
});

test('an abort keeps whole items and hangs up', async () => {
  const asker = await Asker.start(fault.stall(exec('c1', 'true'), partial(say('So'))));
  const stop = new AbortController();
  const answer = await asker.ask({ signal: stop.signal, onText: () => stop.abort() });
  expect(answer).toMatchObject({ type: 'interrupted', items: [{ callId: 'c1' }] });
  await allClosed(asker);
});

test.each([
  ['release', (asker) => asker.ask().then(() => asker.client.release('turn'))],
  ['release during a response', (asker) => asker.ask({ onText: () => asker.client.release('turn') })],
  ['close', (asker) => asker.ask().then(() => asker.client.close())],
  [
    'idle time',
    async (asker) => {
      jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate', 'performance', 'Date'] });
      await asker.ask();
      jest.advanceTimersByTime(5 * 60_000);
    },
  ],
])('%s closes the socket', async (_, use) => {
  const asker = await Asker.start(done);
  await use(asker);
  await allClosed(asker);
  expect(asker.model.upgrades).toBe(1);
});
