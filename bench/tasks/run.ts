// `npm run bench -- tasks`: the same small tasks through each agent, on one live model.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { sum } from '../report.ts';
import { cleanUp, newFolder, startProcess } from '../scratch.ts';
import { startLlama, type LlamaFiles } from '../shared/llama.ts';
import { commitAll, PACKAGE } from '../shared/programs.ts';
import { AGENTS, type TaskAgent } from './agents.ts';
import { isSolved, proveCheck, readTasks, writeFiles, type Task } from './catalog.ts';
import { startMeter, type Counts, type Meter } from './meter.ts';

export const TASK_OPTIONS = {
  agents: { type: 'string', default: 'pawl,codex,mini' },
  size: { type: 'string', default: '1.7B' },
  first: { type: 'string', default: '20' },
  'max-steps': { type: 'string', default: '4' },
  'max-output': { type: 'string', default: '160' },
} as const;

type Options = Record<keyof typeof TASK_OPTIONS, string>;
type Result = Counts & { solved: number };

const COLUMNS: Record<keyof Result, string> = {
  solved: 'Solved',
  steps: 'Steps',
  broken: 'Broken replies',
  refused: 'Refused requests',
  calls: 'Calls',
  edits: 'Edits',
  failedEdits: 'Failed edits',
  input: 'Input tokens',
  output: 'Output tokens',
};

/** Runs while there is still a network. Gives the variable that tells `runTasks` where everything is. */
export function installForTasks({ size }: Options) {
  assert(['135M', '360M', '1.7B'].includes(size), '--size takes 135M, 360M or 1.7B.');
  const script = path.join(PACKAGE, 'test/live/model/paths.js');
  return {
    BENCH_INSTALLED: execFileSync(process.execPath, [script, size], { encoding: 'utf8', stdio: [0, 'pipe', 2] }),
  };
}

function countOf(options: Options, name: keyof Options): number {
  assert.match(options[name], /^[1-9]\d*$/, `--${name} takes a whole number above 0.`);
  return Number(options[name]);
}

async function attempt(agent: TaskAgent, task: Task, workspace: string, meter: Meter): Promise<Result> {
  fs.rmSync(workspace, { recursive: true });
  writeFiles(workspace, task.files);
  commitAll(workspace);
  const [program, ...args] = agent.command(task.prompt);
  const { exited, describeExit } = startProcess(program, args, { cwd: workspace, env: agent.env });
  const counts = await meter.measure(workspace, () => exited);
  // An agent that never reached the model is a broken set-up, not a score of 0.
  assert(counts.steps + counts.refused > 0, describeExit());
  return { solved: Number(isSolved(task, workspace)), ...counts };
}

const tableLine = (cells: string[]) => `| ${cells.join(' | ')} |`;

function totals(results: Result[]): string[] {
  const keys = Object.keys(COLUMNS) as (keyof Result)[];
  return keys.map((key) => sum(results.map((result) => result[key])).toLocaleString('en-US'));
}

export async function runTasks(options: Options): Promise<string> {
  const names = options.agents.split(',');
  for (const name of names) assert(name in AGENTS, `--agents takes some of ${Object.keys(AGENTS).join()}.`);
  const all = readTasks();
  const tasks = all.slice(0, countOf(options, 'first'));
  all.forEach(proveCheck);
  console.error(`All ${all.length} checks fail before their reference solutions, and pass after them.`);
  // Agents can read outside their workspace. This mount namespace is the benchmark's own.
  execFileSync('mount', ['-t', 'tmpfs', 'hidden', path.join(PACKAGE, 'bench/tasks')]);

  const { llama: files, mini } = JSON.parse(process.env.BENCH_INSTALLED!) as { llama: LlamaFiles; mini: string };
  const llama = await startLlama(files, countOf(options, 'max-output'));
  const meter = await startMeter(llama.origin, countOf(options, 'max-steps'));
  const header = ['Agent', 'Tasks', ...Object.values(COLUMNS)];
  const lines = [tableLine(header), tableLine(header.map(() => '---'))];
  // One agent at a time, always in the same folder, so that the server has most of each prompt in its cache.
  for (const name of names) {
    const workspace = newFolder('workspace');
    const agent = AGENTS[name]!({ url: meter.url, workspace, mini });
    const results = [];
    for (const task of tasks) {
      results.push(await attempt(agent, task, workspace, meter));
      console.error(name, task.name, JSON.stringify(results.at(-1)));
    }
    lines.push(tableLine([name, String(tasks.length), ...totals(results)]));
    await cleanUp();
  }
  meter.close();
  await llama.kill();
  const limits = `At most ${options['max-steps']} steps a task and ${options['max-output']} tokens a response.`;
  return [...lines, '', `${files.weights}. ${limits}`].join('\n');
}
