// The operator's own programs: credential commands, git on the network, and MCP servers. They run unconfined, each in a
// session of its own, so with no terminal to prompt on, and they die with the worker.
import type { ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { describeError } from '../protocol/errors.ts';
import type { Lease } from './lease.ts';
import { MARKER, signalProcess } from './processes.ts';
import { guardProgram } from './supervisor.ts';

const MAX_STDOUT = 1024 * 1024;
const MAX_STDERR = 64 * 1024;
/** A daemon that left the group, such as ssh's shared connection, may keep the pipes open. */
const DRAIN_MS = 2000;
const CREDENTIAL_LIMIT_MS = 30_000;

export interface ProgramOptions {
  cwd: string;
  /** The whole environment. */
  env: NodeJS.ProcessEnv;
}

interface RunOptions extends ProgramOptions {
  signal?: AbortSignal;
  /** The longest it may run. */
  limitMs?: number;
  /** The longest it may print nothing. */
  silenceMs?: number;
}

export interface ProgramResult {
  ok: boolean;
  exitCode: number | null;
  timedOut: boolean;
  stdout: string;
  /** Its end. */
  stderr: string;
}

/** Runs a program, and then kills its process group. Throws if it cannot start, and the reason of an abort. */
export async function runProgram(argv: string[], options: RunOptions): Promise<ProgramResult> {
  const { signal, limitMs, silenceMs } = options;
  signal?.throwIfAborted();
  const { child, started } = spawnProgram('sh', argv, options, 'ignore');
  const { pid } = child;
  if (pid === undefined) await started();

  const result = { timedOut: false, stdout: '', stderr: '' };
  const kill = () => pid && signalProcess(-pid, 'SIGKILL');
  const expire = () => {
    result.timedOut = true;
    kill();
  };
  const [limit, silence] = [limitMs, silenceMs].map((ms) => (ms ? setTimeout(expire, ms) : undefined));
  child.stdout?.setEncoding('utf8').on('data', (text: string) => {
    silence?.refresh();
    if (result.stdout.length < MAX_STDOUT) result.stdout += text;
  });
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    silence?.refresh();
    result.stderr = (result.stderr + text).slice(-MAX_STDERR);
  });
  const closed = new Promise((resolve) => child.once('close', resolve));
  signal?.addEventListener('abort', kill);
  try {
    await once(child, 'exit');
    kill();
  } finally {
    signal?.removeEventListener('abort', kill);
    for (const timer of [limit, silence]) clearTimeout(timer);
  }
  await Promise.race([closed, sleep(DRAIN_MS, undefined, { ref: false })]);
  for (const pipe of child.stdio) pipe?.destroy();
  signal?.throwIfAborted();
  return { ...result, ok: child.exitCode === 0, exitCode: child.exitCode };
}

/**
 * Runs shell text that prints a key or a password. `problem` completes the sentence "The command ...". It never quotes
 * the output: a failed command may have printed a key that nobody can recognise. Throws only the reason of an abort.
 */
export async function runCredentialCommand(
  command: string,
  options: ProgramOptions & { signal?: AbortSignal },
): Promise<{ stdout: string; problem?: string }> {
  try {
    const limited = { ...options, limitMs: CREDENTIAL_LIMIT_MS };
    const { ok, exitCode, timedOut, stdout } = await runProgram(['/bin/sh', '-c', command], limited);
    if (timedOut) return { stdout, problem: `did not finish in ${CREDENTIAL_LIMIT_MS / 1000} s` };
    return ok ? { stdout } : { stdout, problem: exitCode ? `exited with ${exitCode}` : 'was killed' };
  } catch (error) {
    options.signal?.throwIfAborted();
    return { stdout: '', problem: `could not start in ${options.cwd} (${describeError(error)})` };
  }
}

export interface RunningProgram {
  child: ChildProcess;
  /** Rejects with the system's error if it could not start. */
  started: () => Promise<void>;
  /** Ends all that it started, also outside its process group, and waits until that is gone. */
  stop: () => Promise<void>;
}

/** Starts a program to talk to over its stdin and stdout, for as long as `lease` holds. The shell's own errors begin with `name`. */
export function startProgram(name: string, argv: string[], { cwd, env }: ProgramOptions, lease: Lease): RunningProgram {
  const id = randomUUID();
  const { child, started } = spawnProgram(name, argv, { cwd, env: { ...env, [MARKER]: id } }, 'pipe');
  return { child, started, stop: child.pid === undefined ? async () => {} : guardProgram(id, child.pid, lease) };
}

/** The worker holds the other end of descriptor 3, so the process group dies with it, even by SIGKILL. */
const DIE_WITH_WORKER = '{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 & exec "$@" 3<&-';

function spawnProgram(name: string, argv: string[], { cwd, env }: ProgramOptions, stdin: 'ignore' | 'pipe') {
  const subprocess = execa('/bin/sh', ['-c', DIE_WITH_WORKER, name, ...argv], {
    cwd,
    env,
    extendEnv: false,
    detached: true,
    stdio: [stdin, 'pipe', 'pipe', 'pipe'],
    buffer: false,
    reject: false,
  });
  const started = async () => {
    if (subprocess.pid === undefined) throw (await subprocess).cause;
  };
  return { child: subprocess as ChildProcess, started };
}
