import { unlink } from 'node:fs/promises';
import { PassThrough } from 'node:stream';
import { describeError } from '../protocol/errors.ts';
import { Secrets } from '../protocol/secrets.ts';
import { Capture } from './capture.ts';
import { monotonicMs } from './lease.ts';
import type { Report, StartRequest } from './messages.ts';
import { type Spawned, spawnCommand } from './spawn.ts';
import { type CommandEnd, type CommandResult, type Interruption, withoutOutput } from './spec.ts';
import { killTree, stopTree } from './tree.ts';

/** How long a background child may go on writing after the command has exited. */
const DRAIN_MS = 50;
/** How long to wait for the pipe to close after the kill. Only a process that escaped it can use this up. */
const LAST_DRAIN_MS = 250;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One command, from spawn until nothing of it is left. Lives in the supervisor process. */
export class Execution {
  readonly result: Promise<CommandResult>;
  interrupt: (why: Interruption) => void = () => {};
  readonly #interrupted = new Promise<Interruption>((resolve) => (this.interrupt = resolve));
  readonly #input = new PassThrough();
  #capture: Capture | undefined;
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(request: StartRequest, report: (message: Report) => void) {
    this.renew(request.expiresAt);
    const timeout = after(request.spec.timeoutMs, () => this.interrupt('timedOut'));
    this.result = this.#run(request, report).finally(() => {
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

  async #run({ id, spec, secrets: values, expiresAt }: StartRequest, report: (message: Report) => void) {
    const startedAt = monotonicMs();
    if (expiresAt <= startedAt) return withoutOutput({ kind: 'leaseLapsed' });
    const secrets = new Secrets(values);
    let command: Spawned;
    try {
      command = await spawnCommand(id, spec);
    } catch (error) {
      return withoutOutput({ kind: 'notStarted', cause: secrets.redact(describeError(error)) });
    }
    report({ type: 'spawned', id, pid: command.pid });

    const capture = new Capture(spec, secrets, (progress) => report({ type: 'progress', id, progress }));
    this.#capture = capture;
    // A command may close its input at any time.
    if (spec.takesInput && command.input) this.#input.pipe(command.input).on('error', () => {});
    command.output.on('data', (bytes: Buffer) => capture.write(bytes));
    const drained = new Promise((resolve) => command.output.once('end', resolve).on('error', resolve));

    const ending = await Promise.race([command.exit, this.#interrupted]);
    const wallMs = monotonicMs() - startedAt;
    if (typeof ending === 'number' || ending === 'setupFailed') {
      await atMost(DRAIN_MS, drained);
      await killTree(await command.tree);
    } else {
      await stopTree(await command.tree);
    }
    command.proxy?.close();
    await Promise.allSettled((spec.strays ?? []).map((file) => unlink(file)));
    await atMost(LAST_DRAIN_MS, drained);
    command.output.destroy();

    const captured = capture.finish();
    return { end: endOf(ending, captured.output), ...captured, blocks: command.proxy?.blocks, wallMs };
  }
}

function endOf(ending: number | 'setupFailed' | Interruption, output: string): CommandEnd {
  if (typeof ending === 'number') return { kind: 'exited', exitCode: ending };
  return ending === 'setupFailed' ? { kind: 'notStarted', cause: output.trim() } : { kind: ending };
}

const after = (ms: number, action: () => void) => setTimeout(action, Math.max(0, Math.min(ms, LONGEST_TIMER_MS)));

async function atMost(ms: number, event: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  // One more round of I/O after the timer, so that a busy machine loses nothing that is already in the pipe.
  await Promise.race([event, new Promise((resolve) => (timer = after(ms, () => setImmediate(resolve))))]);
  clearTimeout(timer);
}
