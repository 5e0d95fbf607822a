import { once } from 'node:events';
import { requireAddress } from '../../protocol/cluster.ts';
import { UsageError } from '../../protocol/errors.ts';
import { createWorker, LONGEST_GRACE_MS, type Internals } from '../../workers/create-worker.ts';
import { serveHealth } from '../../workers/health.ts';
import { createLog, installTemporalRuntime } from '../../workers/log.ts';
import type { PawlWorker } from '../../workers/options.ts';
import { loadToolsFile } from '../../workers/tools-file.ts';
import { collectSooner } from '../engine.ts';
import { secrets, stopSignal } from '../terminal.ts';

export interface WorkerFlags {
  config?: string;
  tools?: string;
  taskQueue?: string;
  concurrency?: number;
  /** In milliseconds. */
  grace?: number;
  healthPort?: number;
  healthHost?: string;
}

export async function worker(flags: WorkerFlags): Promise<number> {
  requireAddress(process.env);
  await workUntilStopped(flags);
  return 0;
}

/** Runs a worker until a signal, and then drains it. */
export async function workUntilStopped(
  flags: WorkerFlags,
  internals?: Internals,
  onReady?: () => unknown,
): Promise<void> {
  const { config, taskQueue, concurrency, grace: graceMs, healthPort: port, healthHost: host = '127.0.0.1' } = flags;
  if (graceMs && graceMs > LONGEST_GRACE_MS) throw new UsageError('--grace: must be at most 24h.');
  collectSooner();
  const stop = once(stopSignal(), 'abort');
  const log = createLog(secrets, process.stdout, process.env.PAWL_LOG_LEVEL);
  installTemporalRuntime(log);
  let running: PawlWorker | undefined;
  if (port !== undefined) await serveHealth({ host, port }, () => running);
  const extensions = flags.tools === undefined ? {} : await loadToolsFile(flags.tools);
  running = await createWorker({ ...extensions, config, taskQueue, concurrency, log }, { ...internals, secrets });
  await onReady?.();
  if (!stopSignal().aborted) await Promise.race([stop, running.stopped]);
  await running.drain({ graceMs });
  log.info({}, 'worker stopped');
}
