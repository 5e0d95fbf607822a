import { readdirSync } from 'node:fs';
import { Shell } from '../support/cli.ts';
import { until } from '../support/scratch.ts';

async function startDemo() {
  const shell = await Shell.create();
  const demo = shell.pawl(['demo', '--json'], { TMPDIR: shell.outside });
  return { shell, demo, scratch: () => readdirSync(shell.outside).filter((name) => name.startsWith('pawl-')) };
}

test('the demo fixes its bug over a stream that breaks once, and keeps nothing', async () => {
  const { demo, scratch } = await startDemo();
  await demo.exit(0);
  expect(demo.stderr).toContain('scripted');
  expect(demo.all('StreamError')).toHaveLength(1);
  expect([demo.end('call_test').exitCode, demo.end('call_retest').exitCode]).toEqual([1, 0]);
  expect(demo.all('TurnDiff')[0].diff).toContain('a - b');
  expect(scratch()).toEqual([]);
});

test.each([
  ['its folder is made', ({ scratch }) => scratch().length],
  ['its server starts', ({ shell, demo }) => demo.stderr && shell.processes().length > 2],
  ['its turn runs', ({ demo }) => demo.events.length],
])('Ctrl-C while %s leaves nothing of the demo', async (_, isDue) => {
  const started = await startDemo();
  await until('the moment', () => isDue(started));
  await started.demo.signalGroup('SIGINT').exit(130);
  await until('the end of every process', () => !started.shell.processes().length);
  expect(started.scratch()).toEqual([]);
});
