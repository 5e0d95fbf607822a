// One command in the supervisor process, from its start to its result.
import { unlink } from 'node:fs/promises';
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { describeError } from '../protocol/errors.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { BackgroundLog } from './background-log.ts';
import { after, monotonicMs } from './lease.ts';
import type { CommandEnd, CommandResult, CommandSpec, Interruption, Progress } from './messages.ts';
import { Capture } from './output.ts';
import { killTree, stopTree, type CommandProcess, type ProcessTree } from './processes.ts';
import type { Block } from './proxy.ts';

/** How long a background child's output still counts as the command's. */
const DRAIN_MS = 50;
/** How long to wait for the pipe to close after the kill. Only a process that escaped it can use this up. */
const LAST_DRAIN_MS = 250;

export interface Spawned {
  input: Writable | null;
  /** stdout and stderr share one pipe, which keeps their order. */
  output: Readable;
  tree: ProcessTree;
  /** The exit code is as a shell gives it. */
  exit: Promise<{ type: 'exited'; exitCode: number }>;
}

/** What starts and finds a sandbox's processes. Commands are numbered from 1. */
export interface Runner {
  /** Rejects if it could not start. */
  readonly ready: Promise<void>;
  /** Settles, with the cause, if it ends by itself. */
  readonly died: Promise<string>;
  /** The path at which commands see the sandbox's folder. */
  readonly shownFolder: string;
  /** All that commands have started. */
  readonly tree: ProcessTree;
  spawn(number: number, spec: CommandSpec, onSpawn: (pid: number) => void): Promise<Spawned>;
  processes(): CommandProcess[];
  treeOf(number: number): ProcessTree;
  cover?(paths: string[]): Promise<boolean>;
  close(): Promise<void>;
}

/** Where a command runs. */
interface Venue {
  secrets: Secrets;
  /** Rejects, with nothing executed, if it cannot. */
  spawn(): Promise<Spawned>;
  /** Called at its exit, and may still interrupt it. */
  settle?: () => Promise<void>;
  /** Takes the output of what the command leaves running. Without it, that is killed. */
  openLog?: () => BackgroundLog;
  /** Called once, at the command's end. */
  takeBlocks?: () => Block[] | undefined;
}

export class Command {
  readonly result: Promise<CommandResult>;
  /** Kills all that the command has started, unless it has already exited. */
  interrupt: (why: Interruption) => void = () => {};
  readonly #interrupted = new Promise<Interruption>((resolve) => (this.interrupt = resolve));
  readonly #input = new PassThrough();
  #capture: Capture | undefined;
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(spec: CommandSpec, venue: Venue, expiresAt: number, onProgress: (progress: Progress) => void) {
    this.renew(expiresAt);
    const timeout = after(spec.timeoutMs, () => this.interrupt({ type: 'timedOut' }));
    const isLate = expiresAt <= monotonicMs();
    const running = isLate
      ? Promise.resolve(withoutOutput({ type: 'leaseLapsed' }))
      : this.#run(spec, venue, onProgress);
    this.result = running.finally(() => {
      clearTimeout(timeout);
      clearTimeout(this.#leaseTimer);
    });
  }

  renew(expiresAt: number): void {
    clearTimeout(this.#leaseTimer);
    this.#leaseTimer = after(expiresAt - monotonicMs(), () => this.interrupt({ type: 'leaseLapsed' }));
  }

  write(text: string): void {
    this.#input.write(text);
  }

  read(): string | undefined {
    return this.#capture?.take();
  }

  async #run(spec: CommandSpec, venue: Venue, onProgress: (progress: Progress) => void): Promise<CommandResult> {
    const startedAt = monotonicMs();
    let child: Spawned;
    try {
      child = await venue.spawn();
    } catch (error) {
      return withoutOutput({ type: 'notStarted', cause: venue.secrets.redact(describeError(error)) });
    }

    const limits = { maxOutputBytes: spec.maxOutputBytes, picksClues: spec.isSandboxed };
    const capture = (this.#capture = new Capture(limits, venue.secrets, onProgress));
    // A command may close its input at any time.
    if (child.input) this.#input.pipe(child.input).on('error', () => {});
    if (!spec.takesInput) this.#input.end(spec.stdin);
    child.output.on('data', (bytes: Buffer) => capture.write(bytes));
    const drained = new Promise((resolve) => child.output.once('end', resolve).on('error', resolve));

    const end = await Promise.race([
      this.#interrupted,
      child.exit.then(async (exit) => (await venue.settle?.(), exit)),
    ]);
    const wallMs = monotonicMs() - startedAt;
    const hasExited = end.type === 'exited';
    const leavesRunning = hasExited && venue.openLog !== undefined;
    if (hasExited) await atMost(DRAIN_MS, drained);
    if (!leavesRunning) await (hasExited ? killTree : stopTree)(child.tree);
    await removeAll(spec.removeOnExit);
    if (!leavesRunning) await atMost(LAST_DRAIN_MS, drained);
    child.input?.destroy();

    const log = leavesRunning && child.output.readable ? venue.openLog?.() : undefined;
    if (log) log.follow(child.output);
    else child.output.destroy();
    const { output, clues } = capture.finish(log && ((text) => log.append(text)));
    const result = { output, blocks: venue.takeBlocks?.(), backgroundLog: log?.shownPath, wallMs };
    if (end.type !== 'exited') return { ...result, end };
    return { ...result, end: { ...end, clues } };
  }
}

export const withoutOutput = (end: CommandEnd): CommandResult => ({ end, output: '', wallMs: 0 });

export const removeAll = (files: Iterable<string> = []): Promise<unknown> =>
  Promise.allSettled(Array.from(files, (file) => unlink(file)));

async function atMost(ms: number, event: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  // One more round of I/O after the timer, so that a busy machine loses nothing that is already in the pipe.
  await Promise.race([event, new Promise((resolve) => (timer = after(ms, () => setImmediate(resolve))))]);
  clearTimeout(timer);
}
