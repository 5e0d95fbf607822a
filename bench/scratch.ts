// The folders, repositories and processes of one row. All are gone before the next row starts.
import assert from 'node:assert/strict';
import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { commitAll } from './shared/programs.ts';

const FILES_A_FOLDER = 100;
const KEPT_CHARACTERS = 4000;

const undo: (() => Promise<unknown>)[] = [];

/** Runs `step` when the current row is over, in the reverse order of the calls. */
export const afterRow = (step: () => Promise<unknown>) => void undo.push(step);

export async function cleanUp(): Promise<void> {
  for (const step of undo.splice(0).reverse()) await step();
}

export function newFolder(name: string): string {
  const folder = fs.mkdtempSync(path.join(process.env.BENCH_SCRATCH!, `${name}-`));
  afterRow(() => fs.promises.rm(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

/** The environment of a user with no keys, proxies, configuration or shell profile. */
export function newUser() {
  const HOME = newFolder('home');
  const TMPDIR = path.join(HOME, 'tmp');
  fs.mkdirSync(TMPDIR);
  return { PATH: process.env.PATH, LANG: 'C.UTF-8', SHELL: '/bin/bash', HOME, TMPDIR };
}

/** A git repository with this many small, distinct files, all committed. */
export function newRepository(files = 50): string {
  const root = newFolder('repository');
  for (let file = 0; file < files; file++) {
    const folder = path.join(root, 'src', String(Math.floor(file / FILES_A_FOLDER)));
    if (file % FILES_A_FOLDER === 0) fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(path.join(folder, `${file}.js`), `export const value = ${file};\n`);
  }
  commitAll(root);
  return root;
}

/** Gives a function that makes one more small repository, without the cost of running git. */
export function repositoryCopier(): () => string {
  const original = newRepository(5);
  const parent = newFolder('copies');
  let copies = 0;
  return () => {
    const copy = path.join(parent, String(++copies));
    fs.cpSync(original, copy, { recursive: true });
    return copy;
  };
}

export function startProcess(program: string, args: string[], options: SpawnOptions) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const exited = once(child, 'exit');
  let tail = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on('data', (text) => (tail = (tail + text).slice(-KEPT_CHARACTERS)));
  }
  const kill = () => (child.kill('SIGKILL'), exited);
  afterRow(kill);
  const describeExit = () => `${child.spawnargs.join(' ')} ended with ${child.exitCode ?? child.signalCode}:\n${tail}`;
  /** Waits for `work`, but fails if the process ends first. */
  const whileAlive = <Result>(work: Promise<Result>) =>
    Promise.race([work, exited.then(() => assert.fail(describeExit()))]);
  return { child, pid: child.pid!, stdout: child.stdout!, exited, kill, describeExit, whileAlive };
}

/** Runs a Node program to its successful end, and gives the milliseconds from its start to its exit. */
export async function timeRun(args: string[], options: SpawnOptions): Promise<number> {
  const started = performance.now();
  const { exited, describeExit } = startProcess(process.execPath, args, options);
  const [code] = await exited;
  assert.equal(code, 0, describeExit());
  return performance.now() - started;
}
