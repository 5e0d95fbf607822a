import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../protocol/config.ts';
import { describeError, errorCodeOf, UsageError } from '../protocol/errors.ts';
import type { Host, Limits } from '../protocol/hosts.ts';
import { hostQueueOf } from '../protocol/workflow.ts';
import { describeLimits, formatSize, registerHome, tryLock, type Lock } from '../sandbox/index.ts';
import { fullDiskAt, isPostgres, pawlHome, storeLocation } from '../store/index.ts';
import type { Setup } from './config.ts';

const HANDOVER_MS = 3000;

/** `local` serves one turn for its caller, `dev` is the caller's own worker, and `fleet` serves others. */
export type Role = 'local' | 'dev' | 'fleet';

/** This machine as a host. Its id is kept in PAWL_HOME, so that a restarted worker finds its workspaces again. */
export function openHost({ env, config, configFile }: Setup, role: Role, taskQueue: string): Host {
  try {
    mkdirSync(pawlHome(env), { recursive: true, mode: 0o700 });
    const home = realpathSync(pawlHome(env));
    const id = readOrCreateId(path.join(home, 'host-id'));
    const store = storeLocation(env);
    const storeFiles = isPostgres(store) ? [] : [store, `${store}-wal`, `${store}-shm`];
    registerHome(
      home,
      storeFiles.map((file) => path.resolve(file)),
    );
    const ownFiles = [home, ...storeFiles, configFile, env.TEMPORAL_TLS_CLIENT_KEY_PATH, env.PGPASSFILE];
    return {
      id,
      name: `${hostname()} (${id})`,
      home,
      taskQueue,
      queue: role === 'local' ? taskQueue : hostQueueOf(id),
      isAlone: role === 'local',
      privatePaths: ownFiles.flatMap((file) => (file ? path.resolve(file) : [])),
      limits: limitsOf(config.worker, role),
    };
  } catch (error) {
    throw new UsageError(`Cannot use ${pawlHome(env)} as PAWL_HOME: ${describeError(error)}`);
  }
}

function limitsOf(worker: Config['worker'], role: Role): Limits {
  if (role === 'local') return { maxSandbox: 'danger-full-access', maxActiveTurns: 1 };
  return {
    maxSandbox: worker.max_sandbox ?? (role === 'dev' ? 'danger-full-access' : 'workspace-write'),
    maxActiveTurns: worker.max_active_turns,
    workspaceRoots: worker.workspace_roots,
    allowRepos: worker.allow_repos,
  };
}

/** One worker process holds a host at a time. A worker that is just exiting gets a moment to let go. */
export async function holdHost({ home }: Host): Promise<Lock> {
  for (const giveUpAt = performance.now() + HANDOVER_MS; performance.now() < giveUpAt; await sleep(50)) {
    const lock = tryLock(path.join(home, 'worker.lock'));
    if (lock) return lock;
  }
  throw new UsageError(`Another worker is using ${home}. Stop it, or give this one its own PAWL_HOME.`);
}

function readOrCreateId(file: string): string {
  if (!existsSync(file)) {
    // Linked into place, so that commands that start together agree on one id and never read half of it.
    const id = randomBytes(6).toString('hex');
    const draft = `${file}.${id}`;
    writeFileSync(draft, `${id}\n`, { mode: 0o600 });
    try {
      linkSync(draft, file);
    } catch (error) {
      if (errorCodeOf(error) !== 'EEXIST') throw error;
    } finally {
      rmSync(draft);
    }
  }
  return readFileSync(file, 'utf8').trim();
}

/** A sentence that names a full disk which this machine's turns write to, if there is one. */
export const fullDiskOfHost = (env: NodeJS.ProcessEnv): string | undefined =>
  fullDiskAt(pawlHome(env)) ?? fullDiskAt(tmpdir());

/** What a turn on this machine is held to, and by what means. */
export function limitsOfHost(env: NodeJS.ProcessEnv, { memory, max_processes, disk }: Config['sandbox']): string {
  const folder = existsSync(pawlHome(env)) ? pawlHome(env) : tmpdir();
  return describeLimits({ memoryBytes: memory, maxProcesses: max_processes, diskBytes: disk }, folder);
}

/** A line for each environment that has limits of its own. */
export function environmentLimits(environments: Config['environments']): string {
  const lines = Object.entries(environments).map(([name, { memory, max_processes, disk }]) => {
    const own = [
      memory && `memory ${formatSize(memory)}`,
      max_processes && `${max_processes} processes`,
      disk && `disk ${formatSize(disk)}`,
    ];
    return own.some(Boolean) ? `\nIn the environment ${name}: ${own.filter(Boolean).join(', ')}` : '';
  });
  return lines.join('');
}
