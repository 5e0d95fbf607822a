import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import { freePort } from '../../workers/local/dev-server.ts';
import { npmPackage } from '../support/packages.js';
import { until } from '../support/scratch.ts';

const REPOSITORY_ROUTES = [
  'pulls',
  'pulls/{pull_number}',
  'pulls/{pull_number}/reviews',
  'pulls/{pull_number}/comments',
  'issues/{issue_number}/comments',
  'commits/{ref}/check-runs',
  'commits/{ref}/status',
  'actions/runs',
  'actions/jobs/{job_id}/logs',
  'collaborators/{username}/permission',
  'installation',
];
const ROUTES = [
  ...REPOSITORY_ROUTES.map((route) => `/repos/{owner}/{repo}/${route}`),
  '/user',
  '/app/installations/{installation_id}/access_tokens',
];

/** The routes that pawl uses, and the components that they lead to. Prism takes minutes over the whole. */
function trim({ openapi, info, paths, components }) {
  const trimmed = {
    openapi,
    info,
    paths: Object.fromEntries(ROUTES.map((route) => [route, paths[route]])),
    components: {},
  };
  const keep = (part) => {
    for (const [, kind, name] of JSON.stringify(part).matchAll(/"#\/components\/([^/"]+)\/([^/"]+)/g)) {
      const kept = (trimmed.components[kind] ??= {});
      if (!(name in kept)) keep((kept[name] = components[kind][name]));
    }
  };
  keep(trimmed.paths);
  return trimmed;
}

/** Prism refuses a request that breaks one of GitHub's published descriptions, and answers with its examples. */
export async function startPrism(description) {
  const [prism, octokit] = await Promise.all([
    npmPackage('@stoplight/prism-cli', '5.14.2'),
    npmPackage('@octokit/openapi', '24.0.0'),
  ]);
  const whole = fs.readFileSync(
    path.join(octokit, `node_modules/@octokit/openapi/generated/${description}.json`),
    'utf8',
  );
  const folder = fs.mkdtempSync('/var/tmp/pawl-prism-');
  const file = path.join(folder, 'github.json');
  fs.writeFileSync(file, JSON.stringify(trim(JSON.parse(whole))));

  const port = await freePort();
  const args = ['mock', '--host', '127.0.0.1', '--port', String(port), '--multiprocess=false', file];
  const child = execa(path.join(prism, 'node_modules/.bin/prism'), args, { reject: false, stdin: 'ignore' });
  const url = `http://127.0.0.1:${port}`;
  await until('Prism', () => fetch(url).catch(() => false));
  const stop = async () => {
    child.kill('SIGKILL');
    await child;
    fs.rmSync(folder, { recursive: true });
  };
  return { url, stop };
}
