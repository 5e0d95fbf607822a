import { resolve } from 'node:path';
import { formatDuration } from '../protocol/duration.ts';
import { describeError } from '../protocol/errors.ts';
import { BYTES_PER_TOKEN, commandText, shellQuoted } from '../protocol/text.ts';
import {
  DENIAL_PHRASES,
  isDenial,
  type CommandResult,
  type Launch,
  type Lease,
  type Progress,
  type RunningCommand,
  type Sandbox,
  type SandboxPolicy,
  type Supervisor,
} from '../sandbox/index.ts';
import type { ToolResult } from './tool.ts';

export const DEFAULT_TIMEOUT_MS = 600_000;
export const DEFAULT_OUTPUT_TOKENS = 10_000;
const TIMEOUT_EXIT_CODE = 124;
/** Linux refuses a single argument of this size. */
const ARGUMENT_LIMIT_BYTES = 128 * 1024;

export interface ShellDeps {
  supervisor: Supervisor;
  sandbox: Sandbox;
}

export interface ShellCommand {
  cmd: string;
  /** Relative to the workspace. */
  workdir?: string;
  timeoutMs?: number;
  maxOutputTokens?: number;
  tty?: boolean;
}

/** A `ToolContext` is one. */
export interface ShellContext {
  sandbox: SandboxPolicy;
  signal?: AbortSignal;
  lease?: Lease;
  progress?(output: Progress): void;
}

export interface StartedShell {
  running: RunningCommand;
  describe(result: CommandResult): ToolResult;
}

/** Runs shell text under a policy, and waits until all that it started is gone. Throws only if the end is unknown. */
export async function runShell(deps: ShellDeps, command: ShellCommand, context: ShellContext): Promise<ToolResult> {
  const shell = await startShell(deps, command, context);
  if ('outcome' in shell) return shell;
  const stop = () => shell.running.stop();
  if (context.signal?.aborted) stop();
  context.signal?.addEventListener('abort', stop);
  return shell.describe(await shell.running.result.finally(() => context.signal?.removeEventListener('abort', stop)));
}

/** Starts shell text under a policy, or says why it did not. */
export async function startShell(
  deps: ShellDeps,
  command: ShellCommand,
  context: ShellContext,
): Promise<StartedShell | ToolResult> {
  const { cmd, workdir = '.', timeoutMs = DEFAULT_TIMEOUT_MS, maxOutputTokens = DEFAULT_OUTPUT_TOKENS, tty } = command;
  const { sandbox: policy, signal, lease } = context;
  if (`${cmd}${workdir}`.includes('\0')) return notStarted('a command and its folder cannot hold a NUL character');

  const stdin = tty || Buffer.byteLength(cmd) < ARGUMENT_LIMIT_BYTES ? undefined : cmd;
  const argv: Launch['argv'] = tty
    ? inTerminal(cmd)
    : ['bash', '-c', '--', stdin === undefined ? cmd : 'eval -- "$(cat)" < /dev/null'];
  let launch: Launch;
  try {
    launch = await deps.sandbox.prepare(policy, argv, resolve(policy.workspace, workdir), deps.supervisor.secrets);
  } catch (error) {
    return notStarted(describeError(error));
  }
  if (signal?.aborted) return { outcome: 'aborted', text: 'The command was stopped before it started.' };

  const sandboxed = policy.mode !== 'danger-full-access';
  const limits = { timeoutMs, maxOutputBytes: maxOutputTokens * BYTES_PER_TOKEN };
  const running = deps.supervisor.start(
    { ...launch, ...limits, stdin, takesInput: tty, watchFor: sandboxed ? DENIAL_PHRASES : [] },
    { lease, onProgress: (progress) => context.progress?.(progress) },
  );
  return { running, describe: (result) => describe(result, sandboxed, timeoutMs) };
}

const notStarted = (cause: string): ToolResult => ({
  outcome: 'rejected',
  text: `The command did not start: ${cause}`,
});

function describe(
  { end, output, sawPhrase, blocks = [], wallMs }: CommandResult,
  sandboxed: boolean,
  timeoutMs: number,
): ToolResult {
  const blocked = blocks.map(({ reason }) => `The network policy blocked a request: ${reason}.`);
  const text = (...status: string[]) => commandText(wallMs, [...status, ...blocked], output);
  const exited = (outcome: ToolResult['outcome'], exitCode: number, ...notes: string[]) => ({
    outcome,
    exitCode,
    text: text(`Process exited with code ${exitCode}`, ...notes),
  });
  switch (end.kind) {
    case 'notStarted':
      return notStarted(end.cause);
    case 'timedOut':
      return exited('timedOut', TIMEOUT_EXIT_CODE, `It timed out after ${formatDuration(timeoutMs)} and was killed.`);
    case 'stopped':
      return { outcome: 'aborted', text: text('Process was stopped before it finished') };
    case 'leaseLapsed':
      return { outcome: 'aborted', text: text('Process was stopped because its worker no longer responded') };
    case 'exited':
      if (end.exitCode !== 0 && blocks.length > 0) {
        return { ...exited('denied', end.exitCode), blockedHosts: blocks.map(({ missing }) => missing) };
      }
      return isDenial({ sandboxed, exitCode: end.exitCode, sawPhrase })
        ? exited('denied', end.exitCode, 'The sandbox may have denied something that it tried.')
        : exited(end.exitCode === 0 ? 'completed' : 'failed', end.exitCode);
  }
}

/**
 * Runs shell text on a terminal of its own. `script` makes that inside the sandbox, so it can be the command's
 * controlling terminal, which Ctrl-C and /dev/tty need, and no terminal of the host is ever handed in.
 */
export function inTerminal(cmd: string): Launch['argv'] {
  const sized = `stty rows 40 cols 160; exec bash -c -- ${shellQuoted(cmd)}`;
  return process.platform === 'darwin'
    ? ['script', '-q', '/dev/null', 'sh', '-c', sized]
    : ['env', 'SHELL=/bin/sh', 'script', '--quiet', '--return', '--flush', '--command', sized, '/dev/null'];
}
