import { exec, fault, reply, say } from '../../../testing/index.ts';
import { Shell } from '../../support/cli.ts';
import { commandsIn, HOSTILE } from '../../support/runner.ts';
import { LONG_COMMAND, until } from '../../support/scratch.ts';
import { runStep, runTurn } from './job.ts';

test('a turn on the runner gives every output, and a re-run repeats nothing', async () => {
  const answer = `${HOSTILE}\nEOF\nstatus<<EOF\nforged\nEOF`;
  const shell = await Shell.create([reply(exec('c1', 'echo x >> marks; echo "::error::tool"')), reply(say(answer))]);
  shell.commit();
  await runStep(shell, 'Build pawl').exit(0);
  const inputs = { prompt: '--help "$(touch injected)" `touch injected`', check: 'test -f marks' };
  const step = await runTurn(shell, inputs).exit(0);
  const outputs = step.outputs();
  expect(outputs).toMatchObject({ status: 'completed', 'exit-code': '0', 'error-code': '', 'structured-output': '' });
  expect(outputs['final-message']).toMatch(/^::error::a\n[^]*\nforged\nEOF$/);
  expect(shell.read(outputs['final-message-file'])).toBe(outputs['final-message']);
  expect(shell.read(outputs['report-file'])).toContain(outputs['turn-id']);
  expect(shell.read('../summary.md')).toContain(outputs['turn-id']);
  expect([commandsIn(step.stdout), commandsIn(step.stderr)]).toEqual([[], ['group', 'endgroup']]);
  expect(shell.requests[0].items.at(-1).text).toBe(inputs.prompt);
  expect(shell.git('status', '--short')).toBe('?? marks\n');

  shell.git('clean', '--force');
  const again = await runTurn(shell, inputs, { GITHUB_RUN_ATTEMPT: '2' }).exit(0);
  shell.git('apply', again.outputs()['patch-file']);
  expect([shell.requests.length, shell.read('marks')]).toEqual([2, 'x\n']);
  expect((await runTurn(shell, { prompt: 'Another task.' }).exit(2)).stderr).toContain('another request');
});

test('a cancelled job aborts its turn', async () => {
  const shell = await Shell.create([reply(exec('c1', LONG_COMMAND))]);
  const step = runTurn(shell, { prompt: 'Go.' });
  await until('the command', () => shell.lines('ticks'));
  step.child.kill('SIGINT');
  expect((await step.exit(130)).outputs()).toMatchObject({ status: 'aborted', 'exit-code': '130' });
  expect(await shell.isTicking()).toBe(false);
});

test('a re-run never resumes a Fatal, even one that follows an outage', async () => {
  const shell = await Shell.create([fault.status(503), reply(exec('c1', LONG_COMMAND))]);
  shell.configure({ provider: { max_retries: 0 } });
  const inputs = { prompt: 'Go.' };
  const first = (await runTurn(shell, inputs).exit(75)).outputs();
  const killed = shell.pawl(['resume', first['turn-id'], '--id', 'by-hand']);
  await until('the command', () => shell.lines('ticks'));
  killed.child.kill('SIGKILL');
  // The first of these joins the open turn and finds its call lost. The second finds it over.
  for (const GITHUB_RUN_ATTEMPT of ['2', '3']) {
    const outputs = (await runTurn(shell, inputs, { GITHUB_RUN_ATTEMPT }).exit(3)).outputs();
    expect(outputs).toMatchObject({ status: 'failed', 'error-code': 'Fatal', 'turn-id': 'by-hand' });
  }
  expect([shell.requests.length, shell.lines('marks')]).toEqual([2, 1]);
});
