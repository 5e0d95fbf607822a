import type { SandboxMode } from '../protocol/request.ts';

/** What the commands and patches of one turn may touch. All paths are absolute. */
export interface SandboxPolicy {
  mode: SandboxMode;
  /** The real path of the working folder. */
  workspace: string;
  /** A sandboxed command's HOME: private, writable, and lasting the thread. */
  home: string;
  /** What a sandboxed command sees as /tmp: private, writable, and lasting the turn. */
  tmp: string;
  /** Files and folders that a command must not read. The three folders above may lie inside one. */
  hiddenPaths: string[];
  /** Variables of the worker that a command inherits, beside PATH, USER, LANG and the like. */
  passEnv: string[];
  /** Writable in `workspace-write`, beside the workspace. */
  writableRoots?: string[];
  /** Whether `.git` is writable in `workspace-write`. */
  gitWrite?: boolean;
  /** What the filtering proxy lets through. With none, there is no proxy. */
  allowHosts?: string[];
}
