// The program behind `Supervisor`. It outlives its worker just long enough to end that worker's commands.
// It loads neither execa nor zod: every step waits for it to fork, which is quicker the less it has loaded.
import { execFile, type ExecFileException } from 'node:child_process';
import { setMaxListeners } from 'node:events';
import { describeError } from '../protocol/errors.ts';
import { Secrets } from '../protocol/secrets.ts';
import { Command, withoutOutput } from './command.ts';
import { spawnOnHost } from './host-runner.ts';
import { after, monotonicMs } from './lease.ts';
import type { CommandSpec, FileSpec, Interruption, Question, Report, Request, SandboxSpec } from './messages.ts';
import { closeInheritedDescriptors, markedTree, stopTree } from './processes.ts';
import { TurnSandbox } from './turn-sandbox.ts';

const STOPPED: Interruption = { type: 'stopped' };

const sandboxes = new Map<string, TurnSandbox>();
const running = new Map<string, Command>();
const guards = new Map<string, Guard>();
const closing = new AbortController();
const hostLease: { expiresAt: number; timer?: NodeJS.Timeout } = { expiresAt: Infinity };
let unsentReports = 0;

function main(): void {
  setMaxListeners(0, closing.signal);
  closeInheritedDescriptors();
  // The worker may have died while this file was loading.
  if (!process.connected) close();
  for (const event of ['disconnect', 'SIGTERM', 'SIGINT', 'SIGHUP']) process.on(event, close);
  process.on('message', handle);
}

function handle(request: Request): void {
  switch (request.type) {
    case 'open':
      return open(request.id, request.spec);
    case 'stopSandbox':
      return sandboxes.get(request.id)?.stop(request.why);
    case 'renewSandboxes':
      return renewSandboxes(request.expiresAt);
    case 'ask':
      return void reply(request.id, sandboxes.get(request.sandboxId), request.question);
    case 'start':
      return start(request.id, request.spec, request.expiresAt);
    case 'guard':
      return void guards.set(request.id, new Guard(request.id, request.pid, request.expiresAt));
    case 'renew':
      return (running.get(request.id) ?? guards.get(request.id))?.renew(request.expiresAt);
    case 'write':
      return running.get(request.id)?.write(request.text);
    case 'read':
      return report({ type: 'output', id: request.id, output: running.get(request.id)?.read() ?? '' });
    case 'stop':
      guards.get(request.id)?.end();
      return running.get(request.id)?.interrupt(STOPPED);
    case 'execFile':
      return runFile(request.id, request.spec);
    case 'close':
      return close();
  }
}

function open(id: string, spec: SandboxSpec): void {
  const end = (why: Interruption) => {
    sandboxes.delete(id);
    report({ type: 'sandboxEnded', id, why });
  };
  if (closing.signal.aborted) return end(STOPPED);
  if (hostLease.expiresAt <= monotonicMs()) return end({ type: 'leaseLapsed' });
  try {
    const sandbox = new TurnSandbox(id, spec, report);
    sandboxes.set(id, sandbox);
    void sandbox.ended.then(end);
  } catch (error) {
    end({ type: 'killed', reason: describeError(error) });
  }
}

function renewSandboxes(expiresAt: number): void {
  clearTimeout(hostLease.timer);
  hostLease.expiresAt = expiresAt;
  hostLease.timer = after(expiresAt - monotonicMs(), () => {
    for (const sandbox of sandboxes.values()) sandbox.stop({ type: 'leaseLapsed' });
  });
}

async function reply(id: string, sandbox: TurnSandbox | undefined, question: Question): Promise<void> {
  const isYes = question.type === 'cover' ? await sandbox?.cover(question.paths) : sandbox?.hasProcesses;
  report({ type: 'answer', id, isYes: isYes === true });
}

function startAlone(id: string, spec: CommandSpec, expiresAt: number): Command {
  const spawn = () => spawnOnHost(id, spec, (pid) => report({ type: 'spawned', id, pid }));
  const venue = { secrets: new Secrets(spec.secrets), spawn };
  return new Command(spec, venue, expiresAt, (progress) => report({ type: 'progress', id, progress }));
}

function start(id: string, spec: CommandSpec, expiresAt: number): void {
  if (closing.signal.aborted) return report({ type: 'ended', id, result: withoutOutput(STOPPED) });
  const sandbox = sandboxes.get(spec.sandboxId ?? '');
  if (spec.sandboxId && (!sandbox || sandbox.stoppedFor)) {
    const cause = 'its sandbox had just been stopped. Try again.';
    return report({ type: 'ended', id, result: withoutOutput({ type: 'notStarted', cause }) });
  }
  const command = sandbox?.start(id, spec, expiresAt) ?? startAlone(id, spec, expiresAt);
  running.set(id, command);
  // A rejection is a bug. It ends this process, and the worker then kills what is left.
  void command.result.then((result) => {
    running.delete(id);
    report({ type: 'ended', id, result });
  });
}

function report(message: Report): void {
  unsentReports++;
  // The callback also takes the error of writing to a dead worker.
  process.send?.(message, () => {
    unsentReports--;
    exitWhenDone();
  });
}

function close(): void {
  closing.abort();
  for (const command of running.values()) command.interrupt(STOPPED);
  for (const sandbox of sandboxes.values()) sandbox.stop(STOPPED);
  for (const guard of guards.values()) guard.end();
  exitWhenDone();
}

function exitWhenDone(): void {
  if (
    closing.signal.aborted &&
    running.size + guards.size + sandboxes.size === 0 &&
    (unsentReports === 0 || !process.connected)
  )
    process.exit(0);
}

/** Ends the processes of a program that the worker talks to itself, when the worker cannot. */
class Guard {
  end: () => void = () => {};
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(id: string, pid: number, expiresAt: number) {
    this.renew(expiresAt);
    void new Promise<void>((resolve) => (this.end = resolve)).then(async () => {
      await stopTree(markedTree(id, pid));
      clearTimeout(this.#leaseTimer);
      guards.delete(id);
      report({ type: 'guardEnded', id });
    });
  }

  renew(expiresAt: number): void {
    clearTimeout(this.#leaseTimer);
    this.#leaseTimer = after(expiresAt - monotonicMs(), () => this.end());
  }
}

function runFile(id: string, { file, args, cwd, env, input, timeoutMs, maxBytes }: FileSpec): void {
  const answer = (error: ExecFileException | null, stdout: Buffer, stderr: Buffer) => {
    const isCut = String(error?.code) === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' && stdout.length >= maxBytes;
    const failure = error && {
      message: stderr.subarray(-1000).toString().trimEnd() || error.message,
      exitCode: typeof error.code === 'number' ? error.code : undefined,
      timedOut: error.killed === true,
    };
    report({ type: 'fileEnded', id, result: { stdout, failure: isCut ? null : failure } });
  };
  const options = { cwd, env, timeout: timeoutMs, maxBuffer: maxBytes, signal: closing.signal };
  try {
    // A program may exit without reading.
    execFile(file, args, { ...options, encoding: 'buffer' }, answer)
      .stdin?.on('error', () => {})
      .end(input);
  } catch (error) {
    answer(error as ExecFileException, Buffer.alloc(0), Buffer.alloc(0));
  }
}

main();
