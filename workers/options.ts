import type { ConfigInput } from '../protocol/config.ts';
import type { CustomTool } from '../protocol/custom-tools.ts';
import type { HookFunctions } from '../protocol/hooks.ts';
import type { Log } from '../protocol/operations.ts';

export interface WorkerOptions {
  /** Where `TEMPORAL_*`, `PAWL_*` and the providers' keys are read. Default: the process's environment. */
  env?: NodeJS.ProcessEnv;
  /** The path of a configuration file, or what one would hold. Default: `PAWL_CONFIG`. */
  config?: string | ConfigInput;
  taskQueue?: string;
  /** Overrides `[worker] max_active_turns`. */
  concurrency?: number;
  /** From `defineTool`. They are offered beside the built-in ones. */
  tools?: CustomTool[];
  /** They run beside the configuration's hooks. */
  hooks?: HookFunctions;
  /** A pino-style logger. Default: JSON lines on stdout. */
  log?: Log;
}

export interface PawlWorker {
  /** The id that turns report as their `host`. */
  readonly hostId: string;
  /** Settles when the worker has stopped, and rejects if it broke. */
  readonly stopped: Promise<void>;
  /** Whether it is taking work, and both Temporal and the store answer. */
  isReady(): Promise<boolean>;
  /** In Prometheus's text format. */
  metrics(): Promise<string>;
  /** Takes no more work, gives running tools time to finish (30 s by default), and stops. */
  drain(options?: { graceMs?: number }): Promise<void>;
}
