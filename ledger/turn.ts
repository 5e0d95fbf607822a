import type { ApprovalRequest, Decision, Resolution } from '../protocol/approvals.ts';
import type { DeliverOptions, Delivery, PullState, PushPlan } from '../protocol/delivery.ts';
import { failure, TurnStopped, type TurnError } from '../protocol/errors.ts';
import { noUsage, type AbortReason, type Usage, type Workspace } from '../protocol/events.ts';
import type { Placement, TurnFiles } from '../protocol/hosts.ts';
import type { UserMessage } from '../protocol/items.ts';
import type { TurnStatus } from '../protocol/operations.ts';
import type { Scheduling, TurnOptions, TurnSettings } from '../protocol/request.ts';
import type { Compacting } from '../protocol/sampling.ts';
import type { Secrets } from '../protocol/secrets.ts';
import type { CallKey, Ending, Sampled, WaitingOn } from '../protocol/workflow.ts';
import type { Schema } from '../store/index.ts';

/** Changed by `lifecycle/` alone. */
interface Lifecycle {
  status: TurnStatus;
  /** Fixed once it is its thread's current turn. */
  settings: TurnSettings | null;
  /** How to start its workflow, until that is known to exist. */
  pendingStart: Scheduling | null;
  /** The commands that were given with the text `[redacted]` in them. In any other, it stands for a key. */
  verbatimCommands: readonly string[];
  /** `TurnStarted` was emitted. */
  hasStarted: boolean;
  /** Set once the turn is to be aborted. From then on nothing new starts. */
  abortReason: AbortReason | null;
  abortedBy: string | null;
  /** Set once the turn's end is decided. `host` says if its host has done its part. */
  closing: Readonly<{ ending: Ending; at: number; host?: 'asked' | 'done' }> | null;
  error: TurnError | null;
}

/** Changed by `sampling/` alone. */
interface Sampling {
  /** The latest step; earlier ones live only in the rollout. `sampler` is the attempt whose writes count. */
  step: Readonly<{ number: number; sampler: string | null; result: Sampled | null }>;
  /** Fingerprints of the calls that broken responses delivered since one last completed. */
  callsSinceBreak: string[];
  /** From WebSocket to HTTP. */
  hasFallenBack: boolean;
  compaction: Readonly<Compacting>;
  /** Responses in a row with no answer and no call. */
  emptyResponses: number;
  answerRepairs: number;
  /** When a wait for the provider ends. */
  retryAt: string | null;
  usage: Usage;
  /** The steps that its sub-agents have begun. Their tokens are in its `usage` too. */
  agentSteps: number;
  /** The latest warning that the model had about a budget. */
  budgetNote: string | undefined;
}

/** One of pawl's own calls, which must end before the model is asked. */
export interface DueCall {
  key: CallKey;
  summary: string;
}

/** Changed by `calls/` alone. */
interface Calls {
  /** Since the model last made calls, one has failed, so its next ones are corrective. */
  hasFailedCall: boolean;
  /** A call went Fatal. Running ones finish, and no other starts. */
  fatal: TurnError | null;
  /** The sessions that were running when they were last seen. */
  sessions: number[];
  internalCalls: number;
  dueSetup: DueCall | null;
  /** It comes before `dueSetup`. */
  dueEnvironmentSetup: DueCall | null;
  checkRepairs: number;
  /** The calls that have just failed: how often in a row each has in the same way, and in which step last. */
  repeats: readonly { fingerprint: string; count: number; step: number; summary: string }[];
}

/** Changed by `placement.ts` alone. */
interface PlacementState {
  host: string | null;
  /** It counts against its host's `max_active_turns`. */
  hasSlot: boolean;
  current: Readonly<Placement> | null;
  /** A host that is starting the turn's MCP servers, which it does before the turn is given to it. */
  startingOn: Readonly<Pick<Placement, 'hostQueue' | 'leaseMs'>> | null;
  /** Rises whenever the files may have changed, so that a snapshot can tell if it is behind. */
  revision: number;
  startRevision: number;
  /** A restore left out work that an earlier clone may still have. */
  hasLostWork: boolean;
}

/** Changed by `approvals.ts` alone. A root turn keeps those of its sub-agents as well. */
interface Approvals {
  pending: readonly { request: Omit<ApprovalRequest, 'input'>; turnId: string; key: CallKey }[];
  /** People's answers that the workflow of `turnId` has not been told of yet. */
  unsignalled: readonly { approvalId: string; turnId: string; decision: Decision['decision'] }[];
  approvalCount: number;
  /** The answers that last the thread, by the key of their request, with any `hosts` that they allow. */
  threadAnswers: Readonly<Record<string, Resolution & { hosts?: string[] }>>;
  guardianRefusals: number;
}

/** Changed by `inbox.ts` alone. */
interface Inbox {
  /** They wait for the turn's next sampling. */
  messages: readonly UserMessage[];
  steerIds: readonly string[];
}

/** Changed by `delivery/` alone. */
interface DeliveryState {
  /** The head of the thread's branch, if that was merged into the files before this turn. */
  mergedHead: string | null;
  /** The check passed on the turn's final files. */
  isChecked: boolean;
  /** A delivery that was asked for, and has not ended. */
  dueDelivery: Readonly<DeliverOptions & { at: number; taskQueue: string; by?: string }> | null;
  /** The attempt that may act on it. */
  deliverer: Readonly<{ owner: string; until: number }> | null;
  pushPlan: Readonly<PushPlan> | null;
  delivered: Readonly<Delivery> | null;
  /** Why the latest delivery after the turn's end failed. */
  deliveryError: TurnError | null;
  /** As last seen. */
  pullState: PullState | null;
}

/** Changed by `TurnTransaction` alone: how far the turn's logs have come, and its clock. */
interface Timeline {
  /** The position of its next rollout item; null until it is the thread's current turn. */
  nextItem: number | null;
  lastSeq: number;
  controlSeq: number;
  warned: readonly string[];
  waitingOn: WaitingOn | null;
  since: number;
  /** Time spent on the model and on tools, up to `since`. */
  activeMs: number;
}

export interface TurnParts {
  lifecycle: Lifecycle;
  sampling: Sampling;
  calls: Calls;
  placement: PlacementState;
  approvals: Approvals;
  inbox: Inbox;
  delivery: DeliveryState;
  timeline: Timeline;
}

export const initialParts = (now: number): TurnParts => ({
  lifecycle: {
    status: 'running',
    settings: null,
    pendingStart: null,
    verbatimCommands: [],
    hasStarted: false,
    abortReason: null,
    abortedBy: null,
    closing: null,
    error: null,
  },
  sampling: {
    step: { number: 0, sampler: null, result: null },
    callsSinceBreak: [],
    hasFallenBack: false,
    compaction: { inARow: 0, limit: null },
    emptyResponses: 0,
    answerRepairs: 0,
    retryAt: null,
    usage: noUsage,
    agentSteps: 0,
    budgetNote: undefined,
  },
  calls: {
    hasFailedCall: false,
    fatal: null,
    sessions: [],
    internalCalls: 0,
    dueSetup: null,
    dueEnvironmentSetup: null,
    checkRepairs: 0,
    repeats: [],
  },
  placement: {
    host: null,
    hasSlot: false,
    current: null,
    startingOn: null,
    revision: 0,
    startRevision: 0,
    hasLostWork: false,
  },
  approvals: { pending: [], unsignalled: [], approvalCount: 0, threadAnswers: {}, guardianRefusals: 0 },
  inbox: { messages: [], steerIds: [] },
  delivery: {
    mergedHead: null,
    isChecked: false,
    dueDelivery: null,
    deliverer: null,
    pushPlan: null,
    delivered: null,
    deliveryError: null,
    pullState: null,
  },
  timeline: { nextItem: null, lastSeq: 0, controlSeq: 0, warned: [], waitingOn: 'worker', since: now, activeMs: 0 },
});

/** Ties a sub-agent's turn to the one that spawned it, and to the user's turn at the top. */
export interface Parent {
  turnId: string;
  threadId: string;
  rootId: string;
  depth: number;
  /** Whose folders it shares. */
  files: { threadUid: string; ordinal: number };
}

/** What is fixed when a turn is admitted, and has no column of its own. */
export interface TurnDetails {
  /** Unlike the thread's id, this is never used again after the thread is removed. */
  threadUid: string;
  workspace: Workspace;
  startsAt: number;
  options: TurnOptions;
  labels: Record<string, string>;
  /** The prompt, in one line. */
  title: string;
  hasPrompt: boolean;
  parent: Parent | null;
  /** Temporal's id of the namespace that has its workflow. The first release noted none. */
  namespaceId?: string;
  /** Who started it. */
  by?: string;
  /** That of its thread's first turn. */
  team?: string;
  traceparent?: string;
}

export type Turn = Readonly<
  TurnDetails & {
    id: string;
    threadId: string;
    ordinal: number;
    fingerprint: string;
    taskQueue: string;
    createdAt: number;
  }
> & { readonly [Name in keyof TurnParts]: Readonly<TurnParts[Name]> };

export const isRunning = ({ lifecycle }: Turn) => lifecycle.status === 'running';

/** Whether new work may start. */
export const isLive = (turn: Turn) => isRunning(turn) && !turn.lifecycle.abortReason && !turn.lifecycle.closing;

export function assertLive(turn: Turn | undefined): asserts turn is Turn {
  if (!turn || !isLive(turn)) throw new TurnStopped();
}

/** The user's turn that a turn is, or works for. */
export const rootIdOf = ({ id, parent }: Turn) => parent?.rootId ?? id;

/** Waiting for a worker, a host, an approval or the provider does not count against a turn's time. */
export const activeMsOf = ({ timeline: { activeMs, waitingOn, since } }: Turn, now: number) =>
  activeMs + (waitingOn === 'model' || waitingOn === 'tool' ? Math.max(0, now - since) : 0);

export function settingsOf({ id, lifecycle: { settings } }: Turn): TurnSettings {
  if (!settings) throw failure('Fatal', `Turn ${id} has not been opened.`);
  return settings;
}

export function filesOf(turn: Turn): TurnFiles {
  const { threadUid, ordinal } = turn.parent?.files ?? turn;
  const { id: turnId, workspace, parent, placement } = turn;
  const { environment, subdir } = turn.lifecycle.settings ?? {};
  return {
    turnId,
    threadUid,
    ordinal,
    isAgent: parent !== null,
    environment,
    workspace,
    subdir,
    placement: placement.current,
  };
}

// In a row, the fields of all parts lie side by side in the JSON of `state`, apart from those that queries filter on.
const COLUMNS = new Set(['status', 'host', 'hasSlot', 'waitingOn', 'since', 'lastSeq', 'controlSeq']);

/** The keys in `state` are released, so a field that was renamed keeps its key. */
const RELEASED_KEYS: Record<string, string> = {
  hasStarted: 'started',
  abortReason: 'stop',
  internalCalls: 'duties',
  current: 'place',
  pending: 'approvals',
  threadAnswers: 'standingAnswers',
  messages: 'inbox',
};

type Fields = Record<string, unknown>;

const STATE_FIELDS = Object.entries(initialParts(0)).flatMap(([part, fields]) =>
  Object.keys(fields as Fields)
    .filter((field) => !COLUMNS.has(field))
    .map((field) => ({ part: part as keyof TurnParts, field, key: RELEASED_KEYS[field] ?? field })),
);

/** A field that an older row lacks has its initial value. */
export function turnFromRow(row: Schema['turns'], state = JSON.parse(row.state) as TurnDetails & Fields): Turn {
  const parts = initialParts(row.since);
  for (const { part, field, key } of STATE_FIELDS) {
    if (state[key] !== undefined) (parts[part] as unknown as Fields)[field] = state[key];
  }
  parts.lifecycle.status = row.status;
  Object.assign(parts.placement, { host: row.host, hasSlot: row.seated === 1 });
  Object.assign(parts.timeline, { waitingOn: row.waiting_on, lastSeq: row.last_seq, controlSeq: row.control_seq });
  const {
    threadUid,
    workspace,
    startsAt,
    options,
    labels,
    title,
    hasPrompt,
    parent,
    namespaceId,
    by,
    team,
    traceparent,
  } = state;
  const { id, thread_id: threadId, ordinal, fingerprint, task_queue: taskQueue, created_at: createdAt } = row;
  return {
    id,
    threadId,
    ordinal,
    fingerprint,
    taskQueue,
    createdAt,
    threadUid,
    workspace,
    startsAt,
    options,
    labels,
    title,
    hasPrompt,
    parent,
    namespaceId,
    by,
    team,
    traceparent,
    ...parts,
  };
}

/** The columns that change. `state` is what the row held so far, which may have keys of a newer version. */
export function columnsOf(parts: Pick<Turn, keyof TurnParts>, state: TurnDetails, secrets: Secrets) {
  const fields: Fields = { ...state };
  for (const { part, field, key } of STATE_FIELDS) fields[key] = (parts[part] as Fields)[field];
  const { lifecycle, placement, timeline } = parts;
  return {
    status: lifecycle.status,
    host: placement.host,
    seated: Number(placement.hasSlot),
    waiting_on: timeline.waitingOn,
    since: timeline.since,
    last_seq: timeline.lastSeq,
    control_seq: timeline.controlSeq,
    state: secrets.stringify(fields),
  };
}
