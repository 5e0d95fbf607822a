import { resolve } from 'node:path';
import { formatDuration } from '../protocol/duration.ts';
import { BYTES_PER_TOKEN, commandText, shellQuoted } from '../protocol/text.ts';
import {
  denialOf,
  startFolderOf,
  withoutJvmNotice,
  type Argv,
  type CommandResult,
  type Lease,
  type Progress,
  type RunningCommand,
  type Sandbox,
  type SandboxPolicy,
} from '../sandbox/index.ts';
import type { ToolResult } from './tool.ts';

export const DEFAULT_TIMEOUT_MS = 600_000;
export const DEFAULT_OUTPUT_TOKENS = 10_000;
const TIMEOUT_EXIT_CODE = 124;
const KILLED_EXIT_CODE = 137;
/** How a command learns of the kernel's cap on the size of a file. */
const SIGXFSZ_EXIT_CODE = 153;
const FILE_TOO_LARGE = /File size limit exceeded|: File too large|\bEFBIG\b/;
const PAST_DISK_LIMIT = "A file would have grown past the turn's disk limit (sandbox.disk).";
/** Linux refuses a single argument of this size. */
const ARGUMENT_LIMIT_BYTES = 128 * 1024;

export interface ShellCommand {
  cmd: string;
  /** Relative to the folder in which the turn starts. */
  workdir?: string;
  timeoutMs?: number;
  maxOutputTokens?: number;
  tty?: boolean;
  /** The model may never read its result. */
  isInternal?: boolean;
}

/** A `ToolContext` is one. */
interface ShellContext {
  sandbox: SandboxPolicy;
  signal?: AbortSignal;
  lease?: Lease;
  progress?(output: Progress): void;
}

export interface RunningShell {
  type: 'running';
  command: RunningCommand;
  describe(result: CommandResult): ToolResult;
  /** Puts what has become of the sandbox since the last result in front of this one. */
  withNotices(result: ToolResult): ToolResult;
}

/** Runs shell text under a policy, and waits for its exit. Throws only if the end is unknown. */
export async function runShell(sandbox: Sandbox, command: ShellCommand, context: ShellContext): Promise<ToolResult> {
  const shell = await startShell(sandbox, command, context);
  if (shell.type === 'notStarted') return shell.result;
  return shell.withNotices(shell.describe(await shell.command.wait(context.signal)));
}

/** Starts shell text under a policy, or says why it did not. */
export async function startShell(
  sandbox: Sandbox,
  {
    cmd,
    workdir = '.',
    timeoutMs = DEFAULT_TIMEOUT_MS,
    maxOutputTokens = DEFAULT_OUTPUT_TOKENS,
    tty,
    isInternal,
  }: ShellCommand,
  context: ShellContext,
): Promise<RunningShell | { type: 'notStarted'; result: ToolResult }> {
  if (`${cmd}${workdir}`.includes('\0')) {
    return { type: 'notStarted', result: notStarted('a command and its folder cannot hold a NUL character') };
  }
  const { sandbox: policy, signal, lease } = context;
  const stdin = tty || Buffer.byteLength(cmd) < ARGUMENT_LIMIT_BYTES ? undefined : cmd;
  const argv: Argv = tty ? inTerminal(cmd) : ['bash', '-c', '--', stdin ? 'eval -- "$(cat)" < /dev/null' : cmd];
  const cwd = resolve(startFolderOf(policy), workdir);
  const started = await sandbox.exec(policy, argv, {
    cwd,
    title: cmd.slice(0, 1000),
    leavesNotices: isInternal,
    stdin,
    takesInput: tty,
    timeoutMs,
    maxOutputBytes: maxOutputTokens * BYTES_PER_TOKEN,
    signal,
    lease,
    onProgress: (progress) => context.progress?.(progress),
  });
  switch (started.type) {
    case 'running':
      return {
        ...started,
        describe: (result) => describe(result, { cmd, cwd, timeoutMs }, policy),
        withNotices: (result) => ({ ...result, text: noticeLine(started.takeNotices()) + result.text }),
      };
    case 'notStarted':
      return { type: 'notStarted', result: notStarted(started.cause) };
    case 'aborted':
      return { type: 'notStarted', result: { outcome: 'aborted', text: 'The command was stopped before it started.' } };
  }
}

/**
 * Runs shell text on a terminal of its own. `script` makes that inside the sandbox, so it can be the command's
 * controlling terminal, which Ctrl-C and /dev/tty need, and no terminal of the host is ever handed in.
 */
export function inTerminal(cmd: string): Argv {
  const sized = `stty rows 40 cols 160; exec bash -c -- ${shellQuoted(cmd)}`;
  return process.platform === 'darwin'
    ? ['script', '-q', '/dev/null', 'sh', '-c', sized]
    : ['env', 'SHELL=/bin/sh', 'script', '--quiet', '--return', '--flush', '--command', sized, '/dev/null'];
}

const noticeLine = (notices: string[]) => (notices.length > 0 ? `Note: ${notices.join(' ')}\n` : '');

const notStarted = (cause: string): ToolResult => ({
  outcome: 'rejected',
  text: `The command did not start: ${cause}`,
});

function describe(
  { end, output, blocks = [], backgroundLog, wallMs }: CommandResult,
  { cmd, cwd, timeoutMs }: { cmd: string; cwd: string; timeoutMs: number },
  policy: SandboxPolicy,
): ToolResult {
  const blocked = blocks.map(({ reason }) => `The network policy blocked a request: ${reason}.`);
  const background = backgroundLog
    ? [`Its background processes go on. What they print from now on is in ${backgroundLog}`]
    : [];
  const text = (...status: string[]) =>
    commandText(wallMs, [...status, ...blocked, ...background], withoutJvmNotice(output));
  const exited = (outcome: ToolResult['outcome'], exitCode: number, ...notes: string[]) => ({
    outcome,
    exitCode,
    text: text(`Process exited with code ${exitCode}`, ...notes),
  });
  switch (end.type) {
    case 'notStarted':
      return notStarted(end.cause);
    case 'timedOut':
      return exited('timedOut', TIMEOUT_EXIT_CODE, `It timed out after ${formatDuration(timeoutMs)} and was killed.`);
    case 'killed':
      return exited('failed', KILLED_EXIT_CODE, `It was killed because ${end.reason}.`);
    case 'stopped':
      return { outcome: 'aborted', text: text('Process was stopped before it finished') };
    case 'leaseLapsed':
      return { outcome: 'aborted', text: text('Process was stopped because its worker no longer responded') };
    case 'exited': {
      const { exitCode, clues } = end;
      if (exitCode === 0) return exited('completed', 0);
      const denial = denialOf({ cmd, cwd, exitCode, output: withoutJvmNotice(output), clues, blocks }, policy);
      if (denial) {
        const blockedHosts = denial.hosts.length > 0 ? denial.hosts : undefined;
        return { ...exited('denied', exitCode, ...denial.notes), blockedHosts };
      }
      return exited(
        'failed',
        exitCode,
        ...(FILE_TOO_LARGE.test(output) || exitCode === SIGXFSZ_EXIT_CODE ? [PAST_DISK_LIMIT] : []),
      );
    }
  }
}
