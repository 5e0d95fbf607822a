// What the rows measure: `pawl run`, `codex exec`, a pawl worker, and a bare Temporal workflow, the floor.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { connect, type ResumeOptions } from 'pawl';
import type { Load, Timings } from './floor/worker.ts';
import type { Model } from './model.ts';
import type { Line } from './report.ts';
import { afterRow, newFolder, newUser, startProcess, timeRun } from './scratch.ts';
import { findProcess } from './shared/proc.ts';
import { devServerArgs, freePort, PACKAGE, PAWL, readyHostId } from './shared/programs.ts';

/** Sets contenders to work, and gives its lines of the table. Throws if their work does not check out. */
export type Row = (model: Model, isQuick: boolean) => Promise<Line[]>;

type Task = { prompt: string; workspace: string };

/** Runs one turn in a process of its own, and gives the milliseconds that the process took. */
export type Agent = (task: Task) => Promise<number>;

/** The environment of a new host, with the default configuration but for the provider. */
function newPawlHost(model: Model, tables = '') {
  const user = newUser();
  const PAWL_CONFIG = path.join(user.HOME, 'config.toml');
  const config = `model = "gpt-5.5"
provider = "bench"

[providers.bench]
base_url = "${model.url}"
# A long turn must never be compacted.
context_window = 100_000_000
`;
  fs.writeFileSync(PAWL_CONFIG, config + tables);
  return { ...user, PAWL_CONFIG, PAWL_HOME: path.join(user.HOME, 'pawl') };
}

export function localPawl(model: Model): Agent {
  const env = newPawlHost(model);
  return ({ prompt, workspace }) => {
    const server = findProcess((command) => command.includes('start-dev') && command.includes(env.PAWL_HOME));
    assert(!server, 'A local server is still running.');
    return timeRun([PAWL, 'run', '--sandbox', 'workspace-write', prompt], { env, cwd: workspace });
  };
}

/** `pawl run` beside a `pawl dev` of the same user. */
export async function pawlWithDev(model: Model): Promise<Agent> {
  const env = newPawlHost(model);
  const ports = [];
  for (const flag of ['--port', '--temporal-port', '--ui-port']) ports.push(flag, String(await freePort()));
  const dev = startProcess(process.execPath, [PAWL, 'dev', ...ports], { env });
  await dev.whileAlive(untilReady(dev.stdout));
  return ({ prompt, workspace }) =>
    timeRun([PAWL, 'run', '--sandbox', 'workspace-write', prompt], { env, cwd: workspace });
}

export const CODEX = path.join(PACKAGE, 'bench/codex/node_modules/.bin/codex');

/** The environment of a new user of Codex, who has this one provider. */
export function newCodexUser(url: string, { model = 'gpt-5.5', loginShell = true } = {}) {
  const user = newUser();
  const env = { ...user, CODEX_HOME: path.join(user.HOME, 'codex') };
  const config = `model = "${model}"
model_provider = "bench"
check_for_update_on_startup = false
allow_login_shell = ${loginShell}
analytics.enabled = false
feedback.enabled = false
features.plugins = false
# It would leave its mount points, an empty .git among them, in the machine's /tmp.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.bench]
name = "bench"
base_url = "${url}"
wire_api = "responses"
`;
  fs.mkdirSync(env.CODEX_HOME);
  fs.writeFileSync(path.join(env.CODEX_HOME, 'config.toml'), config);
  return env;
}

export function codex(model: Model, { loginShell = true } = {}): Agent {
  const env = newCodexUser(model.url, { loginShell });
  return ({ prompt, workspace }) =>
    timeRun([CODEX, 'exec', '--sandbox', 'workspace-write', prompt], { env, cwd: workspace });
}

async function startTemporal(moreArgs: string[] = []) {
  const env = newUser();
  const port = await freePort();
  const server = startProcess('temporal', [...devServerArgs(port, path.join(env.HOME, 'temporal.db')), ...moreArgs], {
    env,
  });
  await server.whileAlive(once(server.stdout, 'data'));
  return { address: `127.0.0.1:${port}`, pid: server.pid, stop: server.kill };
}

async function startWorker(env: NodeJS.ProcessEnv, concurrency: number) {
  const worker = startProcess(process.execPath, [PAWL, 'worker', '--concurrency', String(concurrency)], { env });
  return { ...worker, hostId: await worker.whileAlive(untilReady(worker.stdout)) };
}

/** Gives the host's id, from a worker's log. */
const untilReady = (log: NodeJS.ReadableStream) =>
  new Promise<string>((resolve) => {
    createInterface(log).on('line', (line) => {
      const hostId = readyHostId(line);
      if (hostId) resolve(hostId);
    });
  });

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** A new Temporal server, with a client in this process and one `pawl worker` process. The store is by default a new SQLite file. */
export async function startCluster(
  model: Model,
  { concurrency = 16, config = '', store = '', serverArgs = [] as string[] } = {},
) {
  const server = await startTemporal(serverArgs);
  const PAWL_STORE = store || path.join(newFolder('store'), 'store.db');
  const newHost = () => ({ ...newPawlHost(model, config), PAWL_STORE, TEMPORAL_ADDRESS: server.address });
  const worker = await startWorker(newHost(), concurrency);
  const workers = [worker];
  const addWorker = async () => void workers.push(await startWorker(newHost(), concurrency));
  const client = await connect({ env: newHost() });

  let stopping: Promise<unknown> | undefined;
  const stop = () =>
    (stopping ??= client.close().then(() => Promise.all([...workers.map(({ kill }) => kill()), server.stop()])));
  afterRow(stop);

  const start = ({ prompt, workspace }: Task, options?: ResumeOptions) =>
    client.start({ prompt, workspace: { path: workspace }, sandbox: 'workspace-write', maxSteps: 10_000, ...options });

  async function run(task: Task) {
    const handle = await start(task);
    const result = await handle.result();
    assert.equal(result.status, 'completed', JSON.stringify(result));
    return handle;
  }

  return {
    address: server.address,
    serverPid: server.pid,
    store: PAWL_STORE,
    client,
    worker,
    workers,
    addWorker,
    newHost,
    start,
    run,
    stop,
  };
}

/** A bare workflow's own server and worker. */
export async function startFloor(concurrency = 1) {
  const server = await startTemporal();
  const args = [path.join(import.meta.dirname, 'floor/worker.js'), server.address, String(concurrency)];
  const worker = startProcess(process.execPath, args, { env: newUser(), stdio: ['ignore', 'pipe', 'pipe', 'ipc'] });
  const nextMessage = () => worker.whileAlive(once(worker.child, 'message'));
  await nextMessage();

  async function run(load: Load): Promise<Timings> {
    worker.child.send(load);
    const [timings] = (await nextMessage()) as [Timings];
    for (const { arrivals } of timings.turns) assert.equal(arrivals.length, load.steps + 1);
    return timings;
  }

  return { address: server.address, serverPid: server.pid, worker, run, stop: () => worker.kill().then(server.stop) };
}
