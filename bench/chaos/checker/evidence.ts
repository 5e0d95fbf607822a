// What a run leaves for the checker: a file of JSON lines for each list, and the marks that the commands wrote.
import fs from 'node:fs';
import path from 'node:path';
import type { Fault } from './faults.ts';

export interface Evidence {
  run: Run;
  turns: Turn[];
  faults: Fault[];
  requests: Request[];
  events: Event[];
  commits: Commit[];
  /** A call's id, for each time that it took effect. */
  marks: string[];
}

export type Options = { seed: number; turns: number; faults: number; defeatClaim?: boolean; push?: boolean };

export interface Run extends Options {
  maxRetries: number;
  refusedAsMalformed: string[];
  survivors: Process[];
  unaskedExits: Exit[];
  /** The faults that were under way, if the run broke off. */
  unfinishedFaults: string[];
}

/** One that pawl pushed, with the turn that its trailer names and the marks in its file of notes. */
export type Commit = { id: string; branch: string; turnId: string; notes: string[] };

export type Pull = { thread: string; number: number; comments: string[] };

type Process = { pid: number; command: string };
export type Exit = { host: string; pid: number; end: number | string };

export interface Turn {
  id: string;
  thread: string;
  /** Resumes its thread after the last fault. */
  isLast: boolean;
  /** As its follower got it, at `endedAt`. */
  envelope?: Extract<Event, { type: 'TurnComplete' | 'TurnAborted' }>;
  endedAt?: number;
  /** Why it could not be started or followed. */
  trouble?: string;
  survivors: Process[];
}

export type Request = { turnId: string; at: number; items: Item[] };

/** Only the start of each text is kept. */
export type Item = { text: string } & (
  | { type: 'message'; role: string }
  | { type: 'reasoning' }
  | { type: 'call'; callId: string }
  | { type: 'output'; callId: string }
);

/** The events that are looked into. The files hold all the others too. */
export type Event = { turnId: string; seq: number; at: string } & (
  | { type: 'ToolCallBegin'; callId: string }
  | { type: 'ToolCallEnd'; callId: string; outcome: string; executed: boolean; output: string }
  | { type: 'Warning'; message: string }
  | {
      type: 'TurnComplete';
      delivery?: { branch: string; commit: string };
      error: { code: string; message: string; lost?: { callId: string; host: string } } | null;
    }
  | { type: 'TurnAborted'; reason: string }
);

type List = Exclude<keyof Evidence, 'marks'>;

export function writeList(folder: string, name: List, values: object[]): void {
  fs.writeFileSync(path.join(folder, `${name}.jsonl`), values.map((value) => `${JSON.stringify(value)}\n`).join(''));
}

export function readEvidence(folder: string): Evidence {
  const linesOf = (file: string) => fs.readFileSync(path.join(folder, file), 'utf8').split('\n').filter(Boolean);
  const list = (name: List) => linesOf(`${name}.jsonl`).map((line) => JSON.parse(line));
  return {
    run: list('run')[0],
    turns: list('turns'),
    faults: list('faults'),
    requests: list('requests'),
    events: list('events'),
    commits: list('commits'),
    marks: fs.readdirSync(path.join(folder, 'marks')).flatMap((name) => linesOf(`marks/${name}`)),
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

export function ofType<Value extends { type: string }, Type extends Value['type']>(values: Value[], ...types: Type[]) {
  return values.filter((value): value is Extract<Value, { type: Type }> => types.includes(value.type as Type));
}
