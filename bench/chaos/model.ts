// What each turn is to do, and the scripted model that asks for it.
import { EventEmitter } from 'node:events';
import path from 'node:path';
import { exec, reply, say, ScriptedModel, type Item, type ModelRequest, type Reply } from 'pawl/testing';
import type { Request } from './checker/evidence.ts';
import { randomFor } from './random.ts';
import { HOST } from './servers.ts';

/** The calls of each step of a turn. Those of one step run in parallel. */
export type Plan = { id: string; cmd: string }[][];

/** What a command does around its mark. */
type Shape = (mark: string, seconds: number) => string;

const quick: Shape = (mark) => mark;
const SHAPES: Shape[] = [
  ...Array<Shape>(6).fill(quick),
  (mark, seconds) => `${mark}; sleep ${seconds}`,
  (mark, seconds) => `sleep ${seconds}; ${mark}`,
  // These children end only if pawl ends them.
  (mark, seconds) => `sleep 3600 & (trap '' TERM HUP; setsid sleep 3600 &); ${mark}; sleep ${seconds}`,
  (mark) => `${mark}; exit 1`,
];

/** It lies outside every host, to outlast its disk. Every process of the turn has it in its arguments or environment. */
export const marksFile = (folder: string, turnId: string) => path.join(folder, `${turnId}.marks`);

/** A call's id is its mark. The notes are in the clone, so that there is something to checkpoint. */
function call(id: string, file: string, shape: Shape, seconds: number) {
  const mark = `echo ${id} >> "$MARKS"; echo ${id} | tee -a notes`;
  return { id, cmd: `export MARKS=${file}; ${shape(mark, seconds)}` };
}

export function planTurn(seed: number, turnId: string, folder: string): Plan {
  const { between, pick } = randomFor(seed, turnId);
  return Array.from({ length: pick([1, 1, 1, 1, 2, 3]) }, (_step, step) =>
    Array.from({ length: pick([1, 1, 1, 1, 1, 1, 2, 3]) }, (_call, position) =>
      call(`${turnId}-${step}-${position}`, marksFile(folder, turnId), pick(SHAPES), between(3, 20) / 10),
    ),
  );
}

/** The turn that shows that a thread can be resumed. */
export function planLastTurn(turnId: string, folder: string): Plan {
  return [[call(`${turnId}-0-0`, marksFile(folder, turnId), quick, 0)]];
}

const PROMPT = 'Run the plan of ';
export const promptFor = (turnId: string) => PROMPT + turnId;
const isPrompt = (item: Item) => item.type === 'message' && item.role === 'user' && item.text.startsWith(PROMPT);
const turnOf = ({ items }: ModelRequest) => items.findLast(isPrompt)?.text.slice(PROMPT.length) ?? '';

export type Parts = ReturnType<typeof say>[];
export type Model = Awaited<ReturnType<typeof startModel>>;

export async function startModel() {
  const plans = new Map<string, Plan>();
  /** By turn: what is sent in place of the parts of its next answer. */
  const overrides = new Map<string, (parts: Parts) => Reply>();
  const arrivals = new EventEmitter<{ request: [turnId: string] }>();

  // It asks for the first calls that the history lacks. So a step that pawl forgets comes again, with the same marks.
  const server = await ScriptedModel.start(
    (request) => {
      const turnId = turnOf(request);
      const known = new Set(request.items.flatMap((item) => (item.type === 'call' ? item.callId : [])));
      const steps = plans.get(turnId)!.map((calls) => calls.filter(({ id }) => !known.has(id)));
      const calls = steps.find((step) => step.length) ?? [];
      // Only a whole response has this message, which is how the checker knows where a retry budget begins.
      const parts = [...calls.map(({ id, cmd }) => exec(id, cmd)), say(`End of a response in ${turnId}`)];
      arrivals.emit('request', turnId);
      return overrides.get(turnId)?.(parts) ?? reply(...parts);
    },
    { host: HOST },
  );

  /** Every request that arrived, refused ones too. */
  const requests = (): Request[] =>
    server.requests.map((request) => ({
      turnId: turnOf(request),
      at: performance.timeOrigin + request.at,
      items: request.items.map((item) => ({ ...item, text: item.text.slice(0, 300) })),
    }));

  return { url: server.url, malformed: server.malformed, plans, overrides, arrivals, requests };
}
