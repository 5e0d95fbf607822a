import type { ApprovalRequest, Resolution } from '../protocol/approvals.ts';
import type { TurnError } from '../protocol/errors.ts';
import type { AbortReason, Usage, Workspace } from '../protocol/events.ts';
import type { UserMessage } from '../protocol/items.ts';
import type { TurnStatus } from '../protocol/operations.ts';
import type { TurnOptions, TurnSettings } from '../protocol/request.ts';
import type { CallKey, Ending, Sampled, WaitingOn } from '../protocol/workflow.ts';
import type { Schema } from './schema.ts';

/** Where a turn's tools run, and the state in which it found its files there. */
export interface Place {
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
  hasStopHooks?: boolean;
  hasMcpServers?: boolean;
  /** The `--setup` command that has succeeded on these files. */
  setUpWith?: string;
}

/** Ties a sub-agent's turn to the one that spawned it, and to the user's turn at the top. */
interface Parent {
  turnId: string;
  threadId: string;
  rootId: string;
  depth: number;
  /** Whose folders it shares. */
  files: { threadUid: string; ordinal: number };
}

/** The latest step. Earlier ones are over, and live only in the rollout. */
interface Step {
  number: number;
  /** The attempt whose writes count, while one is running. */
  sampler: string | null;
  result: Sampled | null;
}

/** The part of a turn that no query filters on. */
interface TurnDetails {
  /** Unlike the thread's id, this is never used again after the thread is removed. */
  threadUid: string;
  workspace: Workspace;
  startsAt: number;
  options: TurnOptions;
  settings: TurnSettings | null;
  place: Place | null;
  /** The position of its next rollout item; null until it is the thread's current turn. */
  nextItem: number | null;
  started: boolean;
  step: Step;
  /** Fingerprints of the calls that broken responses delivered since one last completed. */
  callsSinceBreak: string[];
  /** Rises whenever the files may have changed, so that a snapshot can tell if it is behind. */
  revision: number;
  startRevision: number;
  /** Messages for the model that wait for its next sampling. */
  inbox: UserMessage[];
  warned: string[];
  /** The latest warning that the model had about a budget. */
  budgetNote?: string;
  labels: Record<string, string>;
  usage: Usage;
  /** Time spent on the model and on tools, up to `since`. */
  activeMs: number;
  /** The prompt, in one line. */
  title: string;
  hasPrompt: boolean;
  steerIds: string[];
  /** From WebSocket to HTTP. */
  hasFallenBack: boolean;
  /** `limit`: how many tokens of steps a summary request may hold, after a longer one overflowed. */
  compaction: { inARow: number; limit: number | null };
  answerRepairs: number;
  checkRepairs: number;
  /** Since the model last made calls, one has failed, so its next ones are corrective. */
  hasFailedCall: boolean;
  duties: number;
  dueSetup: { key: CallKey; summary: string } | null;
  /** The sessions that were running when they were last seen. */
  sessions: number[];
  parent: Parent | null;
  /** The steps of its sub-agents, whose tokens are in its `usage` too. */
  agentSteps: number;
  /** A root turn keeps those of its sub-agents as well. */
  approvals: { request: Omit<ApprovalRequest, 'input'>; turnId: string; key: CallKey }[];
  approvalCount: number;
  /** The answers that last the thread, by the key of their request, with any `hosts` that they allow. */
  standingAnswers: Record<string, Resolution & { hosts?: string[] }>;
  guardianRefusals: number;
  /** When a wait for the provider ends. */
  retryAt: string | null;
  /** Set once the turn is to be aborted. From then on nothing new starts. */
  stop: AbortReason | null;
  /** A call went Fatal. Running ones finish, and no other starts. */
  fatal: TurnError | null;
  error: TurnError | null;
  /** Set once the turn's end is decided. `host` says if its host has done its part. */
  closing: { ending: Ending; at: number; host?: 'asked' | 'done' } | null;
}

export interface Turn extends TurnDetails {
  readonly id: string;
  readonly threadId: string;
  readonly ordinal: number;
  readonly fingerprint: string;
  readonly taskQueue: string;
  readonly createdAt: number;
  status: TurnStatus;
  host: string | null;
  isSeated: boolean;
  waitingOn: WaitingOn | null;
  since: number;
  lastSeq: number;
  controlSeq: number;
}

/** Whether new work may start. */
export const isLive = (turn: Turn) => turn.status === 'running' && !turn.stop && !turn.closing;

/** Waiting for a worker, a host, an approval or the provider does not count against a turn's time. */
export const activeMsOf = ({ activeMs, waitingOn, since }: Turn, now: number) =>
  activeMs + (waitingOn === 'model' || waitingOn === 'tool' ? Math.max(0, now - since) : 0);

export function settingsOf({ id, settings }: Turn): TurnSettings {
  if (!settings) throw new Error(`Turn ${id} has not been opened.`);
  return settings;
}

export function turnFromRow(row: Schema['turns']): Turn {
  // Several times a step, and many times faster than a spread with fields after it.
  return Object.assign(JSON.parse(row.state) as TurnDetails, {
    id: row.id,
    threadId: row.thread_id,
    ordinal: row.ordinal,
    fingerprint: row.fingerprint,
    taskQueue: row.task_queue,
    createdAt: row.created_at,
    status: row.status,
    host: row.host,
    isSeated: row.seated === 1,
    waitingOn: row.waiting_on,
    since: row.since,
    lastSeq: row.last_seq,
    controlSeq: row.control_seq,
  });
}

/** The columns of a turn's row: those fixed when it is admitted, and those that change. */
export function turnToRow(turn: Turn, encode: (state: TurnDetails) => string) {
  const { id, threadId, ordinal, fingerprint, taskQueue, createdAt, ...rest } = turn;
  const { status, host, isSeated, waitingOn, since, lastSeq, controlSeq, ...state } = rest;
  return {
    fixed: {
      id,
      thread_id: threadId,
      ordinal,
      root_id: turn.parent?.rootId ?? null,
      fingerprint,
      task_queue: taskQueue,
      created_at: createdAt,
    },
    changing: {
      status,
      host,
      seated: Number(isSeated),
      waiting_on: waitingOn,
      since,
      last_seq: lastSeq,
      control_seq: controlSeq,
      state: encode(state),
    },
  };
}
