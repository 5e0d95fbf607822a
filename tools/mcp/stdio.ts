import type { Readable } from 'node:stream';
import { ReadBuffer, serializeMessage, type JSONRPCMessage, type Transport } from '@modelcontextprotocol/client';
import { startProgram, type Lease, type ProgramOptions, type RunningProgram } from '../../sandbox/index.ts';

const STDERR_KEPT = 2000;

/** Like the SDK's own stdio transport, but it leaves no process behind, even if the worker freezes. */
export class StdioTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: Transport['onmessage'];
  /** The end of the server's stderr, or how it broke the protocol. */
  stderr = '';
  readonly #argv: string[];
  readonly #options: ProgramOptions;
  readonly #lease: Lease;
  #program: RunningProgram | undefined;
  #closing: Promise<void> | undefined;

  constructor(argv: string[], options: ProgramOptions, lease: Lease) {
    this.#argv = argv;
    this.#options = options;
    this.#lease = lease;
  }

  async start(): Promise<void> {
    this.#program = startProgram('mcp', this.#argv, this.#options, this.#lease);
    const { child, started } = this.#program;
    for (const stream of child.stdio) stream?.on('error', () => {});
    child.stderr
      ?.setEncoding('utf8')
      .on('data', (text: string) => (this.stderr = (this.stderr + text).slice(-STDERR_KEPT)));
    this.#read(child.stdout as Readable);
    child.once('exit', () => void this.close());
    await started();
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#program?.child.stdin?.write(serializeMessage(message));
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#stop());
  }

  #read(stdout: Readable): void {
    const buffer = new ReadBuffer();
    stdout.on('data', (chunk: Buffer) => {
      try {
        buffer.append(chunk);
        for (let message = buffer.readMessage(); message; message = buffer.readMessage()) this.onmessage?.(message);
      } catch (error) {
        this.stderr = `it broke the protocol: ${(error as Error).message}`.slice(0, STDERR_KEPT);
        void this.close();
      }
    });
  }

  async #stop(): Promise<void> {
    this.#program?.child.stdin?.end();
    await this.#program?.stop();
    // One more round of I/O, for an answer that was written just before the exit.
    await new Promise((resolve) => setTimeout(resolve, 10));
    for (const stream of this.#program?.child.stdio ?? []) stream?.destroy();
    this.onclose?.();
  }
}
