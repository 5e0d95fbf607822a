// The program behind `launch`. It imports nothing but Node, so that it stays cheap to start and to fork.
import { execFile, type ExecFileException } from 'node:child_process';
import { setMaxListeners } from 'node:events';
import type { Answer, Request } from './launcher.ts';

const stop = new AbortController();
setMaxListeners(0, stop.signal);

function run({ id, file, args, cwd, env, input, timeoutMs, maxBytes }: Request): void {
  const answer = (error: ExecFileException | null, stdout: Buffer, stderr: Buffer) => {
    const isCut = String(error?.code) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' && stdout.length >= maxBytes;
    const failure = error && {
      message: stderr.subarray(-1000).toString().trimEnd() || error.message,
      exitCode: typeof error.code === 'number' ? error.code : undefined,
      timedOut: error.killed === true,
    };
    process.send?.({ id, stdout, failure: isCut ? null : failure } satisfies Answer, () => {});
  };
  const options = { cwd, env, timeout: timeoutMs, maxBuffer: maxBytes, signal: stop.signal };
  try {
    const child = execFile(file, args, { ...options, encoding: 'buffer' }, answer);
    // A program may exit without reading its input.
    child.stdin?.on('error', () => {}).end(input);
  } catch (error) {
    answer(error as ExecFileException, Buffer.alloc(0), Buffer.alloc(0));
  }
}

for (const event of ['disconnect', 'SIGTERM']) process.on(event, () => (stop.abort(), process.exit()));
process.on('message', run);
