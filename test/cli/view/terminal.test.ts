import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { begin, complete, delta, end, message, onTerminal, retry, show, sink, START, started } from './fixtures.ts';

// The emulator needs real timeouts; the view uses only an interval and the date.
beforeEach(() => void jest.useFakeTimers({ now: START, doNotFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void jest.useRealTimers());

const nextFrame = () => jest.advanceTimersByTime(100);

test('streams deltas, drops them on a retry, and ends with the true message once', async () => {
  const terminal = onTerminal();
  terminal.send(started, delta('A first \x1b['), delta('31mtry'));
  nextFrame();
  expect(await terminal.text()).toContain('A first try');

  terminal.send(retry(0), delta('The ans'), delta('is 42.'));
  nextFrame();
  terminal.send(message('The answer is 42.'), complete({ lastAgentMessage: 'The answer is 42.' }));
  const text = await terminal.text();
  expect(text).not.toMatch(/first|Working/);
  expect(text.match(/The ans.*/g)).toEqual(['The answer is 42.']);
  expect(jest.getTimerCount()).toBe(0);
});

test('a draft taller than the screen leaves nothing behind', async () => {
  const terminal = onTerminal(20, 6);
  for (let n = 0; n < 30; n++) {
    terminal.send(delta(`draft ${n} 漢字漢字漢字漢字漢字\n`));
    nextFrame();
  }
  expect(await terminal.text()).toContain('draft 29');
  terminal.view.close();
  expect([await terminal.text(), jest.getTimerCount()]).toEqual(['', 0]);
});

test('shows overlapping commands, each with its own output', async () => {
  const terminal = onTerminal();
  terminal.send(begin('a', 'make'), begin('b', 'ls'), { type: 'ToolOutputDelta', callId: 'a', text: 'cc main.c\n' });
  jest.advanceTimersByTime(2100);
  expect(await terminal.text()).toMatch(/^. \$ make {2}2s\n {2}│ cc main.c\n. \$ ls {2}2s$/);
  terminal.send(end('b', 0, 'main.c'));
  terminal.view.notice('Hello.');
  expect(await terminal.text()).toMatch(
    /^✓ \$ ls {2}exit 0 · 1.2s\n {2}│ main.c\nHello.\n. \$ make.*\n {2}│ cc main.c$/,
  );
});

test('counts down to a retry, but not to one that is long past', async () => {
  const terminal = onTerminal();
  terminal.send(retry(3000));
  expect(await terminal.text()).toContain('Retrying in 3s');
  jest.advanceTimersByTime(2100);
  expect((await terminal.text()).match(/Retrying.*/g)).toEqual(['Retrying in 1s']);

  jest.setSystemTime(START + 60_000);
  const replay = onTerminal();
  replay.send(retry(3000));
  expect(await replay.text()).toMatch(/^↻ Reconnecting.*\n. Working$/);
});

test('a narrow terminal clips the command and keeps its outcome', async () => {
  const terminal = onTerminal(24);
  terminal.send(begin('a', 'npm test -- --runInBand --verbose'), end('a', 1, 'x'.repeat(99)));
  terminal.view.close();
  expect(await terminal.text()).toBe(`✗ $ npm test -- --runIn…\n  failed · exit 1 · 1.2s\n  │ ${'x'.repeat(19)}…`);
});

test('erases exactly the live area after the window narrows', async () => {
  const terminal = onTerminal(60);
  terminal.view.notice('Kept.');
  terminal.send(delta('word '.repeat(11)));
  nextFrame();
  await terminal.resize(20);
  terminal.view.close();
  expect(await terminal.text()).toBe('Kept.');
});

test('obeys NO_COLOR and TERM=dumb', () => {
  const written = (env) => show([started, retry(5000), complete()], { env, stderr: sink({ isTTY: true }) }).stderr;
  expect(written({})).toContain('\x1b[32m');
  expect(written({ NO_COLOR: '1' })).not.toMatch(/\[\d+m/);
  expect(written({ TERM: 'dumb' })).not.toMatch(/(?!\n)\p{Cc}/u);
});
