// The tasks, which the TOML files beside this one hold, and their checks.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { parse } from 'smol-toml';
import { z } from 'zod';
import { newFolder, newUser } from '../scratch.ts';
import { PACKAGE } from '../shared/programs.ts';
import { confined } from './confined.ts';

const LANGUAGES = ['python', 'javascript', 'bash'];

const Files = z.record(z.string(), z.string());
const Language = z.strictObject({
  check_file: z.string(),
  check_command: z.tuple([z.string()], z.string()),
  check_header: z.string().default(''),
  tasks: z.record(z.string(), z.strictObject({ prompt: z.string(), files: Files, solution: Files, check: z.string() })),
});

export type Task = ReturnType<typeof readTasks>[number];

/** The languages take turns, so that the first few tasks are a fair subset. */
export function readTasks() {
  const all = LANGUAGES.flatMap((language) => {
    const text = fs.readFileSync(path.join(PACKAGE, `bench/tasks/${language}.toml`), 'utf8');
    const { tasks, check_file, check_command, check_header } = Language.parse(parse(text));
    return Object.entries(tasks).map(([name, { check, ...task }], rank) => ({
      ...task,
      name: `${language}/${name}`,
      rank,
      check: { files: { [check_file]: check_header + check }, command: check_command },
    }));
  });
  return all.toSorted((a, b) => a.rank - b.rank);
}

export function writeFiles(folder: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), text);
  }
}

/** Runs the check on a copy, so that no workspace ever holds it. */
export function isSolved({ check }: Task, workspace: string): boolean {
  const copy = newFolder('check');
  fs.cpSync(workspace, copy, { recursive: true });
  writeFiles(copy, check.files);
  const env = newUser();
  const [program, ...args] = confined([copy, env.HOME], check.command);
  return spawnSync(program, args, { cwd: copy, env, stdio: 'ignore', timeout: 30_000 }).status === 0;
}

export function proveCheck(task: Task): void {
  const folder = newFolder('proof');
  writeFiles(folder, task.files);
  assert(!isSolved(task, folder), `The check of ${task.name} passes before any change.`);
  writeFiles(folder, task.solution);
  assert(isSolved(task, folder), `The check of ${task.name} fails on the reference solution.`);
}
