import { resolve } from 'node:path';
import { commandText } from '../../protocol/command-text.ts';
import { formatDuration } from '../../protocol/duration.ts';
import { describeError } from '../../protocol/errors.ts';
import { BYTES_PER_TOKEN } from '../../protocol/text.ts';
import type { Lease } from '../lease.ts';
import { DENIAL_PHRASES, isDenial } from '../sandbox/denial.ts';
import type { SandboxPolicy } from '../sandbox/policy.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { ToolResult } from '../tools/tool.ts';
import type { CommandResult, Launch, Progress } from './spec.ts';
import type { RunningCommand, Supervisor } from './supervisor.ts';
import { inTerminal } from './terminal.ts';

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
