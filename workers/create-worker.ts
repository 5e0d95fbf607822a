import { readFileSync } from 'node:fs';
import { Runtime } from '@temporalio/worker';
import { Ledger } from '../ledger/index.ts';
import { clusterFromEnv, type Cluster } from '../protocol/cluster.ts';
import { describeError, UsageError } from '../protocol/errors.ts';
import { hookFunctionsSchema } from '../protocol/hooks.ts';
import { Secrets } from '../protocol/secrets.ts';
import { parseOrRefuse } from '../protocol/validation.ts';
import { DEFAULT_TASK_QUEUE } from '../protocol/workflow.ts';
import { toTool, type Tool } from '../tools/index.ts';
import { checkSetup, loadSetup } from './config.ts';
import type { Role } from './host.ts';
import { createLog } from './log.ts';
import { collectMetrics } from './metrics.ts';
import type { PawlWorker, WorkerOptions } from './options.ts';
import { startWorker } from './worker.ts';

const DEFAULT_GRACE_MS = 30_000;
export const LONGEST_GRACE_MS = 86_400_000;
/** What a drain may take beyond its grace, to record results. Only an outage makes it take as long. */
const RECORDING_MS = 15_000;

/** What pawl's own commands set, beside a user's options. */
export interface Internals {
  role?: Role;
  secrets?: Secrets;
  cluster?: Cluster;
  /** Handlers as bare as the built-in ones, without the checks of `defineTool`. Tests break the contract with them. */
  rawTools?: Tool[];
}

/** Checks the provider, the sandbox, the store and Temporal, and starts polling. */
export async function createWorker(options: WorkerOptions = {}, internals: Internals = {}): Promise<PawlWorker> {
  const { env = process.env, config, concurrency } = options;
  if (concurrency !== undefined && !(Number.isInteger(concurrency) && concurrency > 0)) {
    throw new UsageError('concurrency: must be a whole number above 0.');
  }
  parseOrRefuse(hookFunctionsSchema, options.hooks ?? {}, 'hooks');
  const { role = 'fleet', secrets = new Secrets(), cluster = clusterFromEnv(env, readFileSync) } = internals;
  const tools = [...(options.tools ?? []).map((tool) => toTool(tool, secrets)), ...(internals.rawTools ?? [])];
  const taskQueue = options.taskQueue || env.PAWL_TASK_QUEUE || DEFAULT_TASK_QUEUE;
  const log = options.log ?? createLog(secrets, process.stdout, env.PAWL_LOG_LEVEL);
  const setup = await loadSetup({ env, secrets, config, progress: (message) => log.info({}, message) });
  const { worker: limits } = setup.config;
  limits.max_active_turns = concurrency ?? limits.max_active_turns;

  await checkSetup(setup, { sandbox: 'danger-full-access' });
  await checkSetup(setup, {}).catch((error: unknown) => {
    if (limits.max_sandbox !== 'danger-full-access') throw error;
    log.warn({ error: describeError(error) }, 'no sandbox: only turns that ask for danger-full-access will run');
  });
  if (setup.config.git.credential_command && !limits.allow_repos) {
    log.warn({}, 'without [worker] allow_repos, git credentials are fetched for any URL that a request names');
  }

  const ledger = await Ledger.open(env, secrets);
  const metrics = collectMetrics(ledger, taskQueue, log);
  const worker = await startWorker({ setup, ledger, cluster, role, taskQueue, log, tools, hooks: options.hooks }).catch(
    async (error: unknown) => {
      await ledger.close();
      throw error;
    },
  );
  let isDraining = false;
  const stopListening = onTemporalShutdown(() => {
    // A failure is reported through `stopped`.
    if (!isDraining) drain().catch(() => {});
  });
  const stopped = worker.stopped.finally(() => (stopListening(), ledger.close()));

  async function drain({ graceMs = DEFAULT_GRACE_MS } = {}): Promise<void> {
    if (!(graceMs >= 0 && graceMs <= LONGEST_GRACE_MS)) throw new UsageError('graceMs: must be from 0 to 24 hours.');
    isDraining = true;
    log.info({ graceMs }, 'draining');
    // Closing the store ends every wait for it. What was not recorded by then counts as lost.
    const giveUp = setTimeout(() => void ledger.close(), graceMs + RECORDING_MS);
    await Promise.all([worker.drain(graceMs), stopped]).finally(() => clearTimeout(giveUp));
  }

  log.info({ host: worker.host.id, taskQueue, namespace: cluster.namespace }, 'worker ready');
  return { hostId: worker.host.id, stopped, isReady: () => worker.isReady(), metrics, drain };
}

/**
 * Unless told otherwise, Temporal's runtime stops every worker of the process on a signal, which would leave running
 * tools no grace. This calls `react` on those signals, after the program's own listeners. Returns the way to undo it.
 */
function onTemporalShutdown(react: () => void): () => void {
  const { shutdownSignals } = Runtime.instance().options;
  const stopListening = () => shutdownSignals.forEach((signal) => process.off(signal, listener));
  const listener = () => (stopListening(), queueMicrotask(react));
  for (const signal of shutdownSignals) process.on(signal, listener);
  return stopListening;
}
