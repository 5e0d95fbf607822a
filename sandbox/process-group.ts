import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { signalProcess } from './processes.ts';

interface GroupOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal;
  /** The longest it may run. */
  limitMs?: number;
  /** The longest it may print nothing. */
  silenceMs?: number;
}

export interface GroupResult {
  ok: boolean;
  exitCode: number | null;
  timedOut: boolean;
  stdout: string;
  /** Its end. */
  stderr: string;
}

/** The worker holds the other end of stdin, so the group dies with it, even by SIGKILL. */
const WATCHED = 'exec 3<&0 </dev/null; { read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 & exec "$@" 3<&-';
const MAX_STDOUT = 1024 * 1024;
const MAX_STDERR = 64 * 1024;
/** A daemon that left the group, such as ssh's shared connection, may keep the pipes open. */
const DRAIN_MS = 2000;

/** Runs a program with no terminal to prompt on, and ends all that it started. Throws the reason of an abort. */
export async function runGroup(command: string[], options: GroupOptions): Promise<GroupResult> {
  const { cwd, env, signal, limitMs, silenceMs } = options;
  signal.throwIfAborted();
  const child = spawn('/bin/sh', ['-c', WATCHED, 'sh', ...command], { cwd, env, detached: true });
  const result = { timedOut: false, stdout: '', stderr: '' };
  const kill = () => child.pid && signalProcess(-child.pid, 'SIGKILL');
  const expire = () => {
    result.timedOut = true;
    kill();
  };
  const [limit, silence] = [limitMs, silenceMs].map((ms) => (ms ? setTimeout(expire, ms) : undefined));
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    silence?.refresh();
    if (result.stdout.length < MAX_STDOUT) result.stdout += text;
  });
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    silence?.refresh();
    result.stderr = (result.stderr + text).slice(-MAX_STDERR);
  });
  const closed = new Promise((resolve) => child.once('close', resolve));
  signal.addEventListener('abort', kill);
  try {
    await once(child, 'exit');
    kill();
  } finally {
    signal.removeEventListener('abort', kill);
    for (const timer of [limit, silence]) clearTimeout(timer);
  }
  await Promise.race([closed, sleep(DRAIN_MS, undefined, { ref: false })]);
  for (const pipe of child.stdio) pipe?.destroy();
  signal.throwIfAborted();
  return { ...result, ok: child.exitCode === 0, exitCode: child.exitCode };
}
