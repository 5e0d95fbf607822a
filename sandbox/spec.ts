import type { Block } from './proxy.ts';

/** Which program to run, and in what surroundings. */
export interface Launch {
  argv: [string, ...string[]];
  cwd: string;
  /** The whole environment; nothing is inherited. */
  env: Record<string, string>;
  /** Set when the program is bubblewrap, whose PID namespace then holds the whole tree. */
  bubblewrap?: { seccomp: Uint8Array; allowHosts: string[] };
  /** Files to remove once the command's processes are gone. */
  strays?: string[];
}

/** Where bubblewrap reads its filter from, and where it reports its child's id and exit code. */
export const SECCOMP_FD = 3;
export const STATUS_FD = 4;
/** With `allowHosts`, the channel on which the sandbox hands over the proxy's socket. */
export const DOORWAY_FD = 5;

export interface CommandSpec extends Launch {
  /** Without it, stdin is /dev/null. */
  stdin?: string;
  /** Keeps stdin open, for `write`. */
  takesInput?: boolean;
  timeoutMs: number;
  maxOutputBytes: number;
  /** Phrases to look for, in any letter case, in all of the output: also in the part that is dropped. */
  watchFor?: readonly string[];
}

export type Interruption = 'timedOut' | 'stopped' | 'leaseLapsed';

export type CommandEnd =
  | { kind: 'exited'; exitCode: number }
  | { kind: 'notStarted'; cause: string }
  | { kind: Interruption };

export interface CommandResult {
  end: CommandEnd;
  /** stdout and stderr in the order written, redacted and bounded. */
  output: string;
  sawPhrase: boolean;
  /** What the proxy refused. */
  blocks?: Block[];
  wallMs: number;
}

export interface Progress {
  delta: string;
  soFar: string;
}

export const withoutOutput = (end: CommandEnd): CommandResult => ({ end, output: '', sawPhrase: false, wallMs: 0 });
