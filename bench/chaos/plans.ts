// What each kind of turn does. Every call leaves its id, its mark, in a file outside every host, to outlast its disk.
import fs from 'node:fs';
import path from 'node:path';
import { callTool, exec, patch, type say } from 'pawl/testing';
import type { TurnKind } from './checker/evidence.ts';
import { INSTALLED, SERVICE_LOG } from './config.ts';
import { randomFor, type Random } from './random.ts';

export interface Call {
  id: string;
  part: ReturnType<typeof say>;
  /** It also writes its id to a note in the workspace, which is the work that must not get lost. */
  hasNote?: boolean;
  /** It may leave a process behind, if pawl does not end it. */
  leavesProcess?: boolean;
  /** The client is to refuse its approval. */
  isDenied?: boolean;
  /** What the sub-agent does that it starts. */
  agent?: Plan;
}

export interface Plan {
  /** Letters and digits. The ids of its calls and the names of its files begin with it. */
  name: string;
  kind: TurnKind;
  /** The calls of one step come in one response. */
  steps: Call[][];
}

/** Every process of a command has this in its arguments or its environment. */
export const marksFile = (folder: string, name: string) => path.join(folder, `${name}.marks`);

const PROMPT = 'Run the plan ';
export const promptFor = ({ name }: Plan) => PROMPT + name;
export const planNamedIn = (text: string) => new RegExp(`${PROMPT}(\\w+)`).exec(text)?.[1];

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

/** An edit puts its mark before this line, so one that is applied twice leaves two. */
const ANCHOR = '# end';

type Draft = { name: string; marks: string; seed: number; random: Random };
type Step = ((id: string, draft: Draft) => Omit<Call, 'id'>)[];

const command =
  (shape?: Shape, more: Partial<Call> = {}): Step[number] =>
  (id, { name, marks, random }) => {
    const mark = `echo ${id} >> "$MARKS"; echo ${id} >> ${name}.note; echo ${id}`;
    const chosen = shape ?? random.pick(SHAPES);
    const cmd = `export MARKS=${marksFile(marks, name)}; ${chosen(mark, random.between(3, 20) / 10)}`;
    return { part: exec(id, cmd), hasNote: true, leavesProcess: chosen !== quick, ...more };
  };

function anchored({ name, marks }: Draft): string {
  fs.writeFileSync(marksFile(marks, name), `${ANCHOR}\n`);
  return marksFile(marks, name);
}

const applyPatch: Step[number] = (id, draft) => ({
  part: patch(
    id,
    `*** Update File: ${anchored(draft)}`,
    '@@',
    `+${id}`,
    ` ${ANCHOR}`,
    `*** Add File: ${id}.note`,
    `+${id}`,
  ),
  hasNote: true,
});

const editFile: Step[number] = (id, draft) => ({
  part: callTool(id, 'edit_file', { path: anchored(draft), old_string: ANCHOR, new_string: `${id}\n${ANCHOR}` }),
});

const writeFile =
  (remark: string): Step[number] =>
  (id, { marks }) => ({
    part: callTool(id, 'write_file', { path: marksFile(marks, id), content: `${id}\n# ${remark}\n` }),
  });

const callMcp: Step[number] = (id, { random }) => ({
  part: callTool(id, 'mcp__marks__mark', { call: id, seconds: random.pick([0, 0.5, 1.5]) }),
});

const spawnAgent: Step[number] = (id, { name, marks, seed, random }) => {
  const agent = planTurn(seed, `${name}a`, random.pick(['commands', 'background']), marks);
  return { part: callTool(id, 'spawn_agent', { message: promptFor(agent) }), agent };
};

/** Outside the workspace and in it, until it is killed. */
function keepWriting({ name, marks }: Draft): Shape {
  const loop = `while :; do echo >> ${marks}/${name}.log; echo >> ${name}.log; sleep 0.05; done`;
  return (mark) => `(trap '' TERM HUP; setsid bash -c '${loop}' &); ${mark}`;
}

/** It succeeds only if the environment's setup has been done, and its service runs. */
function awaitService({ name, marks }: Draft): string {
  const log = `${marks}/${name}.log`;
  const wait = `timeout 60 bash -c 'until [ -s ${log} ]; do sleep 0.1; done'`;
  return `test -e ${INSTALLED} && ln -sf ${log} ${SERVICE_LOG} && ${wait} || exit 1`;
}

const STEPS: Record<TurnKind, (draft: Draft) => Step[]> = {
  commands: ({ random: { pick } }) =>
    Array.from({ length: pick([1, 1, 1, 1, 1, 1, 1, 1, 2, 3]) }, () =>
      Array.from({ length: pick([1, 1, 1, 1, 1, 1, 1, 1, 2, 3]) }, () => command()),
    ),
  patch: () => [[applyPatch]],
  edit: () => [[editFile]],
  hooks: () => [[writeFile('allowed'), writeFile('forbidden')]],
  approval: ({ random }) => [random.shuffled([command(), command(quick, { isDenied: true })])],
  mcp: () => [[callMcp]],
  'sub-agent': () => [[spawnAgent]],
  background: (draft) => [[command(keepWriting(draft))], [command()]],
  service: (draft) => [[command((mark) => `${awaitService(draft)}; ${mark}`)]],
};

function planOf(kind: TurnKind, steps: Step[], draft: Draft): Plan {
  const callsOf = (calls: Step, step: number) =>
    calls.map((make, position) => {
      const id = `${draft.name}-${step}-${position}`;
      return { id, ...make(id, draft) };
    });
  return { name: draft.name, kind, steps: steps.map(callsOf) };
}

export function planTurn(seed: number, name: string, kind: TurnKind, marks: string): Plan {
  const draft = { name, marks, seed, random: randomFor(seed, name) };
  return planOf(kind, STEPS[kind](draft), draft);
}

/** The turn that shows that a thread can be resumed, and prints the notes that its workspace has by then. */
export function planLastTurn(name: string, kind: 'commands' | 'service', marks: string): Plan {
  const draft = { name, marks, seed: 0, random: randomFor(0, name) };
  const before = kind === 'service' ? `${awaitService(draft)}; ` : '';
  const readNotes: Step[number] = (id) => ({
    part: exec(id, `${before}echo ${id} >> ${marksFile(marks, name)}; cat *.note 2> /dev/null; true`),
  });
  return planOf(kind, [[readNotes]], draft);
}
