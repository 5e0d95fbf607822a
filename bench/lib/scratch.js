import { mkdirSync, mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import path from 'node:path';

const undo = [];

/** Runs `step` when the current row is over, in the reverse order of the calls. */
export const afterRow = (step) => void undo.push(step);

export async function cleanUp() {
  for (const step of undo.splice(0).reverse()) await step();
}

export function newFolder(name) {
  const folder = mkdtempSync(path.join(process.env.BENCH_SCRATCH, `${name}-`));
  afterRow(() => rm(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

/** A user with no keys, proxies, configuration or shell profile. */
export function newUser() {
  const HOME = newFolder('home');
  const TMPDIR = path.join(HOME, 'tmp');
  mkdirSync(TMPDIR);
  return { PATH: process.env.PATH, LANG: 'C.UTF-8', SHELL: '/bin/bash', HOME, TMPDIR };
}
