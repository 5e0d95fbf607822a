import { exec, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { LONG_COMMAND, until } from '../support/scratch.ts';

/** Turn `a`, in the middle of a long command. */
async function busy() {
  const shell = await Shell.create([reply(exec('c1', LONG_COMMAND)), reply(say('Done.'))]);
  const run = shell.run('--id', 'a');
  await until('the command', () => shell.lines('ticks'));
  return { shell, run };
}

async function killed() {
  const { shell, run } = await busy();
  await run.signalGroup('SIGKILL').exited;
  await until('the end of every process', () => !shell.processes().length);
  return shell;
}

test('Ctrl-C aborts the turn and its command', async () => {
  const { shell, run } = await busy();
  await run.signalGroup('SIGINT').exit(130);
  expect([run.end('c1').outcome, run.last.type]).toEqual(['aborted', 'TurnAborted']);
  expect(await shell.isTicking()).toBe(false);
});

test('from another process, a signal to attach only detaches, and abort stops the turn', async () => {
  const { shell, run } = await busy();
  const attach = shell.pawl(['attach', 'a', '--json']);
  await attach.event('ToolCallBegin');
  await attach.signalGroup('SIGTERM').exit(130);
  await shell.pawl(['resume', 'a']).exit(2);
  expect(run.all('ToolCallEnd')).toEqual([]);
  await shell.pawl(['abort', 'a']).exit(0);
  expect(await shell.isTicking()).toBe(false);
  expect((await run.exit(130)).last.type).toBe('TurnAborted');
});

describe('after SIGKILL, the command is never run again', () => {
  test('the same run ends as Fatal', async () => {
    const shell = await killed();
    const again = await shell.run('--id', 'a').exit(3);
    expect([again.end('c1').outcome, shell.lines('marks'), shell.requests.length]).toEqual(['lost', 1, 1]);
  });

  test('an attach that was watching says so, and a new one ends the turn', async () => {
    const { shell, run } = await busy();
    const watching = shell.pawl(['attach', 'a', '--json']);
    await watching.event('ToolCallBegin');
    run.signalGroup('SIGKILL');
    await until('the advice', () => watching.stderr.includes('pawl attach a'));
    await Promise.all([shell.pawl(['attach', 'a']).exit(3), watching.exit(3)]);
    expect(shell.lines('marks')).toBe(1);
  });

  test('abort closes the turn', async () => {
    const shell = await killed();
    await shell.pawl(['abort', 'a']).exit(0);
    const { last } = await shell.pawl(['attach', 'a', '--json']).exited;
    expect([last.type, shell.lines('marks'), shell.requests.length]).toEqual(['TurnAborted', 1, 1]);
  });

  test('resume closes the turn and starts the next', async () => {
    const shell = await killed();
    const { last } = await shell.pawl(['resume', 'a', '--json']).exit(0);
    expect([last.threadId, shell.lines('marks'), shell.requests.length]).toEqual(['a', 1, 2]);
  });
});
