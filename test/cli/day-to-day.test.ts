import { exec, fault, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';

test('a repaired job keeps its labels, no longer lists as failed, and says what it produced', async () => {
  const shell = await Shell.create([fault.status(400), reply(exec('c1', 'echo x > made')), reply(say('Made it.'))]);
  shell.commit();
  const json = async (...args) => JSON.parse((await shell.pawl([...args, '--json']).exit(0)).stdout);
  const ids = async (...flags) => (await json('ls', ...flags)).map(({ turnId }) => turnId);
  await shell.pawl(['run', '--id', 'job', '--label', 'team=a', '--label', 'try=1', 'Make it.']).exit(1);
  expect(await ids('--latest', '--status', 'failed')).toEqual(['job']);

  await shell.pawl(['resume', '--id', 'again', '--label', 'try=2', 'job']).exit(0);
  expect([await ids('--label', 'team=a'), await ids('--latest'), await ids('--latest', '--status', 'failed')]).toEqual([
    ['again', 'job'],
    ['again'],
    [],
  ]);
  expect(await json('status', 'again')).toMatchObject({
    labels: { team: 'a', try: '2' },
    changedFiles: ['made'],
    baseCommit: shell.git('rev-parse', 'HEAD').trim(),
    lastAgentMessage: 'Made it.',
  });
});

test('--detach with the id of a turn that has ended exits as that turn did', async () => {
  const shell = await Shell.create([fault.status(400)]);
  const run = ['run', '--id', 'job', 'Make it.'];
  await shell.pawl(run).exit(1);
  const again = await shell.pawl([...run, '--detach'], { TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS }).exit(1);
  expect([again.stdout, again.stderr, shell.requests.length]).toEqual([
    'job\n',
    expect.stringContaining('already failed'),
    1,
  ]);
});
