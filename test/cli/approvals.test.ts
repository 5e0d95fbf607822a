import { setTimeout as sleep } from 'node:timers/promises';
import { parseAnswer, userName } from '../../cli/approval-prompt.ts';
import { exec, reply, say } from '../../testing/index.ts';
import { inTerminal } from '../../tools/shell.ts';
import { PAWL, Shell } from '../support/cli.ts';
import { until } from '../support/scratch.ts';

const done = reply(say('Done.'));

test('status shows a request, deny answers it once, and the model reads the reason', async () => {
  const shell = await Shell.create([reply(exec('c1', 'touch made')), done]);
  shell.configure();
  const run = shell.run('--id', 'job', '--approval', 'always');
  const { approvalId } = await run.event('ApprovalRequested');
  expect((await shell.pawl(['status', 'job']).exit(0)).stdout).toContain(`pawl approve job ${approvalId}`);
  await shell.pawl(['deny', 'job', approvalId, '--reason', 'not today']).exit(0);
  expect((await run.exit(0)).all('ApprovalResolved')).toMatchObject([{ decision: 'denied', by: userName() }]);
  expect(shell.requests[1].outputOf('c1')).toContain('not today');
  expect((await shell.pawl(['approve', 'job', approvalId]).exit(2)).stderr).toContain('already settled');
});

test('at a terminal, run shows the whole command and asks, and ignores what was typed ahead', async () => {
  const tail = `# ${'x'.repeat(300)} the-end`;
  const shell = await Shell.create([reply(exec('c1', `touch first ${tail}`)), reply(exec('c2', 'touch second')), done]);
  shell.configure();
  const [program, ...args] = inTerminal(`${process.execPath} ${PAWL} run --approval always Go`);
  const run = shell.spawn(program, args);
  run.child.stdin.write('y\n');
  for (const [index, answer] of ['no, too risky', 'y'].entries()) {
    await until('the question', () => run.stdout.split('[y]es').length > index + 1);
    await sleep(600);
    run.child.stdin.write(`${answer}\n`);
  }
  expect((await run.exit(0)).stdout).toContain(tail);
  expect([shell.read('first'), shell.read('second')]).toEqual([undefined, '']);
  expect(shell.requests[1].outputOf('c1')).toContain('too risky');
});

test.each([
  ['Y', { decision: 'approve' }],
  [' always ', { decision: 'approve', forThread: true }],
  ['n use tabs', { decision: 'deny', reason: 'use tabs' }],
  ['yes but not the second part', undefined],
  ['', undefined],
])('the answer %j', (line, answer) => expect(parseAnswer(line)).toEqual(answer));
