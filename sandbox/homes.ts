// The PAWL_HOMEs of this user on this machine. Each worker enters its own, and hides all of them from its commands.
// Another user's are closed by their mode.
import { createHash } from 'node:crypto';
import { existsSync, lstatSync, mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { unlessFailing } from './attempt.ts';
import { realHome } from './paths.ts';

const uid = process.getuid?.();

/** The first depends on no variable, since workers differ in theirs. The second is spared by cleaners of /var/tmp. */
const registers = () => [`/var/tmp/pawl-homes-${uid}`, join(realHome(), '.local/state/pawl-homes')];

/** Nobody else may decide what is hidden. */
function isOwnFolder(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats !== undefined && stats.isDirectory() && stats.uid === uid;
}

/** Has every sandbox of this user hide these files and folders, for as long as `home` exists. */
export function registerHome(home: string, storeFiles: string[]): void {
  for (const register of registers()) {
    unlessFailing(() => {
      mkdirSync(register, { recursive: true, mode: 0o700 });
      if (!isOwnFolder(register)) return;
      for (const { entry, path } of entriesOf(register)) {
        // A store's journal comes and goes.
        if (!existsSync(path.replace(/-(wal|shm)$/, ''))) rmSync(entry, { force: true });
      }
      for (const path of [home, ...storeFiles.filter((file) => !file.startsWith(`${home}/`))]) {
        unlessFailing(() => symlinkSync(path, join(register, createHash('sha256').update(path).digest('hex'))));
      }
    });
  }
}

/** Some may not exist any more. */
export function knownHomes(): string[] {
  const entries = registers().flatMap(
    (register) => unlessFailing(() => (isOwnFolder(register) ? entriesOf(register) : [])) ?? [],
  );
  return [...new Set([join(realHome(), '.local/state/pawl'), ...entries.map(({ path }) => path)])];
}

const entriesOf = (register: string) =>
  readdirSync(register).flatMap((name) => {
    const entry = join(register, name);
    return unlessFailing(() => ({ entry, path: readlinkSync(entry) })) ?? [];
  });
