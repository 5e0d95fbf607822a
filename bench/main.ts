// `npm run bench`. It installs what it needs, starts itself again cut off from the network, and there runs the rows.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { createPostgres } from './chaos/servers.ts';
import type { Row } from './contenders.ts';
import { startModel } from './model.ts';
import { formatLine, HEADER } from './report.ts';
import { actions } from './rows/actions.ts';
import { batch, show } from './rows/batches.ts';
import { cold, long, repository, step } from './rows/latency.ts';
import { history, level, memory } from './rows/load.ts';
import { setup } from './rows/setup.ts';
import { abort, killed } from './rows/stopping.ts';
import { thread } from './rows/thread.ts';
import { throughput } from './rows/throughput.ts';
import { cleanUp } from './scratch.ts';
import { withTimeout } from './shared/async.ts';
import { findProgram, PACKAGE } from './shared/programs.ts';
import { installForTasks, runTasks, TASK_OPTIONS } from './tasks/run.ts';

const ROWS: Record<string, Row> = {
  step,
  cold,
  long,
  thread,
  repository,
  setup,
  throughput,
  history,
  actions,
  abort,
  killed,
  memory,
  level,
  batch,
  show,
};
const ON_POSTGRES = ['throughput', 'batch', 'show'];
const CODEX = 'bench/codex/node_modules/@openai/codex';

function manifestOf(folder: string): { version?: string; dependencies?: Record<string, string> } {
  const file = path.join(PACKAGE, folder, 'package.json');
  return fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, 'utf8')) : {};
}

function parseOptions() {
  const { values, positionals } = parseArgs({
    options: { quick: { type: 'boolean' }, ...TASK_OPTIONS },
    allowPositionals: true,
  });
  const isTasks = positionals.join() === 'tasks';
  const names = Object.keys(ROWS);
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown && !isTasks) {
    console.error(`There is no row "${unknown}". Usage: npm run bench -- [--quick] [${names.join(' ')}], or -- tasks`);
    process.exit(2);
  }
  return { isQuick: Boolean(values.quick), names: positionals.length ? positionals : names, tasks: isTasks && values };
}

type Options = ReturnType<typeof parseOptions>;

/** Not in the namespaces: their only user is root, and PostgreSQL needs another. */
async function withPostgres(work: (env: NodeJS.ProcessEnv) => Promise<number>): Promise<number> {
  const root = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-bench-'));
  let server;
  try {
    fs.chmodSync(root, 0o711);
    server = await createPostgres(root, path.join(root, 'postgres.log'), { isByFile: true });
    await server.start();
    return await work({ BENCH_POSTGRES: server.url });
  } finally {
    await server?.close('SIGQUIT');
    await fs.promises.rm(root, { recursive: true, force: true, maxRetries: 10 });
  }
}

function launch(options: Options): Promise<number> {
  const needsPostgres = options.names.some((name) => ON_POSTGRES.includes(name));
  return needsPostgres ? withPostgres((env) => restartInNamespaces(options, env)) : restartInNamespaces(options);
}

async function restartInNamespaces({ tasks }: Options, env: NodeJS.ProcessEnv = {}): Promise<number> {
  assert.equal(process.platform, 'linux', 'The benchmarks need Linux namespaces.');
  if (manifestOf(CODEX).version !== manifestOf('bench/codex').dependencies?.['@openai/codex']) {
    execFileSync('npm', ['ci', '--prefix', path.join(PACKAGE, 'bench/codex')], { stdio: ['ignore', 2, 2] });
  }
  const installed = tasks && installForTasks(tasks);
  // The contenders get an empty HOME, and so would not find pawl's cache.
  const folders = [process.execPath, findProgram('temporal'), findProgram('bwrap')].map((file) => path.dirname(file));

  // When the first process of a PID namespace ends, the kernel ends all the others, so none can be left behind.
  const namespaces = ['--map-root-user', '--net', '--pid', '--fork', '--kill-child', '--mount-proc'];
  // The shell stays as that first process, to reap orphans.
  const init = ['sh', '-c', 'ip link set lo up && "$@"; exit $?', 'sh'];
  const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-bench-')));
  try {
    const child = spawn('unshare', [...namespaces, ...init, ...process.argv], {
      env: {
        ...process.env,
        ...installed,
        ...env,
        BENCH_SCRATCH: scratch,
        PATH: [...folders, process.env.PATH, '/usr/sbin'].join(':'),
      },
      stdio: ['ignore', 'inherit', 'inherit'],
      detached: true,
    });
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill('SIGKILL'));
    await once(child, 'exit');
    return child.exitCode ?? 130;
  } finally {
    await fs.promises.rm(scratch, { recursive: true, force: true, maxRetries: 10 });
  }
}

async function measure({ names, isQuick, tasks }: Options): Promise<number> {
  assert.deepEqual(Object.keys(os.networkInterfaces()), ['lo'], 'The benchmarks run only where there is no network.');
  const limitMs = (isQuick ? 5 : 90) * 60_000;
  const machine = describeMachine();
  if (tasks) {
    console.log(['', await runTasks(tasks), '', machine].join('\n'));
    return 0;
  }
  const model = await startModel();
  const lines = [];
  let exitCode = 0;
  for (const name of names) {
    const started = performance.now();
    try {
      const measured = (await withTimeout(`the row ${name}`, limitMs, ROWS[name]!(model, isQuick))).map(formatLine);
      lines.push(...measured);
      console.error(`${name} took ${Math.round((performance.now() - started) / 1000)} s\n${measured.join('\n')}`);
    } catch (error) {
      exitCode = 1;
      lines.push(formatLine({ measure: name, result: 'failed to measure' }));
      console.error(`${name} failed:`, error);
    }
    await cleanUp();
  }
  console.log(['', HEADER, ...lines, '', machine].join('\n'));
  if (isQuick) console.log('These are the --quick sizes, which are too small to judge a target by.');
  return exitCode;
}

function describeMachine(): string {
  const printed = (program: string) => execFileSync(program, ['--version'], { encoding: 'utf8' }).trim();
  const parts = [
    `${os.availableParallelism()} cores (${os.cpus()[0]?.model}, ${os.arch()})`,
    `${Math.round(os.totalmem() / 2 ** 30)} GiB`,
    `Linux ${os.release()}`,
    `load ${os.loadavg()[0]?.toFixed(1)} at the start`,
    `Node ${process.versions.node}`,
    `pawl ${manifestOf('.').version}`,
    `Codex CLI ${manifestOf(CODEX).version}`,
    printed('temporal'),
    `Temporal SDK ${manifestOf('node_modules/@temporalio/worker').version}`,
    printed('bwrap'),
  ];
  return `${parts.join('; ')}.`;
}

const options = parseOptions();
process.exit(await (process.env.BENCH_SCRATCH ? measure(options) : launch(options)));
