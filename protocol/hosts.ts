import type { Origin } from './delivery.ts';
import type { FileList } from './diffs.ts';
import type { Workspace } from './events.ts';
import type { SandboxMode } from './request.ts';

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

/** Where a turn's tools run, and the state in which it found its files there. */
export interface Placement {
  hostId: string;
  hostName: string;
  hostQueue: string;
  /** The real path of the working folder. */
  path: string;
  /** Tells one clone of a thread from the next, so that a host never takes an old one for current. */
  copy: string | null;
  baseCommit: string | null;
  /** The files when the thread began, and when this turn did. */
  baseTree: string;
  startTree: string;
  /** The paths of the submodules that a clone was given. The first release gave it none. */
  submodules?: string[];
  hasStopHooks?: boolean;
  hasMcpServers?: boolean;
  /** The host's `lease_ms`. The first release did not record it. */
  leaseMs?: number;
  /** The `--setup` command that has succeeded on these files. */
  setUpWith?: string;
  environmentSetup?: EnvironmentSetup;
  /** The `check` of the turn's environment on this host. */
  environmentCheck?: string;
  origin?: Origin;
}

/** How far an environment's setup has come on a thread's files. */
type EnvironmentSetup = { environment: string } &
  /** `isRestore`: the thread has worked on other files before, and its checkpoint is applied after the command. */
  ({ type: 'due' | 'ran'; cmd: string; isRestore: boolean } | { type: 'done' });

/** Whether the files are not yet the thread's. No model may work on them, and no diff or checkpoint is taken of them. */
export const isAwaitingSetup = (placement: Pick<Placement, 'environmentSetup'> | null | undefined) =>
  placement?.environmentSetup !== undefined && placement.environmentSetup.type !== 'done';

/** Says which folders of a host are a turn's. */
export interface TurnFiles {
  turnId: string;
  /** Of the user's turn, since a sub-agent works in its folders. */
  threadUid: string;
  ordinal: number;
  isAgent: boolean;
  environment?: string;
  workspace: Workspace;
  subdir?: string;
  placement: Placement | null;
}

export interface TreeDiff {
  /** For `git apply`. */
  patch: Buffer;
  truncated: boolean;
  /** All of them, also when the patch is truncated. */
  changedFiles: string[];
}

export interface GitBlob {
  id: string;
  bytes: Buffer;
}

/** A diff of as many files as fit. */
export interface BoundedDiff extends TreeDiff {
  /** The files that it leaves out for their size. */
  omitted: string[];
  /** The content of the files whose part of the patch is a binary delta or not UTF-8, by the ids that it gives. */
  blobs: Map<string, GitBlob>;
}

/** One snapshot of a turn's files, as patches. */
export interface Changes {
  tree: string;
  /** As git would make it, with the repository's conversions applied. */
  own: BoundedDiff;
  /** The whole thread's, where that is not `own`. */
  ofThread?: BoundedDiff;
  /** For a clone: patches of the working bytes, and the tree that they lead to. */
  checkpoint?: { earlier: BoundedDiff; own: BoundedDiff; tree: string };
}

/** Two patches that turn a fresh clone into a thread's files: those of earlier turns, and those of the latest. */
export interface CheckpointPatches {
  earlier: Buffer;
  own: Buffer;
}

/** An outage may begin just before a renewal is due, so a claim must last longer than the outage it is to survive. */
export const claimLength = (leaseMs: number) => Math.round(leaseMs * 1.3);

export interface Checkpoint extends CheckpointPatches {
  /** Whose changes `own` has. */
  turnId: string;
  revision: number;
  /** What the patches must lead to. A checkpoint of format 1 may not say. */
  tree?: string;
  /** It was made by a merge and not from a snapshot, so it has no tree. */
  isMerge?: boolean;
  /** The files that were too large for it. */
  omitted?: FileList;
  /** Where keys are missing from the patches: the files that had them, and the patches without those files. */
  redacted?: { files: FileList; rest: CheckpointPatches };
}
