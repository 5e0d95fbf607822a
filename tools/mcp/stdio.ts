import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { ReadBuffer, serializeMessage, type JSONRPCMessage, type Transport } from '@modelcontextprotocol/client';
import { markedTree, MARKER, stopTree } from '../../sandbox/index.ts';

/** The worker holds the other end of descriptor 3, so the server's process group dies with it, even by SIGKILL. */
const WATCHED = '{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 & exec "$@" 3<&-';
const STDERR_KEPT = 2000;

/** Like the SDK's own stdio transport, but it leaves no process behind. */
export class WatchedStdio implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: Transport['onmessage'];
  /** The end of what the server complained of. */
  complaint = '';
  readonly #launch: { argv: string[]; cwd: string; env: NodeJS.ProcessEnv };
  readonly #id = randomUUID();
  #child: ChildProcess | undefined;
  #closing: Promise<void> | undefined;

  constructor(launch: { argv: string[]; cwd: string; env: NodeJS.ProcessEnv }) {
    this.#launch = launch;
  }

  async start(): Promise<void> {
    const { argv, cwd, env } = this.#launch;
    const options = { cwd, env: { ...env, [MARKER]: this.#id }, detached: true };
    const child = (this.#child = spawn('/bin/sh', ['-c', WATCHED, 'mcp', ...argv], {
      ...options,
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    }));
    for (const stream of child.stdio) stream?.on('error', () => {});
    child.stderr
      ?.setEncoding('utf8')
      .on('data', (text: string) => (this.complaint = (this.complaint + text).slice(-STDERR_KEPT)));
    this.#read(child.stdout as Readable);
    child.once('exit', () => void this.close());
    await once(child, 'spawn');
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#child?.stdin?.write(serializeMessage(message));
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
        this.complaint = `it broke the protocol: ${(error as Error).message}`.slice(0, STDERR_KEPT);
        void this.close();
      }
    });
  }

  async #stop(): Promise<void> {
    this.#child?.stdin?.end();
    await stopTree(markedTree(this.#id, this.#child?.pid));
    // One more round of I/O, for an answer that was written just before the exit.
    await new Promise((resolve) => setTimeout(resolve, 10));
    for (const stream of this.#child?.stdio ?? []) stream?.destroy();
    this.onclose?.();
  }
}
