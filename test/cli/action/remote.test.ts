import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse as parseToml } from 'smol-toml';
import { parse } from 'yaml';
import { exec, fault, reply, say } from '../../../testing/index.ts';
import { freePort } from '../../../workers/local/dev-server.ts';
import { PAWL, Shell } from '../../support/cli.ts';
import { ClusterShell, printed } from '../../support/cluster-shell.ts';
import { ROOT, runTurn } from './job.ts';

const TOKEN = 'token-0123456789abcdef';
const example = (name) => parse(fs.readFileSync(path.join(ROOT, 'examples/ci', name), 'utf8'));

/** A worker, the API and a git server whose branch is past the job's commit. The job has only the URL and the token. */
async function remoteSetUp(script, config = {}) {
  const shell = await ClusterShell.create(script);
  shell.configure({ provider: { max_retries: 0 }, ...config });
  shell.write('version', 'tested\n');
  shell.commit();
  const sha = shell.git('rev-parse', 'HEAD').trim();
  shell.write('version', 'later\n');
  shell.commit();
  shell.git('clone', '--quiet', '--bare', '.', '../acme/app.git');
  shell.git('reset', '--quiet', '--hard', sha);

  const port = await freePort();
  const api = shell.pawl(['serve', '--port', String(port)], { PAWL_API_TOKEN: TOKEN });
  await Promise.all([printed(api, 'api ready'), printed(shell.pawl(['worker']), 'worker ready')]);
  const env = {
    PAWL_URL: `http://127.0.0.1:${port}`,
    PAWL_API_TOKEN: TOKEN,
    PAWL_HOME: shell.file('../unused'),
    TEMPORAL_ADDRESS: '',
    TEST_API_KEY: '',
  };
  return { shell, sha, env, server: pathToFileURL(shell.root).href };
}

test('with PAWL_URL, a re-run resumes an outage and then joins; the example opens a pull request', async () => {
  const script = [
    reply(exec('c1', 'cat version >> seen')),
    fault.status(503),
    fault.status(503),
    reply(say('{"fixed":true}')),
  ];
  const { shell, sha, env, server } = await remoteSetUp(script);
  const schema = { type: 'object', properties: { fixed: { type: 'boolean' } }, required: ['fixed'] };
  const inputs = { prompt: 'Go.', 'output-schema': shell.write('../schema.json', JSON.stringify(schema)) };
  const attempt = async (code) =>
    (await runTurn(shell, inputs, { ...env, GITHUB_SERVER_URL: server, GITHUB_SHA: sha }).exit(code)).outputs();

  const attempts = [await attempt(75), await attempt(75), await attempt(0), await attempt(0)];
  const [, , resumed, joined] = attempts;
  expect(attempts.map(({ status }) => status)).toEqual(['failed', 'failed', 'completed', 'completed']);
  expect(new Set(attempts.map((outputs) => outputs['turn-id'])).size).toBe(3);
  expect(joined).toMatchObject({ 'turn-id': resumed['turn-id'], 'structured-output': '{"fixed":true}' });
  expect([shell.requests.length, shell.read('seen'), fs.existsSync(env.PAWL_HOME)]).toEqual([4, undefined, false]);

  shell.write('../outside/pawl/changes.patch', shell.read(joined['patch-file']));
  shell.write('../bin/gh', '#!/bin/sh\necho "gh $*"\n', 0o755);
  shell.git('remote', 'add', 'origin', `${server}/acme/app.git`);
  const { run } = example('fix-build.yml').jobs['pull-request'].steps.at(-1);
  const job = { GITHUB_RUN_ID: '71', GITHUB_RUN_ATTEMPT: '4', GITHUB_REF_NAME: 'main', RUNNER_TEMP: shell.outside };
  const step = shell.spawn('bash', ['-ec', run], { ...job, PATH: `${shell.file('../bin')}:${shell.env.PATH}` });
  expect((await step.exit(0)).stdout).toContain('gh pr create --base main --head pawl/fix-71-4');
  expect(shell.git('show', 'origin/pawl/fix-71-4:seen')).toBe('tested\n');
});

const FIX = [reply(exec('c1', 'test -f installed && touch fixed')), reply(say('Done.'))];

/** It has no dependency, so no registry is asked. */
function commitPackage(shell) {
  shell.write('package.json', JSON.stringify({ scripts: { prepare: 'touch installed', test: 'test -f fixed' } }));
  shell.write('package-lock.json', JSON.stringify({ lockfileVersion: 3, packages: {} }));
  shell.commit();
}

test("the GitHub example's environment installs before the model works", async () => {
  const shell = await Shell.create(FIX);
  commitPackage(shell);
  const step = (id) => example('fix-build.yml').jobs.build.steps.find((each) => each.id === id);
  await shell.spawn('bash', ['-ec', step('configure').run], { RUNNER_TEMP: shell.outside }).exit(0);
  const config = step('pawl').with.config.replace('${{ runner.temp }}', shell.outside);
  shell.write(config, shell.read(shell.env.PAWL_CONFIG) + shell.read(config));
  const outputs = (await runTurn(shell, { ...step('pawl').with, config }).exit(0)).outputs();
  expect(shell.read(outputs['patch-file']).match(/^diff .*/gm)).toEqual(['diff --git a/fixed b/fixed']);
});

test("the GitLab example's script, with the environment in its comment, leaves a patch and a report", async () => {
  const comment = fs.readFileSync(path.join(ROOT, 'examples/ci/gitlab-ci.yml'), 'utf8').match(/(?<=^# {3}).*/gm);
  const { shell, env, server } = await remoteSetUp(FIX, parseToml(comment.join('\n')));
  commitPackage(shell);
  shell.git('push', '--quiet', '--force', '../acme/app.git', 'main');
  shell.write('../bin/pawl', `#!/bin/sh\nexec node "${PAWL}" "$@"\n`, 0o755);
  await shell
    .spawn('sh', ['-ec', example('gitlab-ci.yml')['fix-build'].script.join('\n')], {
      ...env,
      PATH: `${shell.file('../bin')}:${shell.env.PATH}`,
      CI_PROJECT_ID: '1',
      CI_PIPELINE_ID: '2',
      CI_JOB_NAME_SLUG: 'fix-build',
      CI_PROJECT_URL: `${server}/acme/app`,
      CI_COMMIT_SHA: shell.git('rev-parse', 'HEAD').trim(),
    })
    .exit(0);
  expect(shell.read('changes.patch')).toContain('b/fixed');
  expect(shell.read('report.html')).toContain('gitlab-1-2-fix-build');
});
