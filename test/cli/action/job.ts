import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
export const manifest = parse(fs.readFileSync(path.join(ROOT, 'action.yml'), 'utf8'));

export const place = {
  GITHUB_SERVER_URL: 'https://git.example.com',
  GITHUB_REPOSITORY: 'acme/app',
  GITHUB_SHA: 'a'.repeat(40),
  GITHUB_RUN_ID: '71',
  GITHUB_JOB: 'build',
  GITHUB_ACTION: 'fix',
};

/** Starts one step of action.yml as the runner would. Its `outputs()` are those that the action declares. */
export function runStep(shell, name, given = {}, env = {}) {
  const step = manifest.runs.steps.find((each) => each.name === name);
  const inputs = { ...Object.fromEntries(Object.keys(manifest.inputs).map((input) => [input, ''])), ...given };
  const values = { '${{ toJSON(inputs) }}': JSON.stringify(inputs, null, 2), '${{ toJSON(matrix) }}': 'null' };
  const script = shell.write('../step.sh', step.run);
  const command = shell.spawn('bash', ['--noprofile', '--norc', '-eo', 'pipefail', script], {
    ...place,
    GITHUB_ACTIONS: 'true',
    GITHUB_ACTION_PATH: ROOT,
    GITHUB_WORKSPACE: shell.workspace,
    GITHUB_OUTPUT: shell.write('../output', ''),
    GITHUB_STEP_SUMMARY: shell.write('../summary.md', ''),
    RUNNER_TEMP: shell.outside,
    ...Object.fromEntries(Object.entries(step.env ?? {}).map(([variable, value]) => [variable, values[value]])),
    ...env,
  });
  command.outputs = () => {
    const entries = [...shell.read('../output').matchAll(/^([\w-]+)<<(.+)\n([^]*?)\n\2\n/gm)];
    const set = new Map(entries.map(([, output, , value]) => [`\${{ steps.${step.id}.outputs.${output} }}`, value]));
    return Object.fromEntries(Object.entries(manifest.outputs).map(([output, { value }]) => [output, set.get(value)]));
  };
  return command;
}

export const runTurn = (shell, inputs, env) => runStep(shell, 'Run the turn', inputs, env);
