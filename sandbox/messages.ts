// What the worker and its supervisor process say to each other.
import type { WatchSpec } from './limits.ts';
import type { Block } from './proxy.ts';
import type { UpstreamSettings } from './upstream.ts';

/** From the worker to the supervisor process. */
export type Request =
  | { type: 'open'; id: string; spec: SandboxSpec }
  | { type: 'stopSandbox'; id: string; why: Interruption }
  /** All sandboxes are under their host's lease. */
  | { type: 'renewSandboxes'; expiresAt: number }
  | { type: 'ask'; id: string; sandboxId: string; question: Question }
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

/** Each is answered with yes or no. */
export type Question = { type: 'hasProcesses' } | { type: 'cover'; paths: string[] };

/** From the supervisor process to the worker. */
export type Report =
  | { type: 'opened'; id: string }
  /** For the model to read with its next command. */
  | { type: 'notice'; id: string; text: string }
  | { type: 'sandboxEnded'; id: string; why: Interruption }
  | { type: 'answer'; id: string; isYes: boolean }
  | { type: 'spawned'; id: string; pid: number }
  | { type: 'progress'; id: string; progress: Progress }
  | { type: 'output'; id: string; output: string }
  | { type: 'ended'; id: string; result: CommandResult }
  | { type: 'guardEnded'; id: string }
  | { type: 'fileEnded'; id: string; result: FileResult };

export type Argv = [string, ...string[]];

export interface SandboxSpec {
  /** For its pipes and logs. It is made at the start and removed at the end. */
  folder: string;
  /** Without it, commands run among the host's processes. */
  namespace?: NamespaceSpec;
  limits: WatchSpec;
  /** The worker's own proxy. */
  upstream: UpstreamSettings;
}

export interface NamespaceSpec {
  /** bubblewrap and its arguments. */
  argv: Argv;
  /** Sent over a pipe. They name every hidden path, which would otherwise show in `ps` and match a `pkill -f`. */
  mounts: string[];
  seccomp: Uint8Array;
  /** The bash that becomes its first process. */
  shell: string;
  hasProxy: boolean;
}

export interface CommandSpec extends Launch, CommandOptions {
  /** Without a sandbox to stay in, what the command leaves running is killed at its exit. */
  sandboxId?: string;
  /** What the proxy lets through for this command alone, in place of `allowHosts`. */
  grantedHosts?: string[];
  /** Redacted from the output. */
  secrets: readonly string[];
}

/** The process to spawn. Under Seatbelt, that is `sandbox-exec`, with the command among its arguments. */
export interface Launch {
  argv: Argv;
  cwd: string;
  /** The whole environment; nothing is inherited. */
  env: Record<string, string>;
  isSandboxed?: boolean;
  /** Outside bubblewrap: it is started through bash, which sets the limit that marks its processes. */
  marksLimit?: boolean;
  allowHosts?: string[];
  /** Files to remove at the command's end, and at its sandbox's. */
  removeOnExit?: string[];
}

/** Where bubblewrap reads its filter from, where it reports its child's id, and where it gets the shell. */
export const SECCOMP_FD = 3;
export const STATUS_FD = 4;
export const INIT_FD = 6;
export const MOUNTS_FD = 7;
/** Where commands under bubblewrap see their sandbox's folder, read-only. */
export const CONTROL_FOLDER = '/dev/pawl';

export interface CommandOptions {
  /** What to call it in a notice. Default: its arguments. */
  title?: string;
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
  /** Set if it left processes that can still print: the file in which commands can read that. */
  backgroundLog?: string;
  wallMs: number;
}

export type CommandEnd =
  /** `clues` are the lines of a sandboxed command's output that may tell of a denial. */
  { type: 'exited'; exitCode: number; clues: string[] } | { type: 'notStarted'; cause: string } | Interruption;

export type Interruption =
  | { type: 'timedOut' }
  | { type: 'stopped' }
  | { type: 'leaseLapsed' }
  /** `reason` completes "It was killed because ...". */
  | { type: 'killed'; reason: string };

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
