// What the worker and its supervisor process say to each other.
import type { Block } from './proxy.ts';

/** From the worker to the supervisor process. */
export type Request =
  /** `expiresAt` is when the command's lease lapses, on the clock of `monotonicMs`. */
  | { type: 'start'; id: string; spec: CommandSpec; expiresAt: number }
  /** Takes charge of ending a program that the worker started itself, with `id` as its marker. */
  | { type: 'guard'; id: string; pid: number; expiresAt: number }
  | { type: 'renew'; id: string; expiresAt: number }
  | { type: 'write'; id: string; text: string }
  | { type: 'read'; id: string }
  | { type: 'stop'; id: string }
  | { type: 'execFile'; id: string; spec: FileSpec }
  | { type: 'close' };

/** From the supervisor process to the worker. */
export type Report =
  | { type: 'spawned'; id: string; pid: number }
  | { type: 'progress'; id: string; progress: Progress }
  | { type: 'output'; id: string; output: string }
  | { type: 'ended'; id: string; result: CommandResult }
  | { type: 'guardEnded'; id: string }
  | { type: 'fileEnded'; id: string; result: FileResult };

export type Argv = [string, ...string[]];

export interface CommandSpec extends Launch, CommandOptions {
  /** Redacted from the output. */
  secrets: readonly string[];
}

/** The process to spawn. In a sandbox, that is the sandbox's own program, with the command among its arguments. */
export interface Launch {
  argv: Argv;
  cwd: string;
  /** The whole environment; nothing is inherited. */
  env: Record<string, string>;
  isSandboxed?: boolean;
  /** Set when the program is bubblewrap, whose PID namespace then holds the whole tree. */
  bubblewrap?: { seccomp: Uint8Array; allowHosts: string[] };
  /** Files to remove once the command's processes are gone. */
  removeOnExit?: string[];
}

/** Where bubblewrap reads its filter from, and where it reports its child's id and exit code. */
export const SECCOMP_FD = 3;
export const STATUS_FD = 4;

export interface CommandOptions {
  /** Without it, stdin is /dev/null. */
  stdin?: string;
  /** Keeps stdin open, for `write`. */
  takesInput?: boolean;
  timeoutMs: number;
  maxOutputBytes: number;
}

export interface Progress {
  delta: string;
  soFar: string;
}

export interface CommandResult {
  end: CommandEnd;
  /** stdout and stderr in the order written, redacted and bounded. */
  output: string;
  /** What the proxy refused. */
  blocks?: Block[];
  wallMs: number;
}

export type CommandEnd =
  /** `looksDenied` is a guess that the sandbox made it fail. */
  | { type: 'exited'; exitCode: number; looksDenied: boolean }
  | { type: 'notStarted'; cause: string }
  | { type: Interruption };

export type Interruption = 'timedOut' | 'stopped' | 'leaseLapsed';

/** A short program of pawl's own choosing, whose output is wanted byte for byte. */
export interface FileSpec {
  file: string;
  args: string[];
  cwd: string;
  /** The whole environment. */
  env: NodeJS.ProcessEnv;
  input?: Buffer;
  timeoutMs: number;
  /** The program is stopped, without a failure, once it has printed this much. */
  maxBytes: number;
}

export interface FileResult {
  stdout: Buffer;
  /** `exitCode` is undefined if the program did not start, or was killed. */
  failure: { message: string; exitCode?: number; timedOut: boolean } | null;
}
