// npm run test:toolchains [-- NAME...]: the manual's environments, on real projects and registries.
// Each project has 41 where its test wants 42, for the scripted model to fix.
// It also runs the examples for Temporal's other SDKs.
import assert from 'node:assert/strict';
import { lookup } from 'node:dns/promises';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { parse, stringify } from 'smol-toml';
import which from 'which';
import { exec, reply, say, ScriptedModel } from '../../dist/testing/index.js';
import { findChromium } from '../support/packages.js';
import { findPrograms } from '../support/postgres-server.js';
import * as registries from './registries.js';
import { sdks, testSdk } from './sdks.js';

const ROOT = path.join(import.meta.dirname, '../..');

const toolchains = {
  npm: { needs: ['npm'], registry: registries.npm, bug: 'timeout.ts' },
  pip: { needs: ['python3'], registry: registries.pip, bug: 'src/places/__init__.py' },
  go: { needs: ['go'], registry: registries.go, bug: 'places.go' },
  cargo: { needs: ['cargo', 'cc'], registry: registries.cargo, bug: 'src/lib.rs' },
  maven: { needs: ['mvn', 'javac'], registry: registries.maven, bug: 'src/main/java/Answer.java' },
  web: {
    needs: ['npm'],
    registry: registries.npm,
    bug: 'page.html',
    install: installServers,
    before:
      'npm start > /tmp/web.log 2>&1 & until grep -qs listening /tmp/web.log; do kill -0 $! || exit; sleep 0.1; done',
    // By its Unix socket. The row is the one that the browser made in an earlier command.
    after: 'test "$(psql -U postgres -Atc "select amount from orders")" = 41',
  },
};

const isForeign = (key) => /^(PAWL_(?!TEMPORAL_BIN)|TEMPORAL_|OPENAI_|ANTHROPIC_|GITHUB_|npm_)/.test(key);
const inherited = Object.fromEntries(Object.entries(process.env).filter(([key]) => !isForeign(key)));

const quote = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/** Gives the folders to put on PATH. */
async function installServers(scratch) {
  const { executablePath, env } = await findChromium();
  const variables = Object.entries(env).map(([name, value]) => `${name}=${quote(value)} `);
  const bin = path.join(scratch, 'tools/bin');
  fs.mkdirSync(bin, { recursive: true });
  const script = `#!/bin/sh\n${variables.join('')}exec ${quote(executablePath)} "$@"\n`;
  fs.writeFileSync(path.join(bin, 'chromium'), script, { mode: 0o755 });
  return [bin, await findPrograms()];
}

/** As the manual has it, unless this machine uses a mirror. */
async function environmentOf(name, { urls, env = {}, file }) {
  const page = fs.readFileSync(path.join(ROOT, 'docs/running/toolchains.md'), 'utf8');
  const blocks = [...page.matchAll(/^```toml\n(.*?)^```/gms)].map(([, toml]) => toml);
  const environment = parse(blocks.join('\n')).environments[name];
  if (!urls) return environment;
  const hosts = urls.map((url) => new URL(url).hostname);
  const addresses = (await Promise.all(hosts.map((host) => lookup(host, { all: true }).catch(() => [])))).flat();
  const write = file && `mkdir -p ~/${path.dirname(file.name)} && printf %s ${quote(file.text)} > ~/${file.name} && `;
  return {
    ...environment,
    setup: (write ?? '') + environment.setup,
    setup_hosts: [...hosts, ...addresses.map(({ address, family }) => (family === 6 ? `[${address}]` : address))],
    pass_env: Object.keys(env),
  };
}

async function createRepository(name, scratch) {
  const cwd = path.join(scratch, 'project');
  fs.cpSync(path.join(import.meta.dirname, 'projects', name), cwd, { recursive: true });
  const git = (...args) =>
    execa('git', ['-c', 'user.name=test', '-c', 'user.email=test@pawl.invalid', ...args], { cwd });
  await git('init', '--initial-branch', 'main');
  await git('add', '--all');
  await git('commit', '--message', 'Start');
  return pathToFileURL(cwd).href;
}

/** Gives a function that runs one new thread on the project. */
async function prepare(name, scratch, model) {
  const { registry, bug, install, before = 'true', after = 'true' } = toolchains[name];
  const source = await registry();
  const environment = await environmentOf(name, source);
  const repo = await createRepository(name, scratch);
  const caVariables = ['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS', 'CURL_CA_BUNDLE', 'REQUESTS_CA_BUNDLE'];
  // `npm run` puts pawl's own packages on PATH.
  const folders = process.env.PATH.split(path.delimiter).filter((folder) => !folder.includes('node_modules'));
  const env = {
    ...inherited,
    ...(source.ca && Object.fromEntries(caVariables.map((key) => [key, source.ca]))),
    ...source.env,
    PATH: [...((await install?.(scratch)) ?? []), ...folders].join(path.delimiter),
    PAWL_HOME: path.join(scratch, 'home'),
    PAWL_CONFIG: path.join(scratch, 'config.toml'),
    TEST_API_KEY: 'sk-test-4f9a1c7e2b8d6035',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  // What this machine has downloaded before must not stand in for setup's downloads.
  for (const key of ['CARGO_HOME', 'GOMODCACHE']) fs.mkdirSync((env[key] = path.join(scratch, key)));
  const providers = { scripted: { base_url: model.url, api_key_env: 'TEST_API_KEY' } };
  const config = { model: 'scripted', provider: 'scripted', providers, environments: { [name]: environment } };
  fs.writeFileSync(env.PAWL_CONFIG, stringify(config));

  const steps = [
    ['offline', 'test -z "$HTTPS_PROXY" && ! grep : /proc/net/dev | grep -v " lo:"', 'completed'],
    ['before', before, 'completed'],
    // On the second thread, this also shows that nothing leads to the first one's fixed files.
    ['test', environment.check, 'failed'],
    ['fix', `sed -i s/41/42/ ${bug}`, 'completed'],
    ['after', after, 'completed'],
  ];

  return async (isCached) => {
    model.script = [...steps.map(([id, cmd]) => reply(exec(id, cmd, { timeout_ms: 300_000 }))), reply(say('Fixed.'))];
    const flags = ['--json', '--repo', repo, '--environment', name, '--timeout', '15m'];
    const options = { cwd: scratch, env, extendEnv: false, stdin: 'ignore', reject: false };
    const run = await execa(process.execPath, [path.join(ROOT, 'bin/pawl.js'), 'run', ...flags, 'Fix it.'], options);
    const events = run.stdout
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line));
    const all = (type) => events.filter((event) => event.type === type);
    const calls = all('ToolCallEnd');
    try {
      assert.equal(run.exitCode, 0, `pawl exited with ${run.exitCode}: ${JSON.stringify(events.at(-1))}`);
      assert.deepEqual(
        calls.map(({ tool, callId, outcome }) => `${tool === 'exec_command' ? callId : tool}: ${outcome}`),
        [
          ...(isCached ? [] : ['setup: completed']),
          ...steps.map(([id, , outcome]) => `${id}: ${outcome}`),
          'check: completed',
        ],
      );
      assert.match(calls.find(({ callId }) => callId === 'test').output, /41/);
      assert.deepEqual(all('Warning'), []);
      assert.deepEqual(events.at(-1).changedFiles, [bug]);
    } catch (error) {
      const outputs = calls.map(({ callId, outcome, output }) => `--- ${callId}: ${outcome}\n${output.slice(-1500)}`);
      throw new Error([error.message, ...outputs, run.stderr].join('\n'), { cause: error });
    }
  };
}

const cases = { ...toolchains, ...sdks };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(cases);
const unknown = names.find((name) => !Object.hasOwn(cases, name));
if (unknown !== undefined) {
  console.error(`There is no toolchain "${unknown}". Choose from ${Object.keys(cases).join(', ')}.`);
  process.exit(2);
}

let failed = 0;
for (const name of names) {
  const scratch = fs.realpathSync(fs.mkdtempSync('/var/tmp/pawl-toolchain-'));
  const model = await ScriptedModel.start();
  const times = [];
  try {
    for (const program of cases[name].needs)
      assert(await which(program, { nothrow: true }), `Install ${program}, and put it on PATH.`);
    if (Object.hasOwn(sdks, name)) {
      // Any project will do: the model only adds a file.
      await testSdk(name, { scratch, model, inherited, repo: await createRepository('go', scratch) });
      console.log(`ok   ${name}`);
      continue;
    }
    const runThread = await prepare(name, scratch, model);
    for (const isCached of [false, true]) {
      const start = Date.now();
      await runThread(isCached);
      times.push(`${Math.round((Date.now() - start) / 1000)} s ${isCached ? 'from the cache' : 'with setup'}`);
    }
    console.log(`ok   ${name}: ${times.join(', ')}`);
  } catch (error) {
    failed++;
    console.log(`FAIL ${name}${times.length > 0 ? ', from the cache' : ''}: ${error.message}`);
  } finally {
    await model.close();
    // Go makes its modules' folders read-only.
    await execa('chmod', ['-R', 'u+rwX', scratch], { reject: false });
    fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
}
console.log(`${names.length - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
