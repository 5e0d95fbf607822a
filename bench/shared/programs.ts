// The programs that both the benchmarks and the chaos run work with: pawl, Temporal and git.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { createServer, type AddressInfo } from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { Client, Connection } from '@temporalio/client';
import which from 'which';

export const PACKAGE = path.dirname(createRequire(import.meta.url).resolve('pawl/package.json'));
export const PAWL = path.join(PACKAGE, 'bin/pawl.js');
export const CACHE = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache'), 'pawl');

/** This process's environment, less whatever would lead to a real cluster, store, provider or repository. */
export function isolatedEnv(): NodeJS.ProcessEnv {
  const leadsOut = /^(PAWL_(?!TEMPORAL_BIN)|TEMPORAL_|OPENAI_|ANTHROPIC_|GIT_)|_proxy$/i;
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !leadsOut.test(name)));
}

/** Looks where pawl does. `pawl doctor` installs what is missing, since it starts a server and a sandbox. */
export function findProgram(name: 'temporal' | 'bwrap'): string {
  const program = (name === 'temporal' && process.env.PAWL_TEMPORAL_BIN) || name;
  const look = () => which.sync(program, { nothrow: true, path: `${process.env.PATH}:${CACHE}/bin` });
  if (!look()) {
    const home = fs.mkdtempSync(path.join(os.tmpdir(), 'pawl-doctor-'));
    const env = { ...isolatedEnv(), PAWL_HOME: home, XDG_CONFIG_HOME: home };
    spawnSync(process.execPath, [PAWL, 'doctor'], { env, stdio: ['ignore', 'ignore', 'inherit'] });
    fs.rmSync(home, { recursive: true });
  }
  const found = look();
  if (!found) throw new Error(`Cannot find or install ${program}. \`pawl doctor\` says why.`);
  return path.resolve(found);
}

/** The folder of a conda-forge package, which is installed once, in the place where the tests install it. */
export function condaPackage(name: string, cache = CACHE): string {
  const prefix = path.join(cache, 'packages', name);
  if (fs.existsSync(path.join(prefix, '.installed'))) return prefix;
  if (!which.sync('micromamba', { nothrow: true })) throw new Error(`Install micromamba, to get ${name}.`);
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', name];
  execFileSync('micromamba', args, { stdio: ['ignore', 2, 2] });
  fs.writeFileSync(path.join(prefix, '.installed'), '');
  return prefix;
}

/** The host's id, if this line of a worker's log says that it is ready. */
export const readyHostId = (line: string) =>
  line.includes('"worker ready"') ? (JSON.parse(line) as { host: string }).host : undefined;

const DYNAMIC_CONFIG = {
  'history.transferProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxPollRPS': 2000,
  'history.timerProcessorMaxTimeShift': '20ms',
  'system.enableActivityEagerExecution': true,
  'matching.enableFairness': true,
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  'history.transferProcessorUpdateAckInterval': '1s',
  'history.visibilityProcessorUpdateAckInterval': '1s',
};

/** The arguments that local mode gives Temporal, or the floor would be no fair peer. A test keeps the two equal. */
export const devServerArgs = (port: number, database: string) => [
  ...`server start-dev --ip 127.0.0.1 --port ${port} --log-level error --headless --db-filename`.split(' '),
  database,
  ...['journal_mode=WAL', 'synchronous=NORMAL'].flatMap((pragma) => ['--sqlite-pragma', pragma]),
  ...Object.entries(DYNAMIC_CONFIG).flatMap(([key, value]) => [
    '--dynamic-config-value',
    `${key}=${JSON.stringify(value)}`,
  ]),
];

/** The bytes of history of each run that a workflow continued as, by the server's count. */
export async function historySizes(address: string, workflowId: string): Promise<number[]> {
  const connection = await Connection.connect({ address });
  const { workflow } = new Client({ connection });
  const sizes = [];
  let runId: string | undefined;
  do {
    const run = workflow.getHandle(workflowId, runId);
    await run.result().catch(() => {}); // A failed turn has a history too.
    sizes.push((await run.describe()).historySize ?? NaN);
    const { events } = await run.fetchHistory();
    runId = events?.[0]?.workflowExecutionStartedEventAttributes?.continuedExecutionRunId ?? undefined;
  } while (runId);
  await connection.close();
  return sizes;
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Makes a folder a git repository, with all of its files in one commit. */
export function commitAll(folder: string): void {
  // The threshold writes one pack, as a clone has, in place of an object a file.
  const settings = ['user.name=bench', 'user.email=bench@example.com', 'gc.auto=0', 'core.bigFileThreshold=1'];
  const options = settings.flatMap((setting) => ['-c', setting]);
  for (const command of ['init --quiet --initial-branch=main --template=', 'add .', 'commit --quiet --message=Start']) {
    execFileSync('git', [...options, ...command.split(' ')], { cwd: folder, env: { PATH: process.env.PATH } });
  }
}
