import type { SandboxMode } from '../../protocol/request.ts';

/** A PAWL_HOME, and the worker that uses it. */
export interface Host {
  id: string;
  /** For people. */
  name: string;
  home: string;
  /** The task queue that it serves. */
  taskQueue: string;
  /** The task queue on which its tools run. */
  queue: string;
  /** It serves one turn for a local command, and no other worker takes part. */
  isAlone: boolean;
  /** pawl's own files, which no command may read. */
  privatePaths: string[];
  limits: Limits;
}

/** The most that a request can get here. */
export interface Limits {
  maxSandbox: SandboxMode;
  maxActiveTurns: number;
  workspaceRoots?: string[];
  allowRepos?: string[];
}
