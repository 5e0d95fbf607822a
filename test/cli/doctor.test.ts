import { callTool, fault, reply } from '../../testing/index.ts';
import { freePort, untilServing } from '../../workers/local/dev-server.ts';
import { findProgram } from '../../workers/programs.ts';
import { Shell } from '../support/cli.ts';
import { KEY } from '../support/scratch.ts';

const failures = ({ stdout }) =>
  JSON.parse(stdout)
    .filter(({ remedy }) => remedy)
    .map(({ name }) => name);

test('doctor passes a good local set-up, shows no key, and spends no token', async () => {
  const shell = await Shell.create();
  const { stdout } = await shell.pawl(['doctor']).exit(0);
  expect(stdout.match(/^ok +\w+/gm).map((line) => line.slice(2).trim())).toEqual([
    'store',
    'temporal',
    'workers',
    'configuration',
    'provider',
    'sandbox',
    'git',
    'disk',
  ]);
  expect(stdout).toMatch(/Unix sockets are o.*\n +memory \d.* by .*\n +\d+ processes, by .*\n +disk \d.* by /);
  expect([stdout.includes(KEY), shell.requests]).toEqual([false, []]);
});

test('with a provider or a model, doctor sends one request, and its exit code follows', async () => {
  const shell = await Shell.create([reply(callTool('c1', 'report', { status: 'ok' })), fault.status(401)]);
  const { stdout } = await shell.pawl(['doctor', '--provider', 'scripted']).exit(0);
  expect(stdout).toMatch(/^ok +tool call .*\nok +usage .*\nwarn +prices /m);
  expect(failures(await shell.pawl(['doctor', '--json', '--model', 'other']).exit(2))).toEqual(['credentials']);
  expect(shell.requests.map(({ body }) => body.model)).toEqual(['scripted', 'other']);
});

test('doctor names each thing that is wrong', async () => {
  const shell = await Shell.create();
  shell.write('../bin/bwrap', '#!/bin/sh\nexit 1\n', 0o755);
  const env = {
    TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS,
    TEST_API_KEY: '',
    PATH: `${shell.root}/bin:${process.env.PATH}`,
  };
  const doctor = (flags, more) => shell.pawl(['doctor', '--json', ...flags], { ...env, ...more }).exit(2);
  expect(failures(await doctor(['--task-queue', 'unserved']))).toEqual(['workers', 'provider', 'sandbox']);
  expect(failures(await doctor(['--client'], { TEMPORAL_NAMESPACE: 'mistyped' }))).toEqual(['temporal']);
});

test('doctor does not pass a provider that it has not looked at', async () => {
  const shell = await Shell.create();
  const { stdout, stderr } = await shell.pawl(['doctor', '--client', '--provider', 'mistyped']).exit(2);
  expect([stdout, stderr]).toEqual(['', expect.stringContaining('--provider')]);
});

test.each([
  ['honoured', 'honoured', undefined],
  ['honoured', 'ignored', []],
  ['ignored', 'ignored', ['--dynamic-config-value=matching.useNewMatcher=false']],
])('doctor finds priority %s and fairness %s, and neither is a failure', async (priority, fairness, settings) => {
  const shell = await Shell.create();
  let address = process.env.TEST_TEMPORAL_ADDRESS;
  if (settings) {
    const port = await freePort();
    shell.spawn(await findProgram('temporal'), [
      'server',
      'start-dev',
      '--headless',
      '--ip=127.0.0.1',
      `--port=${port}`,
      ...settings,
    ]);
    await untilServing(port, AbortSignal.timeout(45_000));
    address = `127.0.0.1:${port}`;
  }
  const doctor = await shell.pawl(['doctor', '--client', '--json'], { TEMPORAL_ADDRESS: address }).exited;
  const { detail, warning } = JSON.parse(doctor.stdout).find(({ name }) => name === 'scheduling');
  expect(detail).toContain(`priority is ${priority}, fairness is ${fairness}`);
  expect([warning !== undefined, failures(doctor)]).toEqual([fairness === 'ignored', ['workers']]);
});
