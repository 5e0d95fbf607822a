import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import type { Supervisor } from '../commands/supervisor.ts';
import type { Lease } from '../lease.ts';

const STDOUT_BYTES = 8 * 1024 * 1024;
const STDERR_BYTES = 64 * 1024;
const BLOCK_EXIT_CODE = 2;

export interface HookPlace {
  supervisor: Supervisor;
  folder: string;
  env: NodeJS.ProcessEnv;
}

export interface HookRun {
  signal: AbortSignal;
  lease: Lease;
}

/** Runs a hook's command outside the sandbox, and returns its answer. Throws if it gave none. */
export async function runCommandHook(
  command: string,
  input: object,
  timeoutMs: number,
  place: HookPlace,
  { signal, lease }: HookRun,
): Promise<unknown> {
  const { supervisor, folder: cwd } = place;
  const holdsNoKey = (entry: [string, string | undefined]): entry is [string, string] =>
    entry[1] !== undefined && supervisor.secrets.redact(entry[1]) === entry[1];
  const scratch = await mkdtemp(path.join(tmpdir(), 'pawl-hook-'));
  try {
    signal.throwIfAborted();
    // The supervisor has one pipe for a command's output, so stderr goes to a file.
    const stderrFile = path.join(scratch, 'stderr');
    const argv: [string, ...string[]] = ['/bin/sh', '-c', 'exec /bin/sh -c "$1" 2>"$2"', 'hook', command, stderrFile];
    const env = Object.fromEntries(Object.entries(place.env).filter(holdsNoKey));
    const running = supervisor.start(
      { argv, cwd, env, stdin: `${supervisor.secrets.stringify(input)}\n`, timeoutMs, maxOutputBytes: STDOUT_BYTES },
      { lease },
    );
    const stop = () => running.stop();
    signal.addEventListener('abort', stop);
    const { end, output } = await running.result.finally(() => signal.removeEventListener('abort', stop));
    if (end.kind !== 'exited')
      throw new Error(
        end.kind === 'timedOut' ? 'it timed out' : end.kind === 'notStarted' ? end.cause : 'it was stopped',
      );

    const stderr = (await text(createReadStream(stderrFile, { end: STDERR_BYTES }))).trim();
    if (end.exitCode === BLOCK_EXIT_CODE) return { decision: 'block', reason: stderr };
    if (end.exitCode !== 0) throw new Error(`it exited with code ${end.exitCode}. ${stderr}`);
    return output.trimStart().startsWith('{') ? JSON.parse(output.trim()) : undefined;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
