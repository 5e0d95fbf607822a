// What a run leaves for the checker: a file of JSON lines for each list, and the marks that the calls wrote.
import fs from 'node:fs';
import path from 'node:path';
import type { Fault } from './faults.ts';

interface Lists {
  run: Run;
  threads: Thread;
  turns: Turn;
  watches: Watch;
  batches: Batch;
  faults: Fault;
  requests: Request;
  events: Event;
  stored: StoredTurn;
  writes: Write;
  commits: Commit;
  pulls: Pull;
  webhooks: Webhook;
}

export type Evidence = { [Name in Exclude<keyof Lists, 'run'>]: Lists[Name][] } & {
  run: Run;
  /** One for each time that a call, a hook or a setup took effect. */
  marks: string[];
};

export type Options = { seed: number; turns: number; faults: number; defeatClaim?: boolean };

export interface Run extends Options {
  maxRetries: number;
  refusedAsMalformed: string[];
  survivors: Process[];
  unaskedExits: Exit[];
  /** The faults that were under way, if the run broke off. */
  unfinishedFaults: string[];
}

type Process = { pid: number; command: string };
export type Exit = { host: string; pid: number; end: number | string };

export type ThreadKind = 'clone' | 'folder' | 'environment' | 'delivery' | 'watch' | 'batch';
export type TurnKind =
  | 'commands'
  | 'patch'
  | 'edit'
  | 'hooks'
  | 'approval'
  | 'mcp'
  | 'sub-agent'
  | 'background'
  | 'service';

/** `notes` are those in its folder at the end. Only its last turn can read those of a clone. */
export type Thread = { id: string; kind: ThreadKind; notes?: string[] };

export interface Turn {
  id: string;
  /** A sub-agent has its parent's, since they share the files. */
  thread: string;
  /** The name of its plan, with which the names of its files begin. */
  plan: string;
  kind: TurnKind;
  /** Set for a sub-agent. */
  parent?: string;
  startedBy?: 'watch' | 'batch';
  /** It began while workers of the earlier release were up. */
  isEarly: boolean;
  /** Resumes its thread after the last fault. */
  isLast: boolean;
  /** The calls that are to write their id to a note in the workspace. */
  notes: string[];
  /** The calls whose approval its client refuses. */
  denied: string[];
  /** As its follower got it, at `endedAt`. */
  envelope?: Envelope;
  endedAt?: number;
  /** Why it could not be started or followed. */
  trouble?: string;
  survivors: Process[];
}

export interface Watch {
  thread: string;
  /** What was done to the pull request, first and last. */
  cause: 'failed check' | 'review';
  ending: 'merged' | 'closed';
  /** What pawl last said of the watch, and the turns of its rounds. */
  status?: string;
  rounds: string[];
  trouble?: string;
}

export interface Batch {
  id: string;
  /** Of its items, which are named as their plans are. */
  names: string[];
  /** A name for each `BatchItemStarted`. */
  started: string[];
  reported: { name: string; turnId: string | null; status: string }[];
  trouble?: string;
}

/** A turn as the store lists it at the end, whether or not the workload knew of it. */
type StoredTurn = { turnId: string; status: string; title: string; host: string | null };

/** When a file of marks, a log or a file in a thread's folder was last written. */
export type Write = { file: string; at: number };

/** One that pawl pushed, with the turn that its trailer names and the notes in its files. */
export type Commit = { id: string; branch: string; turnId: string; notes: string[] };
export type Pull = { thread: string; number: number; comments: string[] };

/** One request that the receiver got. */
export type Webhook = { id: string; event: Event; isVerified: boolean; isAccepted: boolean };

export type Request = { turnId: string; at: number; items: Item[] };

/** Only the start of an output is kept. */
export type Item =
  | { type: 'message'; role: string }
  | { type: 'reasoning' }
  | { type: 'call'; callId: string }
  | { type: 'output'; callId: string; text: string };

/** The events that are looked into. The files hold all the others too. */
export type Event = { turnId: string; seq: number; at: string } & (
  | { type: 'ToolCallBegin'; callId: string; tool: string }
  | { type: 'ToolCallEnd'; callId: string; tool: string; outcome: string; executed: boolean; output: string }
  | { type: 'ApprovalResolved'; callId: string; decision: string }
  | { type: 'AgentSpawned'; callId: string; agentTurnId: string }
  | { type: 'Warning'; message: string }
  | {
      type: 'TurnComplete';
      delivery?: { branch: string; commit: string; number: number | null };
      error: { code: string; message: string; lost?: { callId: string; host: string } } | null;
    }
  | { type: 'TurnAborted'; reason: string }
);

export type Envelope = Extract<Event, { type: 'TurnComplete' | 'TurnAborted' }>;

export const isEnvelope = (event: Event): event is Envelope =>
  event.type === 'TurnComplete' || event.type === 'TurnAborted';

export const errorOf = ({ envelope }: Turn) => (envelope?.type === 'TurnComplete' ? envelope.error : undefined);
export const deliveryOf = ({ envelope }: Turn) => (envelope?.type === 'TurnComplete' ? envelope.delivery : undefined);
export const hasSucceeded = (turn: Turn) => errorOf(turn) === null;

/** Lists are written as they grow, so that a long run does not hold them in memory. */
export function appendTo<Name extends keyof Lists>(folder: string, name: Name, values: Lists[Name][]): void {
  fs.appendFileSync(path.join(folder, `${name}.jsonl`), values.map((value) => `${JSON.stringify(value)}\n`).join(''));
}

export function readEvidence(folder: string): Evidence {
  const linesOf = (file: string) =>
    fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n').filter(Boolean) : [];
  const list = <Name extends keyof Lists>(name: Name) =>
    linesOf(path.join(folder, `${name}.jsonl`)).map((line) => JSON.parse(line) as Lists[Name]);
  const files = fs.readdirSync(path.join(folder, 'marks')).filter((name) => name.endsWith('.marks'));
  return {
    run: list('run')[0]!,
    threads: list('threads'),
    turns: list('turns'),
    watches: list('watches'),
    batches: list('batches'),
    faults: list('faults'),
    requests: list('requests'),
    events: list('events'),
    stored: list('stored'),
    writes: list('writes'),
    commits: list('commits'),
    pulls: list('pulls'),
    webhooks: list('webhooks'),
    marks: files.flatMap((name) => linesOf(path.join(folder, 'marks', name))).filter((line) => !line.startsWith('#')),
  };
}

export function groupBy<Value, Key>(values: Value[], keyOf: (value: Value) => Key): Map<Key, [Value, ...Value[]]> {
  const groups = new Map<Key, [Value, ...Value[]]>();
  for (const value of values) {
    const group = groups.get(keyOf(value));
    if (group) group.push(value);
    else groups.set(keyOf(value), [value]);
  }
  return groups;
}

export function byTurn<Value extends { turnId: string }>(values: Value[]): (turn: Turn) => Value[] {
  const groups = groupBy(values, ({ turnId }) => turnId);
  return ({ id }) => groups.get(id) ?? [];
}

export function ofType<Value extends { type: string }, Type extends Value['type']>(values: Value[], ...types: Type[]) {
  return values.filter((value): value is Extract<Value, { type: Type }> => types.includes(value.type as Type));
}
