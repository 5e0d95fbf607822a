import path from 'node:path';
import { execa } from 'execa';
import { parseAllDocuments } from 'yaml';
import { parseDuration } from '../../protocol/duration.ts';
import { freePort } from '../../workers/local/dev-server.ts';
import { Shell } from '../support/cli.ts';
import { condaPackage, pythonPackage } from '../support/packages.js';
import { KEY, until } from '../support/scratch.ts';
import { inProject } from './compose.ts';

let rendered, validator;
beforeAll(async () => {
  const kubectl = path.join(await condaPackage('kubernetes-client'), 'bin/kubectl');
  validator = path.join(await pythonPackage('kubernetes-validate', '1.37.0'), 'bin/kubernetes-validate');
  rendered = (await execa(kubectl, ['kustomize', inProject('deploy/kubernetes')])).stdout;
}, 600_000);

const resources = (kind) =>
  parseAllDocuments(rendered)
    .map((document) => document.toJS())
    .filter((resource) => resource.kind === kind);

test("the manifests fit Kubernetes' schemas, which would notice a wrong field", async () => {
  const shell = await Shell.create();
  const validate = async (text) =>
    (await execa(validator, ['--strict', shell.write('all.yaml', text)], { reject: false })).exitCode;
  expect([await validate(rendered), await validate(rendered.replace('hostUsers', 'hostUser'))]).toEqual([0, 1]);
});

test.each(['StatefulSet', 'Deployment'])('the command of the %s answers its probes, and drains', async (kind) => {
  const [{ args, ports, readinessProbe }] = resources(kind)[0].spec.template.spec.containers;
  const shell = await Shell.create();
  const config = resources('ConfigMap').find(({ data }) => data['config.toml']).data['config.toml'];
  const port = String(await freePort());
  const here = { [ports[0].containerPort]: port, '0.0.0.0': '127.0.0.1' };
  const pod = shell.pawl(
    args.map((argument) => here[argument] ?? argument),
    {
      TEMPORAL_ADDRESS: process.env.TEST_TEMPORAL_ADDRESS,
      PAWL_TASK_QUEUE: path.basename(shell.root),
      PAWL_CONFIG: shell.write('../pod.toml', config),
      PAWL_API_TOKEN: KEY,
      OPENAI_API_KEY: KEY,
      OPENAI_BASE_URL: shell.model.url,
    },
  );
  const probe = () => fetch(`http://127.0.0.1:${port}${readinessProbe.httpGet.path}`).catch(() => undefined);
  await until('readiness', async () => (await probe())?.ok);
  pod.child.kill('SIGTERM');
  expect((await pod.exited).code).toBe(0);
});

test('Kubernetes waits longer than a worker drains', () => {
  const { terminationGracePeriodSeconds, containers } = resources('StatefulSet')[0].spec.template.spec;
  const { args } = containers[0];
  expect(terminationGracePeriodSeconds * 1000).toBeGreaterThan(
    parseDuration(args[args.indexOf('--grace') + 1]) + 15_000,
  );
});
