import { type ChildProcess, fork } from 'node:child_process';
import { tmpdir } from 'node:os';
import { builtFile } from './dist.ts';
import type { Report, Request, StartRequest } from './messages.ts';
import type { CommandResult, Progress } from './spec.ts';
import { killTree, markedTree } from './tree.ts';

interface OpenCommand {
  pid?: number;
  onProgress?: (progress: Progress) => void;
  /** Those who have asked for output, in order. */
  readers: ((output: string) => void)[];
  resolve(result: CommandResult): void;
  reject(error: unknown): void;
}

/** The worker's end of one supervisor process. */
export class Connection {
  /** Settles when the process has ended, and so has every command that it started. */
  readonly ended: Promise<void>;
  readonly #child: ChildProcess;
  readonly #open = new Map<string, OpenCommand>();

  constructor() {
    this.#child = fork(builtFile('bin/supervisor-process.js'), {
      cwd: '/',
      env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}`, TMPDIR: tmpdir() },
      // A small heap keeps forks quick, and memory flat under a flood of output.
      execArgv: ['--max-semi-space-size=1'],
      // Its own session, so that what kills the worker's process group leaves it to clean up.
      detached: true,
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#child.on('message', (report: Report) => this.#receive(report));
    let complaint = '';
    this.#child.stderr?.on('data', (bytes: Buffer) => (complaint = (complaint + bytes.toString()).slice(-1000)));
    this.ended = new Promise<string>((resolve) => {
      this.#child.on('error', (error) => resolve(error.message));
      this.#child.on('close', (code, signal) => resolve(`${signal ?? `exit code ${code}`} ${complaint}`.trim()));
    }).then((cause) => this.#sweep(cause));
  }

  get isOpen(): boolean {
    return this.#child.connected;
  }

  run(request: StartRequest, onProgress: OpenCommand['onProgress']): Promise<CommandResult> {
    return new Promise((resolve, reject) => {
      this.#open.set(request.id, { onProgress, readers: [], resolve, reject });
      this.send(request);
    });
  }

  /** Never settles if the command ends first: its result then has the output. */
  read(id: string): Promise<string> {
    return new Promise((resolve) => {
      this.#open.get(id)?.readers.push(resolve);
      this.send({ type: 'read', id });
    });
  }

  send(request: Request): void {
    // A send fails only when the process has gone, which `ended` deals with.
    if (this.isOpen) this.#child.send(request, () => {});
  }

  #receive(report: Report): void {
    const command = this.#open.get(report.id);
    if (!command) return;
    if (report.type === 'spawned') command.pid = report.pid;
    else if (report.type === 'progress') command.onProgress?.(report.progress);
    else if (report.type === 'output') command.readers.shift()?.(report.output);
    else {
      this.#open.delete(report.id);
      command.resolve(report.result);
    }
  }

  async #sweep(cause: string): Promise<void> {
    const sweeps = [...this.#open].map(async ([id, command]) => {
      await killTree(markedTree(id, command.pid));
      command.reject(new Error(`The command supervisor died (${cause}), so the command's outcome is unknown.`));
    });
    await Promise.all(sweeps);
  }
}
