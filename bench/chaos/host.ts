// A host: a disk, a link to the servers, and a worker process.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { readyHostId } from '../shared/programs.ts';
import type { Exit } from './checker/evidence.ts';
import { createDisk } from './disk.ts';
import { WITHOUT_RIGHTS } from './namespaces.ts';
import { createLink } from './network.ts';
import { waitFor } from './timing.ts';

const NODE = [process.execPath, '--import', path.join(import.meta.dirname, 'preload.js')];

/** A version of pawl, with its configuration and its way to the store: PostgreSQL itself, or PgBouncer. */
export type Version = { command: string; config: string; store: { url: string; port: number } };

interface HostOptions {
  name: string;
  number: number;
  folders: { root: string; evidence: string };
  env: NodeJS.ProcessEnv;
  earlier: Version;
  current: Version;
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

/** Its worker is started again whenever it ends, as a service manager would. */
export function startHost({ name, number, folders, env: shared, earlier, current }: HostOptions) {
  const folder = path.join(folders.root, 'hosts', name);
  const [home, log] = [path.join(folder, 'home'), path.join(folders.evidence, `${name}.log`)];
  const disk = createDisk(folder);
  const link = createLink(`${folder}.net`, number);
  /** How workers ended that were up, other than as a fault told them to. */
  const unaskedExits: Exit[] = [];
  /** The host's id, by process: it changes when the disk is deleted. */
  const ids = new Map<number | undefined, string>();
  let version = earlier;
  let worker: Worker;
  let downtime: Promise<unknown> | undefined;
  let isClosed = false;

  async function keepRunning(): Promise<void> {
    while (!isClosed) {
      const env = { ...shared, PAWL_HOME: home, PAWL_STORE: version.store.url, PAWL_CONFIG: version.config };
      // Each of these programs becomes the next, so the child is the worker itself.
      const command = [...link.enter, ...WITHOUT_RIGHTS, ...NODE, version.command, 'worker', '--grace', '1s'];
      const child = spawn('env', command, { env, stdio: ['ignore', 'pipe', 'pipe'] });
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

  /** Drains the worker, and starts the current version on the same PAWL_HOME. */
  const upgrade = () => stop('SIGTERM', async () => (version = current));

  async function close(): Promise<void> {
    isClosed = true;
    await stop('SIGKILL');
    disk.close();
    link.close();
  }

  /** Waits until a worker is up, and gives the host's id. */
  const ready = () => waitFor(`the worker of ${name} (see ${log})`, () => worker.hostId);
  void keepRunning();
  return { name, home, ids, unaskedExits, store: current.store, disk, link, ready, stop, freeze, upgrade, close };
}
