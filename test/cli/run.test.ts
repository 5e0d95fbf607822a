import fs from 'node:fs';
import path from 'node:path';
import { exec, fault, reply, say } from '../../testing/index.ts';
import { Shell } from '../support/cli.ts';
import { KEY } from '../support/scratch.ts';

const done = reply(say('Done.'));

test('a prompt on stdin runs a turn, which leaves private state and no process', async () => {
  const shell = await Shell.create([reply(exec('c1', 'echo x >> marks')), done]);
  const run = shell.pawl(['run']);
  run.child.stdin.end('\uFEFFFix the café.\r\nThanks.\r\n');
  await run.exit(0);
  expect([run.stdout, shell.lines('marks')]).toEqual(['Done.\n', 1]);
  expect(run.stderr).not.toContain('\x1b');
  expect(shell.requests[0].items.at(-1).text).toBe('Fix the café.\nThanks.');
  for (const name of ['.', 'store.db', 'local'])
    expect(fs.statSync(path.join(shell.env.PAWL_HOME, name)).mode & 0o077).toBe(0);
  expect(fs.readFileSync(path.join(shell.env.PAWL_HOME, 'store.db'), 'latin1')).not.toContain(KEY);
});

test('two commands with one id run one turn, which then stays finished', async () => {
  const shell = await Shell.create([reply(exec('c1', 'echo x >> marks')), done]);
  const [first, second] = await Promise.all([shell.run('--id', 'a').exit(0), shell.run('--id', 'a').exit(0)]);
  const later = await shell.run('--id', 'a').exit(0);
  expect([second.types, later.types]).toEqual([first.types, first.types]);
  await shell.pawl(['run', '--id', 'a', 'Another task.']).exit(2);
  expect([shell.requests.length, shell.lines('marks')]).toEqual([2, 1]);
});

test('a failed turn is resumed, and closed pipes do not stop that', async () => {
  const shell = await Shell.create([fault.status(400), done]);
  await shell.run('--id', 'a').exit(1);
  const resume = shell.pawl(['resume', 'a', '--id', 'b', '--json']);
  resume.child.stdout.destroy();
  resume.child.stderr.destroy();
  await resume.exit(0);
  const { last } = await shell.pawl(['attach', 'b', '--json']).exit(0);
  expect(last).toMatchObject({ threadId: 'a', lastAgentMessage: 'Done.' });
});

test('bad usage exits 2 with its cause, and starts nothing', async () => {
  const shell = await Shell.create();
  const refusals = [
    [/prompt/, ['run', ' ']],
    [/missing/, ['run', '--cd', 'missing', 'Go.']],
    [/--cd/, ['run', '--cd', '', 'Go.']],
    [/--sandbox/, ['run', '--sandbox', 'none', 'Go.']],
    [/modle/, ['run', '--config', shell.write('bad.toml', 'modle = "m"'), 'Go.']],
    [/TEST_API_KEY/, ['run', 'Go.'], { TEST_API_KEY: '' }],
    [/PAWL_STORE/, ['run', 'Go.'], { PAWL_STORE: 'redis://127.0.0.1/0' }],
    [/UTF-8/, ['run', '-'], {}, Buffer.from('café', 'latin1')],
    [/nothing/, ['resume', 'nothing']],
  ];
  for (const [cause, args, env, input] of refusals) {
    const command = shell.pawl(args, env);
    if (input) command.child.stdin.end(input);
    expect(await command.exit(2)).toMatchObject({ stdout: '', stderr: expect.stringMatching(cause) });
  }
  expect(shell.requests).toEqual([]);
  expect(fs.existsSync(path.join(shell.env.PAWL_HOME, 'local', 'temporal.db'))).toBe(false);
});

test('a sandbox that cannot start is refused before any request, and full access does not need it', async () => {
  const shell = await Shell.create([reply(exec('c1', 'echo x >> marks')), done]);
  const broken = shell.write('../bin/bwrap', '#!/bin/sh\necho "bwrap: No permissions" >&2; exit 1\n', 0o755);
  shell.env.PATH = `${path.dirname(broken)}:${shell.env.PATH}`;
  expect((await shell.run().exit(2)).stderr).toContain('danger-full-access');
  expect(shell.requests).toEqual([]);
  await shell.run('--sandbox', 'danger-full-access').exit(0);
  expect(shell.lines('marks')).toBe(1);
});
