// The earlier release of pawl, which a run begins with and is upgraded from.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { UsageError, type ClientOptions } from 'pawl';
import { PACKAGE } from '../shared/programs.ts';
import { installOnce } from './packages.ts';

const COMMIT = '87973239042510380e1a552cb1fe62e1b1431fac';

/** Builds it from git, with the dependencies that it had then. */
export function findRelease() {
  const folder = installOnce(`pawl-${COMMIT.slice(0, 7)}`, (cwd) => {
    if (spawnSync('git', ['cat-file', '-e', COMMIT], { cwd: PACKAGE }).status !== 0) {
      throw new Error(
        `It begins with pawl as of commit ${COMMIT}, which this clone lacks. If it is shallow: git fetch --unshallow`,
      );
    }
    const archive = path.join(cwd, 'source.tar');
    execFileSync('git', ['archive', '--output', archive, COMMIT], { cwd: PACKAGE });
    execFileSync('tar', ['--extract', '--file', archive], { cwd });
    fs.rmSync(archive);
    execFileSync('npm', ['ci', '--no-audit', '--no-fund', '--loglevel=error'], { cwd, stdio: ['ignore', 2, 2] });
  });

  async function connect(options: ClientOptions) {
    const library = (await import(pathToFileURL(path.join(folder, 'dist/index.js')).href)) as typeof import('pawl');
    // So that the run knows the refusals of both versions by one class.
    Object.setPrototypeOf(library.UsageError.prototype, UsageError.prototype);
    return library.connect(options);
  }

  return {
    command: path.join(folder, 'bin/pawl.js'),
    connect,
  };
}
