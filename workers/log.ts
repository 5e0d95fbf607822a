import { Runtime, type LogLevel } from '@temporalio/worker';
import { destination as fileDestination, pino, type DestinationStream } from 'pino';
import { describeError, UsageError } from '../protocol/errors.ts';
import type { Log } from '../protocol/operations.ts';
import type { Secrets } from '../protocol/secrets.ts';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];

/** JSON lines, with no key in them. */
export function createLog(secrets: Secrets, destination: DestinationStream, wanted?: string): Log {
  const level = wanted || 'info';
  if (!LEVELS.includes(level)) throw new UsageError(`PAWL_LOG_LEVEL: must be one of ${LEVELS.join(', ')}.`);
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: (line) => secrets.redact(line) },
    },
    destination,
  );
}

/** For a worker whose output belongs to the command that it serves. */
export const createFileLog = (secrets: Secrets, file: string): Log =>
  // A full disk must not end the turn. The lines are kept, and written with the next one that fits.
  createLog(
    secrets,
    fileDestination({ dest: file, mkdir: true, mode: 0o600, sync: true }).on('error', () => {}),
    'warn',
  );

/** Sends the SDK's own log to pawl's, and leaves the process's signals to pawl. Once per process. */
export function installTemporalRuntime(log: Log): void {
  const write = (
    level: LogLevel,
    message: string,
    { error, taskToken: _, ...fields }: Record<string, unknown> = {},
  ) => {
    // Two of the three pollers have only activities, by design.
    if (message.startsWith('No workflows registered')) return;
    const method = level === 'ERROR' ? 'error' : level === 'WARN' ? 'warn' : 'debug';
    log[method]({ ...fields, ...(error !== undefined && { error: describeError(error) }) }, message);
  };
  const at = (level: LogLevel) => (message: string, fields?: Record<string, unknown>) => write(level, message, fields);
  Runtime.install({
    logger: {
      log: write,
      trace: at('TRACE'),
      debug: at('DEBUG'),
      info: at('INFO'),
      warn: at('WARN'),
      error: at('ERROR'),
    },
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
  });
}
