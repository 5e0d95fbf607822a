import type { TurnStatus } from '../protocol/operations.ts';
import type { WaitingOn } from '../protocol/workflow.ts';

/** `parked`: suspended, with no lease, until an approval or a sub-agent has ended. */
type CallState = 'unclaimed' | 'claimed' | 'parked' | 'finished';

/** JSON is kept as text: libsql cuts raw text at a NUL, and PostgreSQL's jsonb refuses one. */
type Json = string;
/** Since the epoch, on the store's clock. */
type Milliseconds = number;

export interface Schema {
  threads: { id: string; uid: string; turns: number };
  turns: {
    id: string;
    thread_id: string;
    ordinal: number;
    /** For a sub-agent's turn: the user's turn that it works for. */
    root_id: string | null;
    team: string | null;
    fingerprint: string;
    task_queue: string;
    status: TurnStatus;
    host: string | null;
    /** 1 while it holds one of the slots of its host's `max_active_turns`. */
    seated: number;
    waiting_on: WaitingOn | null;
    since: Milliseconds;
    created_at: Milliseconds;
    last_seq: number;
    /** Rises whenever running work has to look at the turn again. */
    control_seq: number;
    state: Json;
  };
  /** When each forge may next be written to. */
  forge_writes: { forge: string; next_at: Milliseconds };
  watches: { thread_id: string; status: string; state: Json };
  batches: {
    id: string;
    fingerprint: string;
    task_queue: string;
    status: TurnStatus;
    created_at: Milliseconds;
    team: string | null;
    /** Of its turns. */
    defaults: Json;
    state: Json;
  };
  batch_items: {
    batch_id: string;
    position: number;
    name: Json;
    input: Json;
    /** Where it stands in the batch's latest run, retry or delivery. */
    phase: 'waiting' | 'starting' | 'running' | 'ended' | 'skipped';
    /** The turn that the batch last started or delivered. */
    turn_id: string | null;
    thread_id: string | null;
    /** How that ended, which outlasts the thread. */
    outcome: Json | null;
  };
  batch_events: { batch_id: string; seq: number; body: Json };
  tokens: {
    name: string;
    hash: string;
    roles: Json;
    team: string | null;
    created_at: Milliseconds;
    expires_at: Milliseconds | null;
  };
  /** What ended turns have used. It outlasts them. An empty `team` is none. */
  spend: { day: string; team: string; model: string; nanodollars: number | null; tokens: number; turns: number };
  /** The webhooks and the collector of a task queue's workers. */
  subscriptions: { task_queue: string; body: Json };
  /** What is still to be sent, or was given up. A message outlasts its turn. */
  outbox: {
    id: string;
    receiver: string;
    host: string;
    type: string;
    turn_id: string | null;
    batch_id: string | null;
    body: Json;
    attempts: number;
    /** Its next attempt, or the end of the lease of a running one. Null once it is given up. */
    due_at: Milliseconds | null;
    given_up_at: Milliseconds | null;
    error: string | null;
  };
  labels: { turn_id: string; name: string; value: string };
  hosts: { queue: string; name: string; task_queue: string; alive_until: Milliseconds; slots: number | null };
  checkpoints: {
    thread_id: string;
    turn_id: string;
    revision: number;
    earlier: Buffer;
    own: Buffer;
    /** Its tree, the files that it omits and the salt of its placeholders for keys. Null in a row of format 1. */
    details: Json | null;
  };
  requests: { turn_id: string; body: Json };
  items: { thread_id: string; position: number; body: Json };
  events: { turn_id: string; seq: number; type: string; body: Json };
  calls: {
    turn_id: string;
    step: number;
    position: number;
    state: CallState;
    call: Json;
    owner: string | null;
    claimed_at: Milliseconds | null;
    lease_until: Milliseconds | null;
    output_so_far: Json | null;
    /** A `SuspendedCall`. */
    parking: Json | null;
    result: Json | null;
    /** The revision of the files that it may have brought about. */
    revision: number | null;
  };
  diffs: {
    turn_id: string;
    revision: number;
    tree: string;
    patch: Buffer;
    truncated: number;
    /** The start of the same change in UTF-8, where `patch` is not. */
    utf8_patch: Buffer | null;
    /** The whole thread's change, in a row of format 1. */
    thread_patch: Buffer | null;
    /** The whole thread's change, as a delta from that of the row before. With neither, it is `patch`. */
    thread_delta: Buffer | null;
    /** Where the turn's patch and the thread's are not exact. Null in a row of format 1. */
    gaps: Json | null;
    /** Of the lines that the thread adds and removes. */
    digest: string | null;
    thread_truncated: number;
    changed_files: Json;
  };
}
