// The examples that start a turn and a batch from Temporal's other SDKs, against a real server and worker.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { stringify } from 'smol-toml';
import { exec, fault, reply, say } from '../../dist/testing/index.js';

const ROOT = path.join(import.meta.dirname, '../..');
const PAWL = path.join(ROOT, 'bin/pawl.js');

/** `install` gives the command that runs the example. */
export const sdks = {
  'python-sdk': {
    needs: ['python3'],
    async install(scratch) {
      const [cwd, python] = [path.join(ROOT, 'examples/python'), path.join(scratch, 'venv/bin/python')];
      await execa('python3', ['-m', 'venv', path.join(scratch, 'venv')]);
      await execa(python, ['-m', 'pip', 'install', '--requirement', 'requirements.txt'], { cwd });
      return [python, path.join(cwd, 'start.py')];
    },
  },
  'go-sdk': {
    needs: ['go'],
    async install(scratch) {
      const program = path.join(scratch, 'start');
      await execa('go', ['build', '-o', program, '.'], { cwd: path.join(ROOT, 'examples/go') });
      return [program];
    },
  },
};

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => String(server.address().port));
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

/** `repo` is a repository's URL, and `inherited` an environment that leads to no real cluster or provider. */
export async function testSdk(name, { scratch, model, repo, inherited }) {
  const [program, ...programArgs] = await sdks[name].install(scratch);
  const env = {
    ...inherited,
    PAWL_HOME: path.join(scratch, 'home'),
    PAWL_CONFIG: path.join(scratch, 'config.toml'),
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const providers = { scripted: { base_url: model.url } };
  fs.writeFileSync(env.PAWL_CONFIG, stringify({ model: 'scripted', provider: 'scripted', providers }));
  const options = { cwd: scratch, env, extendEnv: false, stdin: 'ignore', reject: false, timeout: 300_000 };
  const [temporalPort, uiPort, apiPort] = await freePorts(3);

  async function example(exitCode, kind, id, ...urls) {
    const run = await execa(program, [...programArgs, kind, id, 'Add a file.', ...urls], {
      ...options,
      env: { ...env, TEMPORAL_ADDRESS: `127.0.0.1:${temporalPort}` },
    });
    assert(run.exitCode === exitCode && run.stdout, `${id} exited with ${run.exitCode}: ${run.stdout}\n${run.stderr}`);
    return JSON.parse(run.stdout);
  }

  const ports = ['--temporal-port', temporalPort, '--ui-port', uiPort, '--port', apiPort];
  const dev = execa(process.execPath, [PAWL, 'dev', ...ports], options);
  try {
    await new Promise((resolve, reject) => {
      dev.stderr.on('data', (text) => String(text).includes('Stop with Ctrl-C') && resolve());
      dev.then(({ stderr }) => reject(new Error(`pawl dev ended: ${stderr}`)), reject);
    });
    const work = () => [reply(exec('c1', 'echo x > new')), reply(say('Done.'))];

    model.script = work();
    const turn = await example(0, 'turn', 'one', repo);
    assert.deepEqual([turn.turnId, turn.lastAgentMessage, turn.changedFiles], ['one', 'Done.', ['new']]);

    model.script = [fault.status(401)];
    assert.equal((await example(1, 'turn', 'refused', repo)).error.code, 'Unauthorized');

    model.script = work();
    const good = await example(0, 'batch', 'good', repo);
    assert.deepEqual([good.batchId, good.status, good.counts.completed], ['good', 'completed', 1]);

    model.script = work();
    const missing = pathToFileURL(path.join(scratch, 'missing')).href;
    const mixed = await example(1, 'batch', 'mixed', repo, missing);
    assert.deepEqual([mixed.status, mixed.counts.completed, mixed.counts.failed], ['failed', 1, 1]);

    const asked = model.requests.length;
    assert.deepEqual(await example(0, 'turn', 'one', repo), turn);
    assert.deepEqual(await example(0, 'batch', 'good', repo), good);
    assert.equal(model.requests.length, asked, 'The same id must repeat no work.');
  } finally {
    dev.kill('SIGINT');
    await dev;
  }
}
