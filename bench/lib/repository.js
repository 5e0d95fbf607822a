import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { newFolder } from './scratch.js';

const FILES_A_FOLDER = 100;

/** A git repository with this many small, distinct files, all committed. */
export function newRepository(files = 50) {
  const root = newFolder('repository');
  for (let file = 0; file < files; file++) {
    const folder = path.join(root, 'src', String(Math.floor(file / FILES_A_FOLDER)));
    if (file % FILES_A_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(path.join(folder, `${file}.js`), `export const value = ${file};\n`);
  }
  // The threshold writes one pack, as a clone has, in place of an object a file.
  const settings = ['user.name=bench', 'user.email=bench@example.com', 'gc.auto=0', 'core.bigFileThreshold=1'];
  const git = (...args) =>
    execFileSync('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: root,
      env: { PATH: process.env.PATH },
    });
  git('init', '--quiet', '--initial-branch=main', '--template=');
  git('add', '.');
  git('commit', '--quiet', '--message=Start');
  return root;
}

/** Gives a function that makes one more small repository, without the cost of running git. */
export function repositoryCopier() {
  const original = newRepository(5);
  const parent = newFolder('copies');
  let copies = 0;
  return () => {
    const copy = path.join(parent, String(++copies));
    cpSync(original, copy, { recursive: true });
    return copy;
  };
}
