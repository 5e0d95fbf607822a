// PostgreSQL, Temporal, three hosts, a repository and a client, all in one folder.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type ConfigInput } from 'pawl';
import { stringify } from 'smol-toml';
import { commitAll, findProgram, isolatedEnv, PAWL, readyHostId } from '../shared/programs.ts';
import type { Exit } from './checker/evidence.ts';
import { createPostgres, createTemporal } from './servers.ts';
import { waitFor } from './timing.ts';

export const MAX_RETRIES = 3;
/** Shorter than the defaults, so that an outage of a few seconds falls on either side of them. */
export const LEASE_MS = 3000;
const RESTORE_AFTER = '4s';

const WORKER = ['--import', path.join(import.meta.dirname, 'preload.js'), PAWL, 'worker', '--grace', '1s'];

export type Folders = ReturnType<typeof createFolders>;

export function createFolders() {
  // The sandbox has a /tmp of its own.
  const root = fs.realpathSync(fs.mkdtempSync('/var/tmp/pawl-chaos-'));
  // Under root, PostgreSQL runs as another user.
  fs.chmodSync(root, 0o711);
  const make = (name: string) => (fs.mkdirSync(path.join(root, name)), path.join(root, name));
  const evidence = make('evidence');
  return { root, evidence, marks: make('evidence/marks'), traps: make('traps'), repository: make('repository') };
}

interface ClusterOptions {
  modelUrl: string;
  defeatClaim?: boolean;
  /** More tables for the workers' configuration. Workers of the earlier release do not get them. */
  config?: ConfigInput;
  /** More variables for the workers and the client. */
  env?: NodeJS.ProcessEnv;
  /** Is told how to end each process before that starts, since the run can be broken off at any moment. */
  atExit: (close: () => Promise<unknown>) => void;
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

export async function startCluster(folders: Folders, options: ClusterOptions) {
  const { modelUrl, defeatClaim, atExit } = options;
  const { root, evidence, repository } = folders;
  process.env.TMPDIR = root;
  // Now, so that no turn waits for it to be installed.
  findProgram('bwrap');
  fs.writeFileSync(path.join(repository, 'notes'), '');
  commitAll(repository);

  const postgres = await createPostgres(root, path.join(evidence, 'postgres.log'));
  atExit(() => postgres.close('SIGQUIT'));
  const temporal = await createTemporal(root, path.join(evidence, 'temporal.log'));
  atExit(() => temporal.close('SIGKILL'));
  await Promise.all([postgres.start(), temporal.start()]);

  const config: ConfigInput = {
    model: 'scripted',
    provider: 'scripted',
    providers: { scripted: { base_url: modelUrl, max_retries: MAX_RETRIES } },
    sandbox: { writable_roots: [folders.marks] },
    worker: { lease_ms: LEASE_MS, restore_after: RESTORE_AFTER },
  };
  const env = {
    ...isolatedEnv(),
    ...options.env,
    PAWL_CONFIG: path.join(root, 'config.toml'),
    PAWL_STORE: postgres.url,
    TEMPORAL_ADDRESS: temporal.address,
    CHAOS_TRAPS: folders.traps,
    CHAOS_DEFEAT_CLAIM: defeatClaim ? '1' : '',
  };
  fs.writeFileSync(env.PAWL_CONFIG, stringify(merged(config, options.config ?? {})));
  const client = await connect({ env });

  const hosts = ['host-a', 'host-b', 'host-c'].map((name) => startHost(name, folders, env));
  for (const host of hosts) atExit(host.close);
  const ready = () => Promise.all(hosts.map((host) => host.ready()));
  await ready();
  /** Until it resolves, turns may use only what the earlier release has. */
  const upgraded = Promise.resolve();
  return { ...folders, postgres, temporal, client, hosts, ready, upgraded };
}

type Table = Record<string, unknown>;
const isTable = (value: unknown): value is Table => value?.constructor === Object;

function merged(base: Table, extra: Table): Table {
  const entries = Object.entries(extra).map(([key, value]) => {
    const old = base[key];
    return [key, isTable(old) && isTable(value) ? merged(old, value) : value];
  });
  return { ...base, ...Object.fromEntries(entries) };
}

interface Worker {
  child: ChildProcess;
  /** Gives the exit code, or else the signal. */
  exited: Promise<Exit['end']>;
  /** Set only while it is up. */
  hostId?: string;
  expectedEnd?: Exit['end'];
}

export type Host = ReturnType<typeof startHost>;

/** A PAWL_HOME and its worker process, which is started again whenever it ends, as a service manager would. */
function startHost(name: string, { root, evidence }: Folders, shared: NodeJS.ProcessEnv) {
  const [home, log] = [path.join(root, 'hosts', name), path.join(evidence, `${name}.log`)];
  const env = { ...shared, PAWL_HOME: home };
  /** How workers ended that were up, other than as a fault told them to. */
  const unaskedExits: Exit[] = [];
  /** The host's id, by process: it changes when the disk is deleted. */
  const ids = new Map<number | undefined, string>();
  let worker: Worker;
  let downtime: Promise<unknown> | undefined;
  let isClosed = false;

  async function keepRunning(): Promise<void> {
    while (!isClosed) {
      const child = spawn(process.execPath, WORKER, { env, stdio: ['ignore', 'pipe', 'pipe'] });
      worker = { child, exited: once(child, 'exit').then(([code, signal]) => code ?? signal) };
      for (const input of [child.stdout, child.stderr]) createInterface(input).on('line', (line) => hear(child, line));
      const end = await worker.exited;
      // A worker refuses to start while a server is away, so only one that was up counts.
      if (worker.hostId && end !== worker.expectedEnd) unaskedExits.push({ host: name, pid: child.pid!, end });
      worker.hostId = undefined;
      await sleep(200);
      await downtime;
    }
  }

  function hear(child: ChildProcess, line: string): void {
    if (isClosed) return;
    fs.appendFileSync(log, `${line}\n`);
    const hostId = readyHostId(line);
    if (hostId) ids.set(child.pid, hostId);
    if (hostId && child.exitCode === null && !child.signalCode) worker.hostId = hostId;
  }

  /** Ends the worker, and keeps the host down until `whileDown` is done. True if it ended as it was told to. */
  async function stop(signal: 'SIGTERM' | 'SIGKILL', whileDown?: () => Promise<unknown>): Promise<boolean> {
    const stopped = Object.assign(worker, { expectedEnd: signal === 'SIGTERM' ? 0 : signal });
    stopped.child.kill(signal);
    await (downtime = stopped.exited.then(whileDown));
    return (await stopped.exited) === stopped.expectedEnd;
  }

  /** True if the same process was there to be thawed. */
  async function freeze(ms: number): Promise<boolean> {
    const { child } = worker;
    child.kill('SIGSTOP');
    await sleep(ms);
    return child.kill('SIGCONT');
  }

  /** Waits until a worker is up, and gives the host's id. */
  const ready = () => waitFor(`the worker of ${name} (see ${log})`, () => worker.hostId);
  const close = () => ((isClosed = true), stop('SIGKILL'));
  void keepRunning();
  return { name, home, ids, unaskedExits, ready, stop, freeze, close };
}
