import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse as parseToml } from 'smol-toml';
import { parse } from 'yaml';
import { exec, fault, reply, say } from '../../../testing/index.ts';
import { freePort } from '../../../workers/local/dev-server.ts';
import { PAWL, Shell } from '../../support/cli.ts';
import { ClusterShell, printed } from '../../support/cluster-shell.ts';
import { Gitea } from '../../support/gitea.ts';
import { ROOT, runTurn } from './job.ts';

const TOKEN = 'token-0123456789abcdef';
const example = (name) => parse(fs.readFileSync(path.join(ROOT, 'examples/ci', name), 'utf8'));

/** A worker, the API and a git server whose branch is past the job's commit. The job has only the URL and the token. */
async function remoteSetUp(script, config = {}, workerEnv = {}) {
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
  await Promise.all([printed(api, 'api ready'), printed(shell.pawl(['worker'], workerEnv), 'worker ready')]);
  const env = {
    PAWL_URL: `http://127.0.0.1:${port}`,
    PAWL_API_TOKEN: TOKEN,
    PAWL_HOME: shell.file('../unused'),
    TEMPORAL_ADDRESS: '',
    TEST_API_KEY: '',
  };
  return { shell, sha, env, server: pathToFileURL(shell.root).href };
}

test('with PAWL_URL, a re-run resumes an outage and then joins', async () => {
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

  expect(shell.read(joined['patch-file'])).toContain('+tested\n');
});

let gitea;
beforeAll(async () => (gitea = await Gitea.start()));
afterAll(() => gitea.stop());

const FIX = [reply(exec('c1', 'test -f installed && touch fixed')), reply(say('Done.'))];

/** It has no dependency, so no registry is asked. */
const PACKAGE = {
  'package.json': JSON.stringify({ scripts: { prepare: 'touch installed', test: 'test -f fixed' } }),
  'package-lock.json': JSON.stringify({ lockfileVersion: 3, packages: {} }),
  '.gitignore': 'installed\n',
};

test('the GitHub example opens one pull request, however often a runner that forgets everything runs it', async () => {
  const fix = (text) => [
    reply(exec('c1', `test -f installed && echo ${text} > fixed; env; cat /proc/*/environ`)),
    FIX[1],
  ];
  const shell = await Shell.create([...fix('one'), ...fix('one'), ...fix('two')]);
  const repository = await gitea.repository(PACKAGE);
  const step = (id) => example('fix-build.yml').jobs.build.steps.find((each) => each.id === id);
  await shell.spawn('bash', ['-ec', step('configure').run], { RUNNER_TEMP: shell.outside }).exit(0);
  const config = step('pawl').with.config.replace('${{ runner.temp }}', shell.outside);
  shell.write(config, shell.read(shell.env.PAWL_CONFIG) + shell.read(config));
  const inputs = { ...step('pawl').with, config, pr: String(step('pawl').with.pr) };

  async function attempt(number) {
    // As actions/checkout does: shallow, and with no credential left behind.
    const folder = shell.file(`../checkout-${number}`);
    const header = `http.extraHeader=Authorization: token ${gitea.tokens.bot}`;
    await shell.spawn('git', ['-c', header, 'clone', '--depth=1', repository.url, folder]).exit(0);
    const job = await runTurn(shell, inputs, {
      GITEA_ACTIONS: 'true',
      GITHUB_SERVER_URL: gitea.url,
      GITHUB_TOKEN: gitea.tokens.bot,
      GITHUB_RUN_ATTEMPT: String(number),
      GITHUB_WORKSPACE: folder,
      PAWL_HOME: shell.file(`../home-${number}`),
    }).exit(0);
    expect(job.stdout + job.stderr).not.toContain(gitea.tokens.bot);
    return job.outputs();
  }

  const first = await attempt(1);
  const [pull] = await repository.pulls();
  const same = { branch: `pawl/${first['turn-id']}`, 'pr-url': pull.html_url, 'pr-number': '1', checked: 'true' };
  expect(first).toMatchObject({ ...same, commit: pull.head.sha });
  expect(shell.read(first['patch-file']).match(/^diff .*/gm)).toEqual(['diff --git a/fixed b/fixed']);
  // By its name, since a value that got there would have been redacted.
  expect(JSON.stringify(shell.requests[1].items.at(-1))).toContain('PATH=');
  expect(JSON.stringify(shell.requests[1].items.at(-1))).not.toContain('GITHUB_TOKEN=');
  expect(await attempt(2)).toMatchObject({ ...same, commit: first.commit });
  const third = await attempt(3);
  expect(third).toMatchObject(same);
  expect(await repository.git('rev-list', `origin/main..origin/${same.branch}`)).toBe(
    `${third.commit}\n${first.commit}`,
  );
  expect(await repository.read(same.branch, 'fixed')).toBe('two\n');
  expect(await repository.pulls()).toHaveLength(1);
}, 180_000);

test("with PAWL_URL, the pull request goes into the run's branch, and its watch outlasts the step", async () => {
  const script = [reply(exec('c1', 'touch fixed')), FIX[1]];
  const { shell, env } = await remoteSetUp(
    script,
    { forges: { main: gitea.config } },
    { FORGE_TOKEN: gitea.tokens.bot },
  );
  const repository = await gitea.repository();
  const job = {
    ...env,
    GITHUB_SERVER_URL: gitea.url,
    GITHUB_REPOSITORY: `acme/${repository.name}`,
    GITHUB_REF: 'refs/heads/release',
    GITHUB_SHA: await repository.commit('release', { version: '2' }),
  };
  const outputs = (await runTurn(shell, { prompt: 'Go.', watch: 'true', title: 'A fix' }, job).exit(0)).outputs();
  expect(await repository.pulls()).toMatchObject([{ title: 'A fix', base: { ref: 'release' } }]);
  expect(await repository.git('diff', '--name-only', 'origin/release', outputs.commit)).toBe('fixed');
  await shell.pawl(['watch', outputs['turn-id'], '--stop'], env).exit(0);
});

test("the GitLab example's script, with the configuration in its comment, leaves a pull request and a report", async () => {
  const comment = fs.readFileSync(path.join(ROOT, 'examples/ci/gitlab-ci.yml'), 'utf8').match(/(?<=^# {3}).*/gm);
  const config = parseToml(comment.join('\n'));
  Object.assign(config.forges.gitlab, { kind: 'gitea', url: gitea.url });
  const { shell, env } = await remoteSetUp(FIX, config, { GITLAB_TOKEN: gitea.tokens.bot });
  const repository = await gitea.repository(PACKAGE);
  shell.write('../bin/pawl', `#!/bin/sh\nexec node "${PAWL}" "$@"\n`, 0o755);
  await shell
    .spawn('sh', ['-ec', example('gitlab-ci.yml')['fix-build'].script.join('\n')], {
      ...env,
      PATH: `${shell.file('../bin')}:${shell.env.PATH}`,
      CI_PROJECT_ID: '1',
      CI_PIPELINE_ID: '2',
      CI_JOB_NAME_SLUG: 'fix-build',
      CI_PROJECT_URL: repository.url.replace(/\.git$/, ''),
      CI_COMMIT_BRANCH: 'main',
      CI_COMMIT_SHA: await repository.git('rev-parse', 'origin/main'),
    })
    .exit(0);
  expect(shell.read('changes.patch')).toContain('b/fixed');
  expect(shell.read('report.html')).toContain('gitlab-1-2-fix-build');
  expect(await repository.pulls()).toMatchObject([{ head: { ref: 'pawl/gitlab-1-2-fix-build' } }]);
});
