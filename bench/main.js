// Installs what the benchmarks need, then runs them cut off from the network. Usage: see README.md.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { findProgram } from '../dist/workers/programs.js';
import { parseOptions } from './lib/options.js';

const here = import.meta.dirname;
const readJson = (file) => JSON.parse(readFileSync(path.join(here, file), 'utf8'));

function installPeers() {
  const installed = 'node_modules/@openai/codex/package.json';
  const wanted = readJson('package.json').dependencies['@openai/codex'];
  if (existsSync(path.join(here, installed)) && readJson(installed).version === wanted) return;
  execFileSync('npm', ['ci', '--prefix', here], { stdio: ['ignore', 2, 2] });
}

parseOptions();
if (process.platform !== 'linux') throw new Error('The benchmarks need Linux namespaces.');
installPeers();
const folders = [path.dirname(process.execPath)];
for (const name of ['temporal', 'bwrap'])
  folders.push(path.dirname(await findProgram(name, { progress: console.error })));

// When the first process of a PID namespace ends, the kernel ends all the others, so none can be left behind.
const namespaces = ['--map-root-user', '--net', '--pid', '--fork', '--kill-child', '--mount-proc'];
// The shell stays as that first process, to reap orphans.
const init = ['sh', '-c', 'ip link set lo up && "$@"; exit $?', 'sh'];
const scratch = await realpath(await mkdtemp(path.join(tmpdir(), 'pawl-bench-')));
try {
  const command = [process.execPath, path.join(here, 'measure.js'), ...process.argv.slice(2)];
  const child = spawn('unshare', [...namespaces, ...init, ...command], {
    env: { ...process.env, BENCH_SCRATCH: scratch, PATH: [...folders, process.env.PATH, '/usr/sbin'].join(':') },
    stdio: ['ignore', 'inherit', 'inherit'],
    detached: true,
  });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill('SIGKILL'));
  const [code] = await once(child, 'exit');
  process.exitCode = code ?? 130;
} finally {
  await rm(scratch, { recursive: true, force: true, maxRetries: 10 });
}
