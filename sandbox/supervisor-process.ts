// The program behind `Supervisor`. It outlives its worker just long enough to end that worker's commands.
// It loads neither execa nor zod: every step waits for it to fork, which is quicker the less it has loaded.
import { execFile, spawn, type ExecFileException, type StdioOptions } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { closeSync } from 'node:fs';
import { unlink } from 'node:fs/promises';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import { createInterface } from 'node:readline';
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { describeError } from '../protocol/errors.ts';
import { Secrets } from '../protocol/secrets.ts';
import { monotonicMs } from './lease.ts';
import {
  SECCOMP_FD,
  STATUS_FD,
  type CommandEnd,
  type CommandResult,
  type CommandSpec,
  type FileSpec,
  type Interruption,
  type Report,
  type Request,
} from './messages.ts';
import { Capture, DENIAL_PHRASES, isDenial, takePipe } from './output.ts';
import {
  closeInheritedDescriptors,
  killTree,
  markedTree,
  MARKER,
  namespaceTree,
  stopTree,
  type ProcessTree,
} from './processes.ts';
import { receiveProxySocket } from './proxy-socket.ts';
import { AllowList, FilteringProxy } from './proxy.ts';

/** How long a background child may go on writing after the command has exited. */
const DRAIN_MS = 50;
/** How long to wait for the pipe to close after the kill. Only a process that escaped it can use this up. */
const LAST_DRAIN_MS = 250;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const running = new Map<string, Command>();
const guards = new Map<string, Guard>();
const closing = new AbortController();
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
      return running.get(request.id)?.interrupt('stopped');
    case 'execFile':
      return runFile(request.id, request.spec);
    case 'close':
      return close();
  }
}

function start(id: string, spec: CommandSpec, expiresAt: number): void {
  if (closing.signal.aborted) return report({ type: 'ended', id, result: withoutOutput({ type: 'stopped' }) });
  const command = new Command(id, spec, expiresAt);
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
  for (const command of running.values()) command.interrupt('stopped');
  for (const guard of guards.values()) guard.end();
  exitWhenDone();
}

function exitWhenDone(): void {
  if (closing.signal.aborted && running.size + guards.size === 0 && (unsentReports === 0 || !process.connected))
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

/** `setupFailed`: bubblewrap gave up before the command. The exit code is as a shell gives it. */
type Exit = { type: 'exited'; exitCode: number } | { type: 'setupFailed' };

/** One command, from spawn until nothing of it is left. */
class Command {
  readonly result: Promise<CommandResult>;
  interrupt: (why: Interruption) => void = () => {};
  readonly #interrupted = new Promise<{ type: Interruption }>((resolve) => {
    this.interrupt = (type) => resolve({ type });
  });
  readonly #input = new PassThrough();
  #capture: Capture | undefined;
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(id: string, spec: CommandSpec, expiresAt: number) {
    this.renew(expiresAt);
    const timeout = after(spec.timeoutMs, () => this.interrupt('timedOut'));
    this.result = this.#run(id, spec, expiresAt).finally(() => {
      clearTimeout(timeout);
      clearTimeout(this.#leaseTimer);
    });
  }

  renew(expiresAt: number): void {
    clearTimeout(this.#leaseTimer);
    this.#leaseTimer = after(expiresAt - monotonicMs(), () => this.interrupt('leaseLapsed'));
  }

  write(text: string): void {
    this.#input.write(text);
  }

  read(): string | undefined {
    return this.#capture?.take();
  }

  async #run(id: string, spec: CommandSpec, expiresAt: number): Promise<CommandResult> {
    const startedAt = monotonicMs();
    if (expiresAt <= startedAt) return withoutOutput({ type: 'leaseLapsed' });
    const secrets = new Secrets(spec.secrets);
    let child: Spawned;
    try {
      child = await spawnCommand(id, spec);
    } catch (error) {
      return withoutOutput({ type: 'notStarted', cause: secrets.redact(describeError(error)) });
    }
    report({ type: 'spawned', id, pid: child.pid });

    const limits = { maxOutputBytes: spec.maxOutputBytes, watchFor: spec.isSandboxed ? DENIAL_PHRASES : [] };
    const capture = new Capture(limits, secrets, (progress) => report({ type: 'progress', id, progress }));
    this.#capture = capture;
    // A command may close its input at any time.
    if (spec.takesInput && child.input) this.#input.pipe(child.input).on('error', () => {});
    child.output.on('data', (bytes: Buffer) => capture.write(bytes));
    const drained = new Promise((resolve) => child.output.once('end', resolve).on('error', resolve));

    const end = await Promise.race([child.exit, this.#interrupted]);
    const wallMs = monotonicMs() - startedAt;
    if (end.type === 'exited' || end.type === 'setupFailed') {
      await atMost(DRAIN_MS, drained);
      await killTree(await child.tree);
    } else {
      await stopTree(await child.tree);
    }
    child.proxy?.close();
    await Promise.allSettled((spec.removeOnExit ?? []).map((file) => unlink(file)));
    await atMost(LAST_DRAIN_MS, drained);
    child.output.destroy();

    const { output, sawPhrase } = capture.finish();
    const result = { output, blocks: child.proxy?.blocks, wallMs };
    if (end.type === 'setupFailed') return { ...result, end: { type: 'notStarted', cause: output.trim() } };
    if (end.type !== 'exited') return { ...result, end };
    return { ...result, end: { ...end, looksDenied: spec.isSandboxed === true && isDenial(end.exitCode, sawPhrase) } };
  }
}

interface Spawned {
  pid: number;
  input: Writable | null;
  /** stdout and stderr share one pipe, which keeps their order. */
  output: Readable;
  tree: Promise<ProcessTree>;
  /** To be closed when the command is over. */
  proxy?: FilteringProxy;
  exit: Promise<Exit>;
}

/** Starts a command in a session of its own. Rejects, with nothing executed, if it cannot. */
async function spawnCommand(id: string, spec: CommandSpec): Promise<Spawned> {
  const { argv, cwd, env, stdin, takesInput, bubblewrap } = spec;
  const proxy = bubblewrap?.allowHosts.length ? new FilteringProxy(new AllowList(bubblewrap.allowHosts)) : undefined;
  const { readFd, writeFd } = takePipe();
  const output = new Socket({ fd: readFd, writable: false });
  const stdio: StdioOptions = [takesInput || stdin !== undefined ? 'pipe' : 'ignore', writeFd, writeFd];
  // SECCOMP_FD and STATUS_FD, and then the channel for the proxy's socket.
  if (bubblewrap) stdio.push('pipe', 'pipe');
  if (proxy) stdio.push('ipc');
  try {
    const child = spawn(argv[0], argv.slice(1), { cwd, env: { ...env, [MARKER]: id }, stdio, detached: true });
    const { pid } = child;
    if (pid === undefined) throw (await once(child, 'error'))[0];
    child.on('error', () => {});
    feed(child.stdio[SECCOMP_FD] as Writable | undefined, bubblewrap?.seccomp);
    if (!takesInput) feed(child.stdin, stdin);
    if (proxy) receiveProxySocket(child, (socket) => proxy.serve(socket));

    const status = bubblewrap && readBubblewrapStatus(child.stdio[STATUS_FD] as Readable);
    const tree = Promise.resolve(status?.init).then((init) => (init ? namespaceTree(init) : markedTree(id, pid)));
    const neverRan = async () => proxy?.isServing === false || (status && !(await status.commandRan));
    // Not `close`: that also waits for streams, which a background child can hold open.
    const exit = new Promise<number>((resolve) => {
      child.once('exit', (code, signal) => resolve(signal ? 128 + constants.signals[signal] : Number(code)));
    }).then(async (exitCode): Promise<Exit> =>
      exitCode === 1 && (await neverRan()) ? { type: 'setupFailed' } : { type: 'exited', exitCode },
    );
    return { pid, input: child.stdin, output, tree, proxy, exit };
  } catch (error) {
    output.destroy();
    throw error;
  } finally {
    closeSync(writeFd);
  }
}

/** Reads the lines that bubblewrap writes to its `--json-status-fd`. */
function readBubblewrapStatus(stream: Readable) {
  const lines = createInterface({ input: stream });
  const first = (field: string) =>
    new Promise<number | undefined>((resolve) => {
      // Not JSON.parse: a killed bubblewrap leaves half a line.
      const pattern = new RegExp(`"${field}": *(\\d+)`);
      lines.on('line', (line) => {
        const value = pattern.exec(line)?.[1];
        if (value !== undefined) resolve(Number(value));
      });
      lines.on('close', () => resolve(undefined)).on('error', () => resolve(undefined));
    });
  return {
    /** The host's id for the sandbox's first process; undefined if bubblewrap ended without making one. */
    init: first('child-pid'),
    /** Settles when bubblewrap ends. It reports an exit code only for a command that it really executed. */
    commandRan: first('exit-code').then((code) => code !== undefined),
  };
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
    feed(execFile(file, args, { ...options, encoding: 'buffer' }, answer).stdin, input);
  } catch (error) {
    answer(error as ExecFileException, Buffer.alloc(0), Buffer.alloc(0));
  }
}

/** A program may exit without reading. */
function feed(stream: Writable | null | undefined, content: string | Uint8Array | undefined): void {
  stream?.on('error', () => {}).end(content);
}

const withoutOutput = (end: CommandEnd): CommandResult => ({ end, output: '', wallMs: 0 });

const after = (ms: number, action: () => void) => setTimeout(action, Math.max(0, Math.min(ms, LONGEST_TIMER_MS)));

async function atMost(ms: number, event: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  // One more round of I/O after the timer, so that a busy machine loses nothing that is already in the pipe.
  await Promise.race([event, new Promise((resolve) => (timer = after(ms, () => setImmediate(resolve))))]);
  clearTimeout(timer);
}

main();
