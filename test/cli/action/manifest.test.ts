import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import which from 'which';
import { parse, stringify } from 'yaml';
import { defaultId, readInputs } from '../../../cli/commands/action.ts';
import { Shell } from '../../support/cli.ts';
import { condaPackage } from '../../support/packages.js';
import { manifest, place, ROOT, runStep } from './job.ts';

const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');

test('actionlint accepts the action, its steps and the workflows that use it', async () => {
  const actionlint =
    (await which('actionlint', { nothrow: true })) ?? path.join(await condaPackage('actionlint'), 'bin', 'actionlint');
  const shell = await Shell.create();
  const add = (name, text) => shell.write(`.github/workflows/${name}.yml`, text.replaceAll('OWNER/pawl@v1', './'));
  const workflowOf = (steps, on = 'push') => stringify({ on, jobs: { job: { 'runs-on': 'ubuntu-latest', steps } } });
  shell.write('action.yml', read('action.yml'));
  add('example', read('examples/ci/fix-build.yml'));
  add('manual', workflowOf(parse(/```yaml\n([^]*?)```/.exec(read('docs/running/ci.md'))[1])));
  // actionlint reads an action's inputs and outputs, but checks steps only in a workflow.
  const inputs = Object.fromEntries(Object.keys(manifest.inputs).map((name) => [name, { type: 'string' }]));
  add('steps', workflowOf(manifest.runs.steps, { workflow_call: { inputs } }));
  const lint = () => execa(actionlint, [], { cwd: shell.workspace, reject: false });
  expect(await lint()).toMatchObject({ stdout: '', exitCode: 0 });

  add('wrong', workflowOf([{ uses: './', with: { promt: 'Go.' } }]));
  expect((await lint()).stdout).toContain('"promt" is not defined');
  expect(manifest.runs.steps.filter(({ run }) => run.includes('${{'))).toEqual([]);
});

test('the default id tells repositories, runs, jobs, matrix legs and steps apart', () => {
  const job = { ...place, PAWL_ACTION_MATRIX: '{"node":20}' };
  const parts = ['GITHUB_REPOSITORY', 'GITHUB_RUN_ID', 'GITHUB_JOB', 'PAWL_ACTION_MATRIX', 'GITHUB_ACTION'];
  const ids = parts.flatMap((name) => ['a/b', 'a-b'].map((value) => defaultId({ ...job, [name]: value })));
  expect(new Set(ids).size).toBe(10);
  expect(defaultId(job)).toMatch(/^gha-acme-app-71-build-[\da-f]{12}$/);
});

test('inputs are read as flags, and bad ones are refused by name', async () => {
  const shell = await Shell.create();
  const startOf = async (inputs, env) => {
    const job = { ...place, GITHUB_WORKSPACE: '/app', PAWL_ACTION_INPUTS: JSON.stringify(inputs), ...env };
    return (await readInputs(job)).start;
  };
  const file = shell.write('task.md', '\uFEFFFix it.\r\nThanks.\r\n');
  expect((await startOf({ 'prompt-file': file, check: '--detach', 'max-steps': '3', model: '' })).request).toEqual({
    prompt: 'Fix it.\nThanks.',
    workspace: { path: '/app' },
    check: '--detach',
    maxSteps: 3,
  });
  const remote = await startOf({ prompt: 'Go.', id: 'mine' }, { PAWL_URL: 'https://pawl.example.com' });
  expect([remote.id, remote.request.workspace]).toEqual([
    'mine',
    { git: { url: 'https://git.example.com/acme/app.git', ref: place.GITHUB_SHA } },
  ]);
  const switched = await startOf({ prompt: 'Go.', pr: 'True', push: 'false', draft: 'false' });
  expect(switched.request).toEqual({ prompt: 'Go.', workspace: { path: '/app' }, pr: true });
  await expect(startOf({ prompt: 'Go.', pr: 'yes' })).rejects.toThrow(/pr must be true or false/);
  await expect(startOf({ prompt: 'Go.', watch: 'true' })).rejects.toThrow(/watch needs PAWL_URL/);
  await expect(startOf({})).rejects.toThrow(/prompt and prompt-file/);
  await expect(startOf({ 'prompt-file': '/missing' })).rejects.toThrow(/prompt-file.*no such file/);
  await expect(startOf({ prompt: 'Go.', chek: 'make' })).rejects.toThrow(/chek/);
  await expect(startOf({ prompt: 'Go.', 'max-steps': 'many' })).rejects.toThrow(/max-steps/);
});

test('the sandbox is prepared only for a turn on the runner', async () => {
  const shell = await Shell.create();
  // A machine with no bubblewrap and with AppArmor's restriction, whose sudo only takes notes.
  shell.write('bin/sudo', '#!/bin/sh\necho "$*"\n', 0o755);
  shell.write('bin/sysctl', '#!/bin/sh\necho 1\n', 0o755);
  fs.symlinkSync(await which('bash'), shell.file('bin/bash'));
  const prepare = async (env) =>
    (await runStep(shell, 'Prepare the sandbox', {}, { PATH: shell.file('bin'), ...env }).exit(0)).stdout;
  expect(await prepare()).toMatch(/install .*bubblewrap\nsysctl -w kernel.apparmor_restrict_unprivileged_userns=0\n$/);
  expect(await prepare({ PAWL_URL: 'https://pawl.example.com' })).toBe('');
});
